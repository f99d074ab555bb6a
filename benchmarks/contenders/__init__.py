"""One module per library. Each is imported only in the process that runs it."""
