"""The REST routes, a file per resource. They only translate between HTTP and the stored state."""
