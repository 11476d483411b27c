#!/bin/sh
# Install gprjax in .venv, fit the synthetic example table, and put the result into a file for each version of CADET.
set -eu
cd "$(dirname "$0")/.."
venv=${VENV:-.venv}
[ -x "$venv/bin/pip" ] || "${PYTHON:-python3}" -m venv "$venv"
"$venv/bin/pip" install --quiet --editable .
"$venv/bin/gprjax" fit examples/batch.csv -o out/model.gprjax --plot out/fit.png
"$venv/bin/gprjax" export out/model.gprjax --into examples/column5.json -o out/cadet5.json
"$venv/bin/gprjax" export out/model.gprjax --into examples/column.json -o out/cadet.json
