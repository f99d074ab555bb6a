"""The share of a fit in which it has one runnable task, which no number of cores can shorten."""

import time
from collections.abc import Callable, Iterable
from typing import Any
from unittest.mock import patch

from cellsvm.core.pool import Pool

CORES = 16


def audit_serial_share(fit: Callable[[], Any]) -> dict[str, float]:
    """Fits once more on one thread, and times every task that the pool is given, in CPU seconds.

    A task's span is how long it would take on CORES cores: its own work, and for each of its calls to the
    pool the longest span among those tasks, or an equal share of their work if that is more.
    """
    shared, saved = [0.0], [0.0]  # for each task that has begun: work in tasks side by side; work less span

    def timed(work: Callable[..., Any], *item: Any) -> tuple[Any, float, float, float]:
        shared.append(0.0)
        saved.append(0.0)
        began = time.process_time()
        result = work(*item)
        seconds = time.process_time() - began
        return result, seconds, seconds - saved.pop(), seconds - shared.pop()

    def timed_map(_: Pool, work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        if not (tasks := [timed(work, item) for item in items]):
            return []
        results, works, spans, alone = zip(*tasks, strict=True)
        saved[-1] += sum(works) - max(*spans, sum(works) / CORES)
        # The longest task runs alone once the others, side by side, have ended.
        longest, *others = sorted(range(len(tasks)), key=lambda task: -spans[task])
        shared[-1] += sum(works) - max(alone[longest] - max((spans[task] for task in others), default=0), 0)
        return list(results)

    with patch.object(Pool, "map", timed_map):
        _, seconds, span, alone = timed(fit)
    return {"serial_share": alone / seconds, "predicted_speedup": seconds / span}
