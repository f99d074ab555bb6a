"""What an operator sees: logs and timings."""
