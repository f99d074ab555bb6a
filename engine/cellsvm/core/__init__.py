"""What every layer builds on: arrays, rows, hashes, threads and record files."""
