"""What a request passes on its way to a route: the connection, the guard and the limits."""
