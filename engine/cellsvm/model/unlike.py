"""How a model answers rows that are later than its training rows, or whose id it has not seen.

The scorer offers several forecasts for such a row. A rehearsal on rows of the same kind chose how to mix
them, and measured by how much the mixture misses.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cellsvm.core.arrays import Doubles, Floats, Ints
from cellsvm.core.checks import finite, positions, require, shaped
from cellsvm.core.pool import Pool
from cellsvm.features.row_warnings import RowWarning
from cellsvm.features.unlike import Ids, Series, Timeline
from cellsvm.outputs.conformal import Ranking
from cellsvm.scorers.scorer import Scorer
from cellsvm.solvers.backend import Backend

LATER, UNSEEN = 1, 2  # a row's kind is the sum of those that apply
KINDS = (LATER, UNSEEN, LATER + UNSEEN)
# A scorer is shown a later row with its time held at the last value, and maybe with its other numbers too.
TIME_HELD, ALL_HELD = VIEWS = range(2)
LEEWAY = 1.05  # months and years differ in length


@dataclass(frozen=True)
class Mix:
    weights: Doubles  # [views, forecasters]; what they leave of 1 goes to the mean score
    trend: float = 0.0  # how much of the recent slope is followed

    @cached_property
    def views(self) -> list[int]:
        """Those that have weight."""
        return [view for view in VIEWS if self.weights[view].any()]


@dataclass(frozen=True)
class Outlook:
    """What a mix needs to know of one model."""

    timeline: Timeline | None
    series: Series | None
    reach: float  # how far ahead the rehearsal went. Beyond it, a trend ends
    mean: Doubles  # [outputs]
    slope: Doubles  # [outputs], by unit of the time feature

    def ahead(self, features: Floats) -> Doubles:
        return self.timeline.ahead(features) if self.timeline else np.zeros(len(features))

    def viewed(self, features: Floats, view: int) -> Floats:
        moved = self.series.as_last_seen(features) if view == ALL_HELD and self.series else features.copy()
        if timeline := self.timeline:
            moved[:, timeline.feature] = np.minimum(features[:, timeline.feature], timeline.end)
        return moved

    def mixed(self, mix: Mix, forecasts: dict[int, Doubles], ahead: Doubles) -> Doubles:
        """`forecasts` are by view."""
        scores: Doubles = (1 - mix.weights.sum()) * self.mean[:, None]
        scores = scores + mix.trend * self.slope[:, None] * np.minimum(ahead, self.reach)
        for view, own in forecasts.items():
            scores += np.einsum("f,for->or", mix.weights[view], own)
        return scores


@dataclass(frozen=True)
class Treatment:
    """Of one kind of row. `misses` and `spread` are in units of the row's `widths`."""

    mix: Mix
    misses: Ranking
    growth: float  # of the squared miss, by unit of the time feature
    spread: Doubles  # [outputs]: how far each level should lie from the middle
    gaps: Doubles  # [outputs]: how far it lies by itself

    def widths(self, ahead: Doubles) -> Doubles:
        return np.sqrt(1 + self.growth * ahead)

    def shifts(self, ahead: Doubles) -> Doubles:
        """[outputs, rows]. Levels only move outwards."""
        shifts: Doubles = self.spread[:, None] * self.widths(ahead) - self.gaps[:, None]
        return shifts * (shifts * self.spread[:, None] > 0)


@dataclass(frozen=True)
class Unlike:
    outlook: Outlook
    ids: Ids | None
    treatments: list[Treatment]  # for the kinds from 1 on

    def kinds(self, features: Floats) -> Ints:
        kinds: Ints = LATER * (self.outlook.ahead(features) > 0)
        return kinds + UNSEEN * self.ids.are_unseen(features) if self.ids else kinds

    def _by_kind(self, features: Floats) -> list[tuple[int, Ints | slice]]:
        present = set((kinds := self.kinds(features)).tolist())
        return [
            (kind, np.flatnonzero(kinds == kind) if len(present) > 1 else slice(None)) for kind in present
        ]

    def scores(self, features: Floats, scorer: Scorer, backend: Backend, pool: Pool) -> Doubles:
        outlook, scores = self.outlook, np.empty((len(self.outlook.mean), len(features)))
        for kind, rows in self._by_kind(features):
            if not kind:
                scores[:, rows] = scorer.scores(features[rows], backend, pool)
                continue
            treatment, own = self.treatments[kind - 1], features[rows]
            views, ahead = treatment.mix.views, outlook.ahead(own)
            seen = {view: scorer.forecasts(outlook.viewed(own, view), backend, pool) for view in views}
            scores[:, rows] = outlook.mixed(treatment.mix, seen, ahead) + treatment.shifts(ahead)
        return scores

    def bounds(self, features: Floats, coverage: float) -> Doubles:
        """The miss that each row stays under with probability `coverage`; -inf for an ordinary row."""
        bounds = np.full(len(features), -np.inf)
        for kind, rows in self._by_kind(features):
            if kind:
                treatment = self.treatments[kind - 1]
                misses = treatment.misses
                bound = misses.bound(coverage) if misses.reaches(coverage) else misses.values[-1]
                bounds[rows] = bound * treatment.widths(self.outlook.ahead(features[rows]))
        return bounds

    def warnings(self, features: Floats) -> list[RowWarning]:
        timeline = self.outlook.timeline
        if timeline and len(rows := (timeline.ahead(features) > LEEWAY * self.outlook.reach).nonzero()[0]):
            return [RowWarning("later_than_training", timeline.column, rows)]
        return []

    def check(self, features: int, scorer: Scorer) -> None:
        outputs, forecasts = scorer.outputs, len(scorer.forecasters)
        part, outlook = "treatment of later rows and unseen ids", self.outlook
        finite(part, outlook.mean, outputs)
        finite(part, outlook.slope, outputs)
        require(len(self.treatments) == len(KINDS) and 0 <= outlook.reach < np.inf, part)
        if timeline := outlook.timeline:
            require(0 <= timeline.feature < features and np.isfinite(timeline.end), part)
        if series := outlook.series:
            positions(part, series.categories, features)
            positions(part, series.numbers, features)
            shaped(part, series.keys, len(series.latest) or 1)
            finite(part, series.latest, None, len(series.numbers))
        if self.ids:
            positions(part, self.ids.features, features)
            shaped(part, self.ids.seen, len(self.ids.seen) or 1)
        for each in self.treatments:
            finite(part, each.mix.weights, len(VIEWS), forecasts)
            finite(part, each.spread, outputs)
            finite(part, each.gaps, outputs)
            finite(part, each.misses.values, len(each.misses.shares) or 1)
            finite(part, each.misses.shares, None)
            require(0 <= each.growth < np.inf and 0 <= each.mix.trend <= 1, part)
