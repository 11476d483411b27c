"""Mechanistic rate laws as CADET defines them, to compare a learned binding with.

Each is a `RateLaw`, so its residual is minus dq/dt. A solver may step slightly outside the physical range, to a
negative concentration or past a full resin, and each law is continued there so that it leads back.
"""
