"""What a suite asks for, what a contender offers, and what comes of a run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from benchmarks.data import Split, SplitKind
from benchmarks.scoring import Score


@dataclass(frozen=True)
class Trial:
    """A contender set up on one split. Only `fit` is timed; `score` receives what it returned."""

    fit: Callable[[], Any]
    score: Callable[[Any], Score]
    audit: Callable[[], dict[str, float]] = dict
    """More details for the score, from work that must count towards neither time nor memory."""


@dataclass(frozen=True)
class Contender:
    name: str
    entry: str
    """`module:function` under `contenders`. It takes a split and the options, and returns a Trial."""
    options: Mapping[str, Any] = field(default_factory=dict)
    warm_up_rows: int = 150
    """0 for no warm-up."""
    repeat_under_seconds: float = 1.0
    text_steps: tuple[Callable[[Split], Split], ...] = ()
    """Ways to prepare a table that has text. It runs after each, and its lowest test error counts."""

    @property
    def library(self) -> str:
        return self.entry.partition(":")[0]

    @property
    def is_ours(self) -> bool:
        return self.library in ("ours", "rates", "startup")


@dataclass(frozen=True)
class Case:
    """Contenders that meet on one set. Cases of the same `work` are summarised together."""

    work: str
    set: str
    contenders: tuple[Contender, ...]
    rows: int | None = None
    steps: tuple[Callable[[Split], Split], ...] = ()
    split: SplitKind = "given"
    is_core: bool = False
    """Whether the set also counts towards a separate mean."""


@dataclass(frozen=True)
class Measurement:
    seconds: float
    fits: int
    peak_mb: float
    score: Score


@dataclass(frozen=True, kw_only=True)
class Row:
    """One contender's result on one case: a line of the JSON file."""

    suite: str
    work: str
    set: str
    rows: int
    test_rows: int
    contender: str
    ours: bool
    seconds: float
    fits: int
    peak_mb: float
    metric: str
    error: float
    details: dict[str, float]
    cpu: str
    blocks: list[float]
    is_core: bool = False

    @property
    def case(self) -> tuple[str, str, str, int]:
        return self.suite, self.work, self.set, self.rows
