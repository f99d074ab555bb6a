"""Summaries of rates, threads and duality gaps, as Markdown."""

from statistics import geometric_mean

from benchmarks.markdown import header, line, yes
from benchmarks.records import Row
from benchmarks.serial import CORES

GAP_LIMIT = 0.001
GIGA = 1e9


def gaps(rows: list[Row]) -> str:
    checked = [row for row in rows if "float64_gap" in row.details]
    lines = [header("set", "rows", "solves checked", "largest float64 gap", f"at most {GAP_LIMIT}")]
    for row in checked:
        gap = row.details["float64_gap"]
        lines.append(
            line(row.set, row.rows, row.details["solves_checked"], f"{gap:.7f}", yes(gap <= GAP_LIMIT))
        )
    return "\n".join(lines) if checked else ""


def threads(rows: list[Row]) -> str:
    alone = {row.case: row for row in rows if "serial_share" in row.details}
    columns = ("times faster", "identical predictions", "serial share", f"predicted on {CORES} cores")
    lines = [header("set", "rows", "against one thread", *columns)]
    speedups: dict[str, list[float]] = {}
    for row in rows:
        if (one := alone.get(row.case, row)) is not row:
            speedups.setdefault(row.contender, []).append(speedup := one.seconds / row.seconds)
            is_identical = yes(row.details["checksum"] == one.details["checksum"])
            serial = f"{one.details['serial_share']:.1%}", one.details["predicted_speedup"]
            lines.append(line(row.set, row.rows, row.contender, speedup, is_identical, *serial))
    for name, each in speedups.items() if len(alone) > 1 else ():
        lines.append(line("geometric mean", "", name, geometric_mean(each), "", "", ""))
    return "\n".join(lines) if speedups else ""


def prediction(rows: list[Row]) -> str:
    columns = ("features", "our ns per pair", "its ns per pair", "times faster", "GEMM GFLOP/s")
    lines = [header("set", *columns, "our share of GEMM")]
    gemm, peers = _best_rate(rows, "GEMM", "flops"), {row.case: row for row in rows if not row.ours}
    for row in rows:
        if row.ours and "pairs" in row.details:
            own, peer = _nanoseconds(row), peers.get(row.case)
            compared = (_nanoseconds(peer), _nanoseconds(peer) / own) if peer else ("", "")
            share = _rate_and_share(row.details["flops"] / row.seconds, gemm)[1]
            lines.append(line(row.set, row.details["features"], own, *compared, gemm / GIGA or "", share))
    return "\n".join(lines)


def limits(rows: list[Row]) -> str:
    gemm, read = _best_rate(rows, "GEMM", "flops"), _best_rate(rows, "read-1024MB", "bytes")
    columns = ("ns per pair", "kernel rows/s", "GFLOP/s", "share of GEMM", "GB/s", "share of memory's")
    lines = [header("stage", "set", "features", *columns)]
    for row in sorted(rows, key=lambda row: row.contender):
        work, times = row.details, {row.contender: row.seconds}
        if "seconds_updating" in work:
            times[f"{row.contender}, gradient updates alone"] = work["seconds_updating"]
        data = (row.set if row.contender.startswith("cellsvm") else "", work.get("features", ""))
        for stage, seconds in times.items():
            counts = (
                _nanoseconds(row) if "pairs" in work else "",
                work.get("kernel_rows", 0) / seconds or "",
            )
            computing = _rate_and_share(work.get("flops", 0) / seconds, gemm)
            moving = _rate_and_share(work.get("bytes", 0) / seconds, read)
            lines.append(line(stage, *data, *counts, *computing, *moving))
    return "\n".join(lines)


def _nanoseconds(row: Row) -> float:
    return GIGA * row.seconds / row.details["pairs"]


def _best_rate(rows: list[Row], contender: str, unit: str) -> float:
    return max((row.details[unit] / row.seconds for row in rows if row.contender == contender), default=0.0)


def _rate_and_share(rate: float, limit: float) -> tuple[float | str, str]:
    return rate / GIGA or "", f"{rate / limit:.0%}" if rate and limit else ""
