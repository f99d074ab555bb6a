"""The last day's traffic of each model, as counts in Redis. Rows wait in memory for a second at most."""

import threading
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from redis import Redis, RedisError

from cellsvm.analysis.drifting import Reference
from cellsvm.core.arrays import Ints
from cellsvm.model import Model
from cellsvm.outputs.prediction import Prediction
from cellsvm.table.frames import InPieces
from cellsvm_worker.periodic import every

HOURS = 24
SHARE_SECONDS = 1.0
# Counting must take next to nothing from serving. Past an allowance that slowly refills, a sample is counted.
ALLOWED_VALUES, FEWEST_ALLOWED_ROWS, REFILL_SECONDS = 50_000, 500, 20
ROWS_PER_TABLE = 100  # a table of one row takes about as long to count as this many rows do
_SERVED = "cellsvm:traffic:served"


@dataclass(slots=True)
class _Waiting:
    model: Model
    rows: list[Any] = field(default_factory=list)  # a list, an array or an Arrow table for each request
    answers: list[NDArray[Any]] = field(default_factory=list)

    def counts(self) -> Ints:
        """Lists of the same kind of rows are joined first, since each batch has a cost of its own."""
        batches: dict[object, Any] = {}
        for at, rows in enumerate(filter(len, self.rows)):
            if isinstance(rows := rows.tolist() if isinstance(rows, np.ndarray) else rows, list):
                batches.setdefault("named" if isinstance(rows[0], dict) else (len(rows[0]),), []).extend(rows)
            else:
                batches[at] = rows
        return Reference.of(self.model).count(self.model, batches.values(), np.concatenate(self.answers))


class Traffic:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._waiting: dict[str, _Waiting] = {}
        self._spent: dict[str, float] = {}  # the share of each model's allowance
        self._lock, self._sharing = threading.Lock(), threading.Lock()

    def predict(
        self, model_id: str, model: Model, data: Any, outputs: Collection[str], coverage: float
    ) -> Iterable[Prediction]:
        """In pieces, as the model does. Rows count only once all have been answered."""
        if self._spent.get(model_id, 0) >= 1 or not model.encoder.histograms:
            return model.predict_in_pieces(data, outputs, coverage)
        return self._counting(model_id, model, data, outputs, coverage)

    def _counting(
        self, model_id: str, model: Model, data: Any, outputs: Collection[str], coverage: float
    ) -> Iterator[Prediction]:
        left = max(1 - self._spent.get(model_id, 0), 0)
        allowed = max(ALLOWED_VALUES // len(model.inputs), FEWEST_ALLOWED_ROWS)
        is_in_pieces = type(data) is InPieces
        count = data.count if is_in_pieces else len(data)
        share, answers = min(left * allowed / max(count, 1), 1), []
        seen = [] if is_in_pieces else [_sample_of(data, share)]
        if is_in_pieces:
            data = data.seen_by(lambda piece: seen.append(_sample_of(piece, share)))
        for answer in model.predict_in_pieces(data, outputs, coverage):
            answers.append(_sample_of(answer.predictions, share))
            yield answer
        rows = max(share * count, ROWS_PER_TABLE * isinstance(seen[0], pa.Table))
        with self._lock:
            self._spent[model_id] = self._spent.get(model_id, 0) + rows / allowed
            waiting = self._waiting.get(model_id) or self._waiting.setdefault(model_id, _Waiting(model))
            waiting.rows += seen
            waiting.answers += answers

    def share(self, seconds: float = 0) -> None:
        """Counts the rows that wait, and forgets them. What Redis does not take now goes uncounted."""
        refill = seconds / REFILL_SECONDS
        with self._sharing:
            with self._lock:
                waiting, self._waiting = self._waiting, {}
                self._spent = {key: spent - refill for key, spent in self._spent.items() if spent > refill}
            for model_id, own in waiting.items():
                if any(map(len, own.rows)):
                    self.add(model_id, own.counts())

    def add(self, model_id: str, counts: Ints) -> None:
        key, now = _key(model_id, 0), time.time()
        with suppress(RedisError), self._redis.pipeline() as transaction:
            fields = transaction.bitfield(key)  # one command for all the bins
            for at in np.flatnonzero(counts).tolist():
                fields.incrby("i64", f"#{at}", int(counts[at]))
            fields.execute()
            transaction.expire(key, (HOURS + 1) * 3600)
            transaction.zadd(_SERVED, {model_id: now})
            transaction.zremrangebyscore(_SERVED, 0, now - HOURS * 3600)
            transaction.execute()

    def counts(self, model_id: str, reference: Reference) -> Ints:
        """Of every process, over this hour and the 24 before it."""
        total = np.zeros(reference.bounds[-1], np.int64)
        keys = [_key(model_id, hours) for hours in range(HOURS + 1)]
        for stored in filter(None, cast("list[bytes]", self._redis.mget(keys))):
            total[: len(stored) // 8] += np.frombuffer(stored, ">i8")
        return total

    def served(self, most: int) -> list[str]:
        """The ids of the models that have had traffic, the latest first."""
        found = self._redis.zrevrangebyscore(_SERVED, "+inf", time.time() - HOURS * 3600, 0, most)
        return [model_id.decode() for model_id in cast("list[bytes]", found)]

    @contextmanager
    def shared(self) -> Iterator[None]:
        with every(SHARE_SECONDS, lambda: self.share(SHARE_SECONDS)):
            yield
        self.share()


def _sample_of(rows: Any, share: float) -> Any:
    """Of a list, an array or an Arrow table. Each row has that chance."""
    if share >= 1:
        return rows
    random = np.random.default_rng()
    kept = np.sort(random.choice(len(rows), random.binomial(len(rows), share), replace=False))
    if isinstance(rows, list):
        return [rows[at] for at in kept.tolist()]
    return rows[kept] if isinstance(rows, np.ndarray) else rows.take(kept)


def _key(model_id: str, hours_ago: int) -> str:
    return f"cellsvm:traffic:{model_id}:{int(time.time() // 3600) - hours_ago}"
