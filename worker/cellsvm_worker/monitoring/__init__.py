"""What an operator sees: logs, timings and traffic."""
