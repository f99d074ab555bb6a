"""What can go wrong with stored things. The messages are written for users."""

from cellsvm.errors import CellsvmError


class NotFound(CellsvmError):
    """Nothing has this id or name."""


class Conflict(CellsvmError):
    """The request makes sense, but not in the present state."""


class StoreError(CellsvmError):
    """The store is full, out of reach or damaged."""


class StoreFull(StoreError):
    """There is no room to write."""


class Damaged(StoreError):
    """A stored object is not what was written."""


class StartError(CellsvmError):
    """A process cannot start with these settings on this machine."""
