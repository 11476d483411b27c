"""Run the Python and shell blocks of each page, and each notebook, in an empty folder with a copy of examples/."""

import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SET_UP = {"sh examples/quickstart.sh", "sh tests/run.sh"}  # .ci/run calls these itself


def program(path):
    """One Python program that does what the page or notebook does."""
    if path.suffix == ".ipynb":
        return f"import nbclient, nbformat\nnbclient.execute(nbformat.read({str(path)!r}, 4), timeout=1200)"
    blocks = re.findall(r"^```(python|sh)\n(.*?)^```", path.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    return "\n".join(
        code if language == "python" else f"__import__('subprocess').run(['sh', '-ec', {code!r}], check=True)"
        for language, code in blocks
        if code.strip() not in SET_UP
    )


def run(path):
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(ROOT / "examples", Path(folder, "examples"))
        done = subprocess.run([sys.executable, "-c", program(path)], cwd=folder, capture_output=True, text=True)
    print(f"{path.name}: {'failed' if done.returncode else 'ran'} in {time.perf_counter() - start:.0f} s", flush=True)
    if done.returncode:
        print(done.stdout + done.stderr, flush=True)
    return done.returncode == 0


if __name__ == "__main__":
    everything = [*ROOT.glob("notebooks/*.ipynb"), *ROOT.glob("docs/*.md"), ROOT / "README.md"]
    with ThreadPoolExecutor(2) as pool:
        sys.exit(not all(list(pool.map(run, [Path(name).resolve() for name in sys.argv[1:]] or everything))))
