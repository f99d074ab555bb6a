"""A weighted sum of members that fail in different ways. For classes it is a sum of logits."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from numba import njit
from pydantic import Field

from cellsvm.core.arrays import Doubles, Floats, Ints
from cellsvm.core.checks import finite, require
from cellsvm.core.pool import Pool
from cellsvm.scorers.additive import Additive
from cellsvm.scorers.expansion import Expansion
from cellsvm.scorers.scorer import Scorer
from cellsvm.solvers.backend import Backend
from cellsvm_schema.report import MemberName


def soft_logits(scores: Doubles, softness: float) -> Doubles:
    """Least squares on targets of -1 and 1 estimates a probability, but can stray past 0 and 1.

    This is its logit, which becomes linear within about `softness` of either end, and goes on rising.
    """
    return _plus(np.zeros((len(scores), 1)), 1.0, np.ascontiguousarray(scores), softness)


@njit(cache=True, nogil=True)
def _plus(total: Doubles, factor: float, scores: Doubles, softness: float) -> Doubles:
    """total + factor * scores, as soft logits unless `softness` is 0. NumPy would be slow on one row."""
    sums = np.empty((len(total), scores.shape[1]))
    for output in range(len(sums)):
        for row in range(sums.shape[1]):
            own = scores[output if len(scores) > 1 else 0, row]
            if softness:
                own = math.asinh((1 + own) / softness) - math.asinh((1 - own) / softness)
            sums[output, row] = total[output, row if total.shape[1] > 1 else 0] + factor * own
    return sums


@dataclass(frozen=True)
class Member:
    name: MemberName
    scorer: Annotated[Additive | Expansion, Field(discriminator="kind")]
    corrects: bool = False  # whether its scores are added to the first member's
    softness: float | None = None  # if its scores are to become logits


@dataclass(frozen=True)
class Blend(Scorer):
    members: list[Member]  # each has one output, or as many as the blend
    weights: Doubles
    intercept: Doubles  # [outputs]
    kind: Literal["blend"] = "blend"

    @property
    def outputs(self) -> int:
        return len(self.intercept)

    @property
    def vectors_met(self) -> float:
        return sum(member.scorer.vectors_met for member in self.members)

    @property
    def nbytes(self) -> int:
        return sum(member.scorer.nbytes for member in self.members)

    @property
    def is_in_memory(self) -> bool:
        return all(member.scorer.is_in_memory for member in self.members)

    @property
    def uses_backend(self) -> bool:
        return any(member.scorer.uses_backend for member in self.members)

    def scores(self, features: Floats, backend: Backend, pool: Pool) -> Doubles:
        total = self.intercept.reshape(-1, 1)
        for member, factor in zip(self.members, self._factors, strict=True):
            if factor:
                scores = np.ascontiguousarray(member.scorer.scores(features, backend, pool))
                total = _plus(total, factor, scores, member.softness or 0.0)
        return total

    def member_scores(self, features: Floats, backend: Backend, pool: Pool) -> list[Doubles]:
        """What `weights` multiply: for each member, [its outputs, rows]."""
        own = [self._own_scores(member, features, backend, pool) for member in self.members]
        return [scores + own[0] * member.corrects for member, scores in zip(self.members, own, strict=True)]

    @property
    def forecasters(self) -> list[str]:
        return ["usual", *(member.name for member in self.members)]

    def forecasts(self, features: Floats, backend: Backend, pool: Pool) -> Doubles:
        """The blend, and each member with all its weight."""
        members = np.empty((len(self.members), self.outputs, len(features)))
        for at, scores in enumerate(self.member_scores(features, backend, pool)):
            members[at] = scores
        forecasts: Doubles = np.einsum("fm,mor->for", self._shares, members) + self.intercept[:, None]
        return forecasts

    @cached_property
    def _shares(self) -> Doubles:
        """[forecasters, members]"""
        return np.vstack([self.weights, self.weights.sum() * np.eye(len(self.members))])

    @staticmethod
    def _own_scores(member: Member, features: Floats, backend: Backend, pool: Pool) -> Doubles:
        scores = member.scorer.scores(features, backend, pool)
        return scores if member.softness is None else soft_logits(scores, member.softness)

    @cached_property
    def _factors(self) -> list[float]:
        """Of each member's own scores. The first's also count in those that correct it."""
        factors: list[float] = self.weights.tolist()
        factors[0] += sum(own for member, own in zip(self.members, factors, strict=True) if member.corrects)
        return factors

    def pulls(self, row: Floats, output: int) -> tuple[Ints, Doubles]:
        numbers, pulls = [], []
        for member, weight in zip(self.members, self.weights, strict=True):
            own, sizes = member.scorer.pulls(row, output % member.scorer.outputs)
            slope = 1 if member.softness is None else 2 / np.hypot(1, member.softness)  # at even odds
            numbers.append(own)
            pulls.append(weight * slope * sizes)
        return np.concatenate(numbers), np.concatenate(pulls)

    def check(self, features: int, is_sparse: bool) -> None:
        finite("blend", self.weights, len(self.members))
        finite("blend", self.intercept, None)
        require(self.members and self.outputs and any(self._factors) and not is_sparse, "blend")
        for member in self.members:
            member.scorer.check(features, is_sparse)
            require(member.scorer.outputs in (1, self.outputs) and not member.scorer.needs_function, "blend")
            require(member.softness is None or 0 < member.softness < np.inf, "blend")
