"""The CUDA back end. Only `access` and `waiting` may be imported where the `cuda` extra is not installed."""
