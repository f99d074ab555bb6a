"""Routers: each sends a row to the cell or cells that train on it, and that score it."""
