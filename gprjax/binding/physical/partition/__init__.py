"""The partition form: all components share one surface, and salt or pH set how strongly each binds."""
