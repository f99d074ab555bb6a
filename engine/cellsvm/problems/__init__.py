"""What is to be learned: losses, metrics and the scale of the target."""
