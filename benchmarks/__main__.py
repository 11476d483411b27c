"""Print benchmarks as Markdown tables: `python -m benchmarks [NAME ...]`. Without names, every timing benchmark."""

import argparse
import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import HEADER, line

HERE = Path(__file__).parent
MODULES = sorted(path.stem for path in HERE.glob("[a-z]*.py") if "\ndef rows(" in path.read_text(encoding="utf-8"))
STUDIES = [name for name in MODULES if "accuracy" in name or "gpu" in name]


def run(name, record):
    print(f"\n### {name}\n\n{HEADER}", flush=True)
    for row in importlib.import_module(f"benchmarks.{name}").rows():
        print(line(row), flush=True)
        if record:
            with open(record, "a", encoding="utf-8") as file:
                print(json.dumps({"module": name, **row._asdict()}, default=float), file=file)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(MODULES)}")
    parser.add_argument("--record", metavar="FILE", help="also append each row to FILE, as a line of JSON")
    parser.add_argument("--here", action="store_true", help="run in this process, with its environment as it is")
    args = parser.parse_args()
    if unknown := set(args.names) - set(MODULES):
        parser.error(f"no benchmark {', '.join(sorted(unknown))}; choose from {', '.join(MODULES)}")
    # A process each keeps first calls honest. These two variables would hold the peers' BLAS back.
    environment = {
        key: value for key, value in os.environ.items() if key not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    }
    environment["GPRJAX_NO_CACHE"] = "1"  # or a first call would depend on what ran before
    failed = False
    for name in args.names or [name for name in MODULES if name not in STUDIES]:
        if args.here:
            run(name, args.record)
        else:
            command = [
                sys.executable,
                "-m",
                "benchmarks",
                "--here",
                name,
                *(["--record", args.record] if args.record else []),
            ]
            failed |= subprocess.run(command, env=environment, check=False).returncode != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
