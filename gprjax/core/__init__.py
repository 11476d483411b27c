"""What every layer shares, and nothing about GPs or chromatography.

- Arguments and messages: `errors`, `checks`, `labels`, `display`, `progress`.
- Models as pytrees: `fields` says what may be optimised, and `solved` keeps a factorisation from going stale.
- Compiling: `compiled` is our `jit`, `compiler` holds XLA's options, and `cache` and `traces` keep its work on disk.
- Batches: `pointwise` for cheap calls, `blocks` for long tables, `threads` for cores, and `devices` for devices.
"""
