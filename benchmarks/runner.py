"""Takes a suite's cases through their contenders, printing and saving each row as it finishes."""

import json
import platform
import sys
import traceback
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path

from benchmarks import tables
from benchmarks.data import Split, load_split
from benchmarks.markdown import header
from benchmarks.measure import Bench
from benchmarks.preparation import has_text
from benchmarks.records import Case, Contender, Measurement, Row
from benchmarks.suites import RESERVED


@cache
def cpu_model() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def read_rows(file: Path) -> list[Row]:
    return [Row(**json.loads(line)) for line in file.read_text().splitlines()]


@dataclass
class Runner:
    bench: Bench
    folder: Path
    only: list[str] | None
    max_rows: int | None
    json_file: Path | None
    earlier: list[Row]
    """Peers' rows that stand in for running them again."""
    failures: list[str] = field(default_factory=list)

    def run_suite(self, suite: str, cases: list[Case]) -> None:
        print(f"\n## {suite}\n\n{header(*tables.RUN_COLUMNS)}", flush=True)
        groups: dict[str, list[Row]] = {}
        for case in cases:
            title = f"{case.work}, reserved sets" if case.set in RESERVED else case.work
            for row in self._run_case(suite, case):
                groups.setdefault(title, []).append(row)
        for title, rows in sorted(groups.items()):
            if summary := tables.summarise(suite, rows):
                print(f"\n### {title}\n\n{summary}", flush=True)

    def _run_case(self, suite: str, case: Case) -> Iterator[Row]:
        chosen = [each for each in case.contenders if not self.only or each.name in self.only]
        if not chosen:
            return
        split = self._prepare(case)
        key = (suite, case.work, case.set, len(split.y))
        earlier = {row.contender: row for row in self.earlier if row.case == key and not row.ours}
        for contender in case.contenders:
            row = earlier.get(contender.name)
            if not row and contender in chosen:
                row = self._attempt(suite, case, contender, split)
            if row:
                print(tables.run_line(row, is_reused=contender.name in earlier), flush=True)
                yield row

    def _prepare(self, case: Case) -> Split:
        rows = min(filter(None, (case.rows, self.max_rows)), default=None)
        split = load_split(self.folder, case.set, rows, case.split)
        for step in case.steps:
            split = step(split)
        return split

    def _measure_best(self, contender: Contender, split: Split) -> Measurement:
        if not (contender.text_steps and has_text(split)):
            return self.bench.measure(contender, split)
        runs = {step.__name__: self.bench.measure(contender, step(split)) for step in contender.text_steps}
        best = min(runs.values(), key=lambda run: run.score.error)
        best.score.details.update({f"error after {name}": run.score.error for name, run in runs.items()})
        return best

    def _attempt(self, suite: str, case: Case, contender: Contender, split: Split) -> Row | None:
        try:
            measured = asdict(self._measure_best(contender, split))
        except Exception as error:  # one failure must not cost the rest of a long run
            self.failures.append(f"{contender.name} on {case.set} ({suite}, {case.work}): {error!r}")
            # A peer's traceback would quote its source.
            print(traceback.format_exc() if contender.is_ours else self.failures[-1], file=sys.stderr)
            return None
        row = Row(
            suite=suite,
            work=case.work,
            set=case.set,
            rows=len(split.y),
            test_rows=len(split.y_test),
            contender=contender.name,
            ours=contender.is_ours,
            is_core=case.is_core,
            cpu=cpu_model(),
            **measured.pop("score"),
            **measured,
        )
        if self.json_file:
            with self.json_file.open("a") as stream:
                print(json.dumps(asdict(row), default=float), file=stream)
        return row
