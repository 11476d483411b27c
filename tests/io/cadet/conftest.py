from importlib.util import find_spec

# CADET-Process is an optional extra. .ci/run gives it an environment, and there names this file, which then must run.
collect_ignore = [] if find_spec("CADETProcess") else ["test_cadet_process.py"]
