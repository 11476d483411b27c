"""A substitute, among CADET's bindings, for an isotherm that CADET cannot hold exactly.

`choice` tries the candidates in turn. CADET's GP comes from `gprjax.distil`. Its `formulas` get their values from
`fitting`, and a `trial` says whether a candidate reproduces the isotherm.
"""
