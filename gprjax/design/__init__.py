"""From a model to a process: what to collect, and the operation that is best under the model's uncertainty.

`elution` accumulates an outlet, `cuts` places a pool in it, and `pooling` is the entry point for that. `cycles` repeats
a process until it is steady.

A design is posed by a `recipe` (the user's values, and the process that they build), an `ensemble` (the draws, and
their runs) and a `goal` (the specification, and the objective). `search` solves that `problem` with a few `guides`
among the draws, `verification` corrects and checks the answer on finer `grids`, and `designer` is the entry point.
`front` and `probability_map` explore around a finished design.
"""
