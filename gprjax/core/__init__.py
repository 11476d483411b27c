"""What every layer shares: errors, checks, parameters and blockwise evaluation."""
