"""What each column of a table is for."""

from cellsvm_schema.record import StrictRecord


class Roles(StrictRecord):
    """Columns with a role. Every other column is a feature."""

    target: str | None = None
    """The column to predict. one_class and clustering have none."""
    weight: str | None = None
    """A column of row weights, none negative."""
    group: str | None = None
    """Rows that share this column's value stay in one fold."""
    time: str | None = None
    """Dates or numbers that order the rows, so that validation is only on later ones."""
    ignore: tuple[str, ...] = ()
    """Columns to leave out."""
