"""Integration in time, and its derivatives."""
