"""What a request brings: files, rows, options and its idempotency key."""
