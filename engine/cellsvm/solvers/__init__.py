"""The one dual problem, and the back ends that solve it."""
