"""The equations of a process on a grid, and the linear systems that they lead to."""
