"""The evidence and its derivatives for exact and sparse GPs, arranged for speed and little memory."""
