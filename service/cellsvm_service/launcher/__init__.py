"""What `cellsvm serve` runs: Redis, the API and the workers, as supervised processes."""
