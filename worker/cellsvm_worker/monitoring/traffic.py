"""The last day's traffic of each model, as counts in Redis. Rows wait in memory for a second at most."""

import threading
import time
from collections.abc import Collection, Iterator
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
# Counting must take next to nothing from serving, so past these a process counts a sample.
VALUES_PER_SECOND, FEWEST_ROWS_PER_SECOND = 25_000, 500
ROWS_PER_TABLE = 100  # a table of one row takes about as long to count as this many rows do
_SERVED = "cellsvm:traffic:served"


@dataclass(slots=True)
class _Waiting:
    model: Model
    room: int  # in rows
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
        self._lock, self._sharing = threading.Lock(), threading.Lock()

    def predict(
        self, model_id: str, model: Model, data: Any, outputs: Collection[str], coverage: float
    ) -> Iterator[Prediction]:
        """In pieces, as the model does. Rows count only once all have been answered."""
        if (room := self._waiting_for(model_id, model).room) <= 0:
            yield from model.predict_in_pieces(data, outputs, coverage)
            return
        if type(data) is InPieces:
            seen: list[Any] = []
            share = room / max(data.count, 1)
            data = data.seen_by(lambda piece: seen.append(sample_of(piece, share)))
        else:
            share = room / max(len(data), 1)
            seen = [sample_of(data, share)]
        answers, count = [], 0
        for answer in model.predict_in_pieces(data, outputs, coverage):
            answers.append(sample_of(answer.predictions, share))
            count += len(answer.predictions)
            yield answer
        with self._lock:
            waiting = self._waiting_for(model_id, model)  # which may be a new one by now
            waiting.room -= max(count, ROWS_PER_TABLE * isinstance(seen[0], pa.Table))
            waiting.rows += seen
            waiting.answers += answers

    def _waiting_for(self, model_id: str, model: Model) -> _Waiting:
        if (waiting := self._waiting.get(model_id)) is None:
            room = (
                max(VALUES_PER_SECOND // len(model.inputs), FEWEST_ROWS_PER_SECOND)
                if model.encoder.histograms
                else 0
            )
            waiting = self._waiting.setdefault(model_id, _Waiting(model, room))
        return waiting

    def share(self) -> None:
        """Counts the rows that wait, and forgets them. What Redis does not take now goes uncounted."""
        with self._sharing:
            with self._lock:
                waiting, self._waiting = self._waiting.copy(), {}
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
        with every(SHARE_SECONDS, self.share):
            yield
        self.share()


def sample_of(rows: Any, share: float) -> Any:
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
