"""A row to try a model on, from what its encoder remembers of the training table."""

from contextlib import suppress
from datetime import datetime, timedelta

from cellsvm.features.codes import Amounts, Categories, Dates
from cellsvm.features.encoder import Encoder
from cellsvm_schema.resources import Cell, Example


def example_of(encoder: Encoder) -> Example:
    values: dict[int, Cell] = dict(zip(encoder.numbers.sources, encoder.numbers.fill.tolist(), strict=True))
    categories = {}
    for code in encoder.codes:
        if code.source in values:  # a second reading of the column
            continue
        values[code.source] = None
        if isinstance(code, Categories):
            # Of two values, each has other spellings too, such as true for yes.
            is_pair = encoder.inputs[code.source].kind == "boolean" and "yes" in code.rows
            known = list(map(code.as_written, ["no", "yes"] if is_pair else code.first))
            categories[encoder.inputs[code.source].name] = known
            values[code.source] = next(iter(known), None)
        elif isinstance(code, Amounts):
            values[code.source] = code.median
        elif isinstance(code, Dates):
            with suppress(OverflowError):
                moment = datetime(1970, 1, 1) + timedelta(seconds=round(code.origin))
                values[code.source] = (str(moment) + "Z" * bool(code.had_offsets)).removesuffix(" 00:00:00")
    row = {encoder.inputs[source].name: value for source, value in sorted(values.items())}
    return Example(row=row, categories=categories)
