"""Rows and their summaries, as Markdown."""

from collections.abc import Callable, Iterable
from itertools import product
from math import hypot, sqrt
from statistics import fmean, geometric_mean

import numpy as np
from scipy.stats import binom

from benchmarks import speed_tables
from benchmarks.markdown import header, line, yes
from benchmarks.records import Row
from benchmarks.scoring import standard_error

NOISE = 1.96  # standard errors
TOLERATED_RATIO = 1.05
COVERAGE, COVERAGE_RANGE = 0.9, (0.89, 0.93)
ALLOWED_VIOLATIONS = 0.05
RUN_COLUMNS = ("work", "set", "rows", "contender", "seconds", "peak MB", "metric", "test error", "notes")

Pair = tuple[Row, Row]


def run_line(row: Row, is_reused: bool) -> str:
    notes = [f"{name} {value:.4g}" for name, value in row.details.items()] + ["earlier run"] * is_reused
    cost = (f"{row.seconds:.3f}", round(row.peak_mb))
    error = row.error if row.metric else ""
    return line(row.work, row.set, row.rows, row.contender, *cost, row.metric, error, ", ".join(notes))


def summarise(suite: str, rows: list[Row]) -> str:
    """The summary of rows of one suite and one kind of work."""
    return SUMMARIES.get(suite, _comparisons)(rows)


def _comparisons(rows: list[Row]) -> str:
    pairings: dict[str, list[Pair]] = {}
    for ours, peer in product(rows, rows):
        if ours.ours and not peer.ours and ours.case == peer.case:
            pairings.setdefault(f"{ours.contender} against {peer.contender}", []).append((ours, peer))
    comparisons = [_comparison(title, pairs) for title, pairs in pairings.items()]
    return "\n\n".join(filter(None, [*comparisons, speed_tables.gaps(rows)]))


def _comparison(title: str, pairs: list[Pair]) -> str:
    speedups = [peer.seconds / ours.seconds for ours, peer in pairs]
    ratios = [_floored(ours) / _floored(peer) for ours, peer in pairs]
    memory = [ours.peak_mb / peer.peak_mb for ours, peer in pairs]
    columns = ("times faster", "memory ratio", "error ratio", "our error", "its error", "difference")
    lines = [header(title, "rows", *columns, "standard error", "over 5% higher, beyond noise")]
    for (ours, peer), *figures in zip(pairs, speedups, memory, ratios, strict=True):
        noise = standard_error(np.subtract(ours.blocks, peer.blocks))
        is_higher = ours.error - TOLERATED_RATIO * peer.error > NOISE * noise
        errors = (ours.error, peer.error, ours.error - peer.error)
        lines.append(
            line(ours.set, ours.rows, *figures, *errors, *((noise, yes(is_higher)) if ours.blocks else "--"))
        )
    is_core = np.array([ours.is_core for ours, _ in pairs])
    groups = {f"{is_core.sum()} core sets": is_core} if is_core.any() and not is_core.all() else {}
    groups[f"all {len(pairs)} sets"] = np.ones(len(pairs), bool)
    for name, chosen in groups.items():
        means = [geometric_mean(np.array(column)[chosen]) for column in (speedups, memory, ratios)]
        lines.append(line(f"geometric mean, {name}", "", *means, *[""] * 5))
    lines.append(f"\nOur error is at least as low on {_count(a.error <= b.error for a, b in pairs)} sets.")
    # RMSEs are in each target's own units, so only their ratios can be averaged.
    if unitless := [pair for pair in pairs if pair[0].metric != "rmse"]:
        core = [pair for pair in unitless if pair[0].is_core]
        lines += [_mean_errors(core, "core sets")] if 0 < len(core) < len(unitless) else []
        lines.append(_mean_errors(unitless, "sets"))
    return "\n".join(lines)


def _mean_errors(pairs: list[Pair], sets: str) -> str:
    ours, its = (fmean(row.error for row in side) for side in zip(*pairs, strict=True))
    return f"Mean {pairs[0][0].metric} on {len(pairs)} {sets}: {ours:.4g} against {its:.4g}."


def _floored(row: Row) -> float:
    """A perfect score counts as half a wrong row, so that ratios exist."""
    return row.error or 0.5 / row.test_rows


def _growth(rows: list[Row]) -> str:
    first, last = rows[0], rows[-1]
    return (
        f"{last.rows / first.rows:.3g} times the rows took {last.seconds / first.seconds:.3g} times as long."
    )


def _honesty(rows: list[Row]) -> str:
    columns = ("test rows", "estimate", "interval", "test error", "agree", "coverage", "89% to 93%")
    lines = [header("set", *columns)]
    for row in rows:
        claim = row.details
        interval = f"{claim['low']:.4g} to {claim['high']:.4g}"
        estimate = (claim["estimate"], interval, row.error, yes(_agrees(row)))
        lines.append(line(row.set, row.test_rows, *estimate, claim["coverage"], yes(_covers(row))))
    bias = geometric_mean(_floored(row) / (row.details["estimate"] or 0.5 / row.rows) for row in rows)
    lines += [
        f"\nWithin sampling error, the estimate agrees on {_count(map(_agrees, rows))} sets,",
        f"and coverage is in range on {_count(map(_covers, rows))}.",
        f"Test error over estimate, geometric mean: {bias:.3f}.",
        f"Mean coverage: {fmean(row.details['coverage'] for row in rows):.3f}.",
    ]
    return "\n".join(lines)


def _agrees(row: Row) -> bool:
    claim = row.details
    test_noise = standard_error(row.blocks)
    if row.metric == "error":  # a few test rows with no error among them show no spread of their own
        test_noise = sqrt(claim["estimate"] * (1 - claim["estimate"]) / row.test_rows)
    margin = hypot((claim["high"] - claim["low"]) / 2, NOISE * test_noise)
    return abs(row.error - claim["estimate"]) <= margin


def _covers(row: Row) -> bool:
    margin = NOISE * sqrt(COVERAGE * (1 - COVERAGE) / row.test_rows)
    return COVERAGE_RANGE[0] - margin <= row.details["coverage"] <= COVERAGE_RANGE[1] + margin


def _guarantee(rows: list[Row]) -> str:
    lines = [header("set", "share violated", "most that chance explains", "holds")]
    for row in rows:
        resamples = row.details["resamples"]
        limit = float(binom.ppf(0.95, resamples, ALLOWED_VIOLATIONS) / resamples)
        lines.append(line(row.set, row.error, limit, yes(row.error <= limit)))
    return "\n".join(lines)


def _total_seconds(rows: list[Row]) -> str:
    names = dict.fromkeys(row.contender for row in rows)
    totals = [line(name, sum(row.seconds for row in rows if row.contender == name)) for name in names]
    return "\n".join([header("rule", "seconds"), *totals, line("all", sum(row.seconds for row in rows))])


def _count(outcomes: Iterable[bool]) -> str:
    outcomes = list(outcomes)
    return f"{sum(outcomes)} of {len(outcomes)}"


SUMMARIES: dict[str, Callable[[list[Row]], str]] = {
    "prediction": speed_tables.prediction,
    "threads": speed_tables.threads,
    "limits": speed_tables.limits,
    "growth": _growth,
    "honesty": _honesty,
    "guarantee": _guarantee,
    "feature-lines": _total_seconds,
}
