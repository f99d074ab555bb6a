"""Prometheus metrics. Every API process gives the same figures: those of the whole service."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, Metric
from redis import Redis, RedisError

from cellsvm.analysis.drifting import Reference
from cellsvm_service.context import Context
from cellsvm_service.edge.rules import for_metrics_key
from cellsvm_worker.errors import NotFound, StoreError
from cellsvm_worker.monitoring.metrics import ALL_TIMINGS, Timings
from cellsvm_worker.scheduling.roster import list_workers
from cellsvm_worker.state import State
from cellsvm_worker.storage.models import Models

router = APIRouter(tags=["health"])

MOST_WATCHED = 100  # versions, each with a series for each of these:
_DRIFT = {
    "cellsvm_drift_rows": "Rows of the last day's traffic that were counted.",
    "cellsvm_drift_columns": "Columns that have drifted from the training rows.",
    "cellsvm_drift_distance": "The largest distance of a column from the training rows, from 0 to 1.",
    "cellsvm_drift_predictions": "Whether the predictions have drifted from the held-out ones.",
}


class Exposition(PlainTextResponse):
    media_type = "text/plain; version=0.0.4"


@router.get("/metrics", response_class=Exposition)
@for_metrics_key
def read_metrics(service: Context) -> Exposition:
    """In Prometheus's text format. While Redis or the store is down, what rests on it is left out."""
    return Exposition(generate_latest(_Collector(service)))


@dataclass
class _Collector:
    state: State

    def collect(self) -> Iterator[Metric]:
        up = GaugeMetricFamily("cellsvm_up", "Whether this part answers.", labels=["part"])
        for part, metrics in {"redis": self._from_redis(), "store": self._from_store()}.items():
            try:
                yield from metrics
                up.add_metric([part], 1)
            except (RedisError, StoreError):
                up.add_metric([part], 0)
        yield up

    def _from_store(self) -> Iterator[Metric]:
        unfinished = len(self.state.ledger.open_ids())
        yield GaugeMetricFamily("cellsvm_unfinished_jobs", "Jobs that are queued or running.", unfinished)

    def _from_redis(self) -> Iterator[Metric]:
        redis = self.state.broker.redis
        yield from (_histogram(timings, redis) for timings in ALL_TIMINGS)
        workers = list_workers(redis)
        counts: Counter[tuple[str, str]] = Counter(
            (worker.devices[-1].kind, "busy" if worker.job else "idle") for worker in workers
        )
        gauge = GaugeMetricFamily("cellsvm_workers", "Connected workers.", labels=["device", "state"])
        for labels in sorted({("cpu", "busy"), ("cpu", "idle"), *counts}):
            gauge.add_metric(labels, counts[labels])
        yield gauge
        largest = max((worker.resident_bytes for worker in workers), default=0)
        yield GaugeMetricFamily(
            "cellsvm_largest_worker_bytes", "The most memory that one worker holds.", largest
        )
        with suppress(StoreError):  # `_from_store` tells of that
            yield from self._drift()

    def _drift(self) -> list[GaugeMetricFamily]:
        """No column is named: their number has no bound, and the metrics key may not know them."""
        gauges = [GaugeMetricFamily(*each, labels=["name", "version"]) for each in _DRIFT.items()]
        models, traffic = self.state.models, self.state.traffic
        for model_id in traffic.served(MOST_WATCHED):
            with suppress(NotFound):
                if (info := models.get(model_id)).name is None:
                    continue
                reference = _reference(models, model_id)
                found = reference.judge(traffic.counts(model_id, reference))
                values = (
                    found.rows,
                    sum(column.drifted for column in found.columns),
                    max((column.distance for column in found.columns), default=0),
                    bool(found.predictions and found.predictions.drifted),
                )
                for gauge, value in zip(gauges, values, strict=True):
                    gauge.add_metric([info.name, str(info.version)], value)
        return gauges


@lru_cache(2 * MOST_WATCHED)
def _reference(models: Models, model_id: str) -> Reference:
    return Reference.of(models.load(model_id, room=0)[0])


def _histogram(timings: Timings, redis: Redis) -> Metric:
    histogram = HistogramMetricFamily(timings.name, timings.meaning, labels=timings.labels)
    bounds = [*(str(float(bound)) for bound in timings.bounds), "+Inf"]
    for labels, (*counts, seconds) in timings.totals(redis).items():
        histogram.add_metric([*map(str, labels)], [*zip(bounds, accumulate(counts), strict=True)], seconds)
    return histogram
