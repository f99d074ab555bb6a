"""Glimpses of a table, for people to look at."""

from cellsvm_schema.resources import Cell, Resource


class FirstRows(Resource):
    rows: list[list[str | None]]
    """Each follows the data set's `columns`. A long cell is cut short, and a sparse one is null."""


class Example(Resource):
    row: dict[str, Cell]
    """A value to start from for each dense column that prediction reads: a median, or a category."""
    categories: dict[str, list[str]]
    """Some of the categories that training met, as they were first written."""
