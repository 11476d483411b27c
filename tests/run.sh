#!/bin/sh
# Install gprjax and its test dependencies in .venv, and run the tests. Arguments go to pytest.
set -eu
cd "$(dirname "$0")/.."
venv=${VENV:-.venv}
[ -x "$venv/bin/pip" ] || "${PYTHON:-python3}" -m venv "$venv"
"$venv/bin/pip" install --quiet --editable ".[test]"

# The two versions of CADET are one package, so each gets an environment of its own. Their wheels need Python 3.12.
# GPRJAX_CADET5 and GPRJAX_CADET6 name programs to use instead.
install_cadet() {
    [ -x "$venv/cadet-$1/bin/pip" ] || "$venv/bin/python" -m venv "$venv/cadet-$1"
    "$venv/cadet-$1/bin/pip" install --quiet "cadet-core==$1"
}
if "$venv/bin/python" -c 'import sys; sys.exit(sys.version_info < (3, 12))'; then
    [ -n "${GPRJAX_CADET5:-}" ] || install_cadet 5.2.0
    [ -n "${GPRJAX_CADET6:-}" ] || install_cadet 6.0.0a5
    home=$(cd "$venv" && pwd)
    export GPRJAX_CADET5="${GPRJAX_CADET5:-$home/cadet-5.2.0/bin/cadet-cli}"
    export GPRJAX_CADET6="${GPRJAX_CADET6:-$home/cadet-6.0.0a5/bin/cadet-cli}"
fi

# Tests in one file share compiled code, so a file stays with one worker. One BLAS thread each keeps workers apart.
OPENBLAS_NUM_THREADS=1 exec "$venv/bin/python" -m pytest --quiet --numprocesses auto --maxprocesses 8 --dist loadfile "$@"
