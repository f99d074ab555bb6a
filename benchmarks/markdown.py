"""The pieces of a Markdown table."""


def line(*cells: object) -> str:
    return "| " + " | ".join(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |"


def header(*columns: str) -> str:
    return f"{line(*columns)}\n{'|---' * len(columns)}|"


def yes(holds: bool) -> str:
    return "yes" if holds else "no"
