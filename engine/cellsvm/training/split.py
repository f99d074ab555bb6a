"""Which rows are kept from learning, so that what is said about the model is honest.

A row's side follows from its group's hash, so copies stay together and any process can tell.
"""

from dataclasses import dataclass, replace

import numpy as np

from cellsvm.core.arrays import Doubles, Flags, positions_by_key
from cellsvm.core.hashing import uniform_draws
from cellsvm.core.rows import Distinct, Rows
from cellsvm.errors import DataError
from cellsvm.features.encoder import Reserve
from cellsvm.outputs.thresholds import DEFAULT_CONFIDENCE, rows_for_guarantee
from cellsvm_schema.config import Config

AUDIT_SHARE = 0.25  # of the rows, which feature weights are never learned from
NUMBER_STRATA = 8
MOST_VALIDATED = 40_000
MOST_VALIDATED_SCORES = 2_000_000
MOST_VALIDATED_IN_FULL = 8000  # beyond this, scoring every row costs more than it tells
RESERVED_SHARE = 0.3  # of the normal rows, for a guarantee
MOST_RESERVED = 20_000
FEWEST_UNRESERVED = 10


@dataclass(frozen=True)
class Split:
    seed: int
    validated_share: float = 1.0
    reserved_share: float = 0.0
    normal_class: int | None = None  # only its rows are reserved
    strata: tuple[float, ...] = ()  # the targets that part them
    audit_cuts: tuple[float, ...] = (AUDIT_SHARE,)  # for each stratum

    def is_audited(self, rows: Rows) -> Flags:
        return self._draws(rows) < AUDIT_SHARE

    def _draws(self, rows: Rows) -> Doubles:
        """Stretched within each stratum, so that exactly its share of the sample is audited."""
        draws = uniform_draws(rows.group, self.seed, "audit")
        cuts = np.array(self.audit_cuts)[np.searchsorted(self.strata, rows.target) if self.strata else 0]
        stretched: Doubles = np.where(
            draws < cuts, draws / cuts * AUDIT_SHARE, 1 - (1 - draws) / (1 - cuts) * (1 - AUDIT_SHARE)
        )
        return stretched

    def is_validated(self, rows: Rows) -> Flags:
        """Whether a row's held-out score is kept. Up to AUDIT_SHARE, only audited rows are."""
        return self._draws(rows) < self.validated_share

    def is_reserved(self, rows: Rows) -> Flags:
        """Whether a row is kept from all fitting and tuning."""
        return Reserve(self.seed, self.reserved_share).holds(rows.group)

    def is_normal(self, rows: Rows) -> Flags:
        return np.ones(len(rows), bool) if self.normal_class is None else rows.target == self.normal_class


def stratified(split: Split, sample: Distinct, classes: int) -> Split:
    """With each class, or each range of a number, audited in proportion. A group column's rows cannot be."""
    if (sample.group != sample.identity).any() or np.isnan(sample.target).any():
        return split
    shares = np.arange(1, NUMBER_STRATA) / NUMBER_STRATA
    strata = np.arange(classes - 1) + 0.5 if classes else np.quantile(sample.target, shares, method="lower")
    draws, cuts = uniform_draws(sample.group, split.seed, "audit"), [AUDIT_SHARE] * (len(strata) + 1)
    for stratum, rows in positions_by_key(np.searchsorted(strata, sample.target)):
        if len(rows) * AUDIT_SHARE >= 1:
            count = round(len(rows) * AUDIT_SHARE)
            cuts[stratum] = float(np.partition(draws[rows], count)[count])
    return replace(split, strata=tuple(strata.tolist()), audit_cuts=tuple(cuts))


def validated_share(rows: int, outputs: int, audited_only: bool, scores_are_free: bool) -> float:
    share = min(MOST_VALIDATED, max(MOST_VALIDATED_SCORES // outputs, 2000)) / rows
    if not scores_are_free:
        share = min(share, max(MOST_VALIDATED_IN_FULL / rows, AUDIT_SHARE))
    return min(share, AUDIT_SHARE if audited_only else 1.0)


def confidence_of(config: Config) -> float | None:
    return config.confidence or (DEFAULT_CONFIDENCE if config.scenario == "neyman_pearson" else None)


def reserve(config: Config, sample: Distinct, normal_class: int | None, sampled_share: float) -> Split:
    split, confidence = Split(config.random_state, normal_class=normal_class), confidence_of(config)
    if confidence is None:
        return split
    tickets = np.sort(uniform_draws(np.unique(sample.group[split.is_normal(sample)]), split.seed, "reserve"))
    needed = rows_for_guarantee(config.false_alarm_rate, confidence)
    fewest = needed + min(needed, FEWEST_UNRESERVED)
    if len(tickets) < fewest:
        raise DataError(
            f"A false-alarm rate of {config.false_alarm_rate:g} with confidence {confidence:g} needs "
            f"at least {fewest:,} distinct normal rows ({needed:,} of them set aside), but there are "
            f"{len(tickets):,}. Add rows, or raise false_alarm_rate or lower confidence."
        )
    wanted = max(needed, int(min(RESERVED_SHARE * len(tickets), MOST_RESERVED * sampled_share)))
    return Split(split.seed, reserved_share=float(tickets[wanted]), normal_class=normal_class)
