#!/bin/sh
# Install gprjax and its test dependencies in .venv, and run the tests. Arguments go to pytest.
set -eu
cd "$(dirname "$0")/.."
venv=${VENV:-.venv}
[ -x "$venv/bin/pip" ] || "${PYTHON:-python3}" -m venv "$venv"
"$venv/bin/pip" install --quiet --editable ".[test,cadet]"
# Tests in one file share compiled code, so a file stays with one worker. One BLAS thread each keeps workers apart.
OPENBLAS_NUM_THREADS=1 exec "$venv/bin/python" -m pytest --quiet --numprocesses auto --maxprocesses 8 --dist loadfile "$@"
