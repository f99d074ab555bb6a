"""Predictions as CSV that is safe to open in a spreadsheet."""

import csv
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TextIO

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_HEADINGS = {
    "predictions": "prediction",
    "probabilities": "probability",
    "scores": "score",
    "intervals": "interval",
}


def write_csv(answer: Mapping[str, Any], file: TextIO) -> None:
    headings, columns = zip(*_columns(answer), strict=True)
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(headings)
    writer.writerows(zip(*(map(_as_plain_text, column) for column in columns), strict=True))


def _columns(answer: Mapping[str, Any]) -> Iterator[tuple[str, Sequence[Any]]]:
    for key, heading in _HEADINGS.items():
        if (rows := answer.get(key)) and isinstance(rows[0], list):
            parts = ("lower", "upper") if key == "intervals" else answer.get("classes") or answer["levels"]
            yield from zip((f"{heading}_{part}" for part in parts), zip(*rows, strict=True), strict=True)
        elif rows is not None:
            yield heading, rows
    if "sets" in answer:
        yield "set", [json.dumps(labels, ensure_ascii=False) for labels in answer["sets"]]


def _as_plain_text(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(_FORMULA_STARTS) and not _NUMBER.fullmatch(value):
        return "'" + value
    return value
