"""Which kind of file some bytes are, and the text in them.

A file that only an instrument's own software can read is refused by its name, with what to export instead.
"""

import io
import re
import zipfile
from pathlib import PurePath
from typing import Literal

import chardet

from gprjax.core.errors import InputError
from gprjax.io.files import MEGABYTE
from gprjax.io.tables.sheet import MAX_BYTES

TableFormat = Literal["text", "xlsx", "xls", "json", "aif"]

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_JSON_START = re.compile(rb'(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*(\[[\s\0]*)?\{[\s\0]*"')
_AIF_TAG = re.compile(rb"^\s*_(ad|de)sorp_pressure\s", re.MULTILINE)
_AIF_HEAD = 65_536
"""The bytes in which an AIF file without its suffix must name its first column."""

_AS_WORKBOOK = "Save it as .xlsx or CSV."
_AS_TEXT = "Export the data as text or CSV from the program that wrote it."
_UNICORN = "a UNICORN result. Open it in UNICORN's Evaluation module, and export the curves as CSV or text (.asc)."
_SHIMADZU = "a Shimadzu LabSolutions data file. Convert it to ASCII (.txt) in LabSolutions."
_AGILENT = "an Agilent ChemStation or OpenLab data file. Export the signal as CSV."
_AS_ISOTHERM = "Export the isotherm as AIF, or its pressures and loadings as a table."

_BY_SUFFIX = {
    ".gprjax": "a model file, where a table is needed. Check the files' order.",
    ".lcd": _SHIMADZU,
    ".gcd": _SHIMADZU,
    ".ch": _AGILENT,
    ".uv": _AGILENT,
    ".ngcanalysis": "a Bio-Rad ChromLab analysis. Export the run as CSV.",
    ".cmbx": "a Chromeleon archive. Export the channel as text.",
    ".smp": f"a Micromeritics sample file. {_AS_ISOTHERM}",
    ".qps": f"a Quantachrome data file. {_AS_ISOTHERM}",
}
_BY_SIGNATURE = {
    b"\x11G\x11G": _UNICORN,
    (b"CDF\x01", b"CDF\x02"): f"a netCDF file, such as an AIA (ANDI) chromatogram. {_AS_TEXT}",
    b"\x01\xa1F\0i\0n\0n\0": f"a Thermo raw file. {_AS_TEXT}",
    b"##TITLE=": f"a JCAMP-DX file. {_AS_TEXT}",
    (b"<?xml", b"\xef\xbb\xbf<?xml"): f"an XML document. {_AS_TEXT}",
    b"\x89HDF": "an HDF5 file, such as CADET writes, where a table is needed. Check the files' order.",
    b"%PDF": f"a PDF document. {_AS_TEXT}",
    b"\x1f\x8b": "compressed with gzip. Unpack it first.",
}
_BY_MEMBER = {
    r"(.*/)?(result\.xml|chrom\.\d+\.xml)": _UNICORN,
    r".*\.(acmd|ch)": _AGILENT,
    r"xl/workbook\.bin": f"a binary Excel workbook (.xlsb). {_AS_WORKBOOK}",
    r"content\.xml": f"an OpenDocument file. {_AS_WORKBOOK}",
    r".*\.iwa": f"an Apple Numbers file. {_AS_WORKBOOK}",
}


def format_of(content: bytes, source: str) -> TableFormat:
    """Which reader the file `source` needs, going by its `content` and then by its suffix."""
    suffix = PurePath(source).suffix.lower()
    if suffix in _BY_SUFFIX:
        raise InputError(f"{source} is {_BY_SUFFIX[suffix]}")
    for signature, description in _BY_SIGNATURE.items():
        if content.startswith(signature):
            raise InputError(f"{source} is {description}")
    if content.startswith(b"PK\x03\x04"):
        _check_archive(content, source)
        return "xlsx"
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        return "xls"
    if suffix == ".json" or _JSON_START.match(content):
        return "json"
    return "aif" if suffix == ".aif" or _AIF_TAG.search(content[:_AIF_HEAD]) else "text"


def _check_archive(content: bytes, source: str) -> None:
    """Refuse any ZIP archive but an .xlsx workbook within the limit."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members, size = archive.namelist(), sum(entry.file_size for entry in archive.infolist())
    except zipfile.BadZipFile:
        raise InputError(f"{source} is a damaged workbook or archive. Save or download it again.") from None
    for pattern, description in _BY_MEMBER.items():
        if any(re.fullmatch(pattern, member, re.IGNORECASE) for member in members):
            raise InputError(f"{source} is {description}")
    if size > MAX_BYTES:
        raise InputError(f"{source} unpacks to more than the limit of {MAX_BYTES // MEGABYTE} MB. Split it.")
    if "xl/workbook.xml" not in members:
        raise InputError(f"{source} is a ZIP archive, but not an .xlsx workbook. Unpack it, and name a table in it.")


def decode(content: bytes, source: str, encoding: str | None) -> str:
    """The text of a file, in the given `encoding` or else in UTF-8, UTF-16 or Western Windows."""
    detected = encoding or chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=MAX_BYTES)["encoding"]
    try:
        return content.decode(detected or "")
    except (LookupError, UnicodeError):
        kinds = encoding or "UTF-8, UTF-16 or Western Windows"
        remedy = "Save it as CSV (UTF-8) or .xlsx, or give --encoding."
        raise InputError(f"{source} is not {kinds} text. {remedy}") from None
