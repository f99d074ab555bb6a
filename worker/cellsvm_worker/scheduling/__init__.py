"""A job from its acceptance to its outcome: its record, its queues, and what its tasks hand on."""
