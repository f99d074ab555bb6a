"""The models that are ready to predict, and the way from a body to its answer."""
