"""The report that every model carries."""
