import numpy as np
import pytest

from cellsvm.core.arrays import pack, unpack
from cellsvm.core.pool import Pool
from cellsvm.features.census import SpanTally, take_census
from cellsvm.features.survey import take_survey
from cellsvm.table import as_table
from cellsvm_schema.config import Config
from cellsvm_schema.roles import Roles


@pytest.fixture
def survey():
    """Survey any data. Keywords are roles or options; the target is y unless it is given."""

    def run(data, *, batch_rows=10**9, sample_rows=10**9, numbered=False, in_spans=False, **options):
        table = as_table(data)
        roles = {name: options.pop(name) for name in Roles.model_fields if name in options}
        batches = [table.slice(start, batch_rows) for start in range(0, len(table), batch_rows)]
        roles, config = Roles(**{"target": "y", **roles}), Config(**options)
        census = take_census(lambda: batches, roles, config, lambda _: sample_rows)
        starts = range(0, len(table), batch_rows) if in_spans else ()
        spans = [
            census.tally_span(batch, start, Pool(1)) for start, batch in zip(starts, batches, strict=False)
        ]
        spans = [unpack(SpanTally, pack(span)) for span in spans]
        return take_survey(lambda: batches, roles, config, census, spans, Pool(), numbered)

    return run


@pytest.fixture
def shop():
    """Columns of every kind that the encoder knows."""
    rng, rows = np.random.default_rng(0), 600
    price = rng.normal(2000, 300, rows).round(2)
    seen = np.datetime64("2021-01-01T00:00") + rng.integers(0, 1000 * 24 * 60, rows)
    return {
        "price": [None if row % 11 == 5 else value for row, value in enumerate(price.tolist())],
        "colour": rng.choice(["red", "green", "blue"], rows).tolist(),
        "member": rng.choice(["yes", "no"], rows).tolist(),
        "town": [f"town {number}" for number in rng.integers(0, 80, rows)],
        "seen": [str(moment) for moment in seen],
        "constant": [7] * rows,
        "code": [f"K{row}" for row in range(rows)],
        "y": rng.choice(["keep", "drop", "ask"], rows, p=[0.7, 0.25, 0.05]).tolist(),
    }
