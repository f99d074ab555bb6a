"""Rows of 28 features, whose class is a noisy, curved function of eight of them."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

FEATURES = 28
ROWS_AT_ONCE = 250_000


def generate(rows: int, seed: int) -> pa.Table:
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((FEATURES, rows), np.float32)
    score = np.sin(2 * x[0]) + x[1] * x[2] + np.abs(x[3]) - x[4] ** 2 / 2 + np.tanh(x[5] + x[6] * x[7])
    y = (score + 0.5 * rng.standard_normal(rows) > 0.3).astype(np.int64)
    return pa.table({**{f"x{at}": column for at, column in enumerate(x)}, "y": y})


def write_generated(path: Path, rows: int) -> None:
    """Seed 0 is left for test rows."""
    with pq.ParquetWriter(path, generate(1, 0).schema, compression="none", use_dictionary=False) as writer:
        for seed, start in enumerate(range(0, rows, ROWS_AT_ONCE), 1):
            writer.write_table(generate(min(ROWS_AT_ONCE, rows - start), seed))
