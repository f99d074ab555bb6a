"""Benchmarks of the service with its workers: spreading a job, growth, small jobs, and a soak."""
