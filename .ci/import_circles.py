"""Fail if any files of gprjax import each other in a circle.

Imports inside functions and under `TYPE_CHECKING` count too, since they only hide a circle from Python.
"""

import sys
from graphlib import CycleError, TopologicalSorter

import grimp

graph = grimp.build_graph("gprjax", exclude_type_checking_imports=False, cache_dir=None)
imports = {module: graph.find_modules_directly_imported_by(module) - {module} for module in sorted(graph.modules)}
circles = 0
while True:
    try:
        TopologicalSorter(imports).prepare()
        break
    except CycleError as error:
        circle = error.args[1][::-1]
        print("A circle of imports:", " -> ".join(circle))
        imports[circle[0]].remove(circle[1])  # so that the next circle shows
        circles += 1
print(f"{circles} circles among {len(imports)} files.")
sys.exit(1 if circles else 0)
