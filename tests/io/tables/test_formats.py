import numpy as np
import pytest

from gprjax.core.errors import InputError
from gprjax.io.tables.chromatogram import read_chromatogram
from gprjax.io.tables.formats import decode
from gprjax.io.tables.reader import read_table


def test_a_unicorn_result_is_named(inputs):
    with pytest.raises(InputError, match=r"UNICORN result.*export the curves"):
        read_chromatogram(inputs / "chromatograms/unicorn_result.zip")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("run.res", b"\x11G\x11G\x18\0\0\0", "UNICORN"),
        ("run.cdf", b"CDF\x01\0\0", "netCDF"),
        ("run.LCD", b"\xd0\xcf\x11\xe0", "Shimadzu"),
        ("dad1A.ch", b"\x03130\0", "Agilent"),
        ("carbon.smp", b"MIC#\0", "Micromeritics"),
        ("column.h5", b"\x89HDF\r\n", "HDF5"),
    ],
)
def test_other_formats_are_refused_by_name(tmp_path, name, content, message):
    (path := tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_table(path)


def test_random_tables_decode_to_their_text():
    random = np.random.default_rng(0)
    names = ["c (µg/mL)", "T (°C)", "q", "Überstand", "m³", "Lösung – 2", "±", "café"]
    for _ in range(30):
        rows = [random.choice(names, 3, replace=False), *random.uniform(0, 50, (5, 3)).round(2).astype(str)]
        text = "\n".join(map(";".join, rows))
        for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"):
            assert decode(text.encode(encoding), "a file", None) == text
