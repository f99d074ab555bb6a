"""Fits the additive member, under the logistic loss for each class or else the squared loss.

Newton steps take turns with new variances for the terms, so there is no grid, and a useless column fades.
The folds are fitted beside the whole, each with its own variances, and give every row a held-out score.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from numba import njit
from scipy.special import expit

from cellsvm.core.arrays import Doubles, Floats, Hashes, Ints
from cellsvm.core.hashing import uniform_draws
from cellsvm.core.pool import Pool
from cellsvm.core.rows import Distinct, Rows
from cellsvm.problems.problem import Problem
from cellsvm.scorers.additive import Additive, Terms, pair_keys
from cellsvm.solvers.backend import Backend
from cellsvm.solvers.cpu.backfitting import LANES, PARTS, backfit
from cellsvm.training.recurrence import evidence_weights

FOLDS = LANES - 1  # the last lane has all the rows
PIECES = 16
TAILS = np.array([0.01, 0.03, 0.97, 0.99])  # further knots, since much happens in the tails
LINE_TAIL = 0.005  # beyond which a straight line levels off
KNOT_ROWS = 8192
ROUNDS, SWEEPS = 4, 2  # rounds before the pairs are chosen, and as many after
FIRST_VARIANCE = 10.0  # shared among the terms, for a target of variance 1 or a logit
VARIANCES = 1e-7, 100.0
LONGEST_STEP = 8.0  # of a logit; an undamped Newton step can diverge
PAIRED_AXES, MOST_PAIRS = 16, 40
PAIR_EVIDENCE = 3.0  # standard errors
PAIR_SMOOTHING = 10  # rows of a combination, from which it counts as much as a larger one
SCREENED_ROWS = 1 << 15
TWO_LEVELS, CURVE, CATEGORY, PAIR = range(4)  # terms of a kind learn from each other's variances


@dataclass(frozen=True)
class CrossFitted:
    lanes: Additive  # with LANES outputs for each real one
    seed: int

    @property
    def whole(self) -> Additive:
        return replace(self.lanes, values=self.lanes.values[:, FOLDS::LANES].copy())

    def scores(self, rows: Rows, backend: Backend, pool: Pool) -> tuple[Doubles, Doubles]:
        """[outputs, rows] from the fit that lacked each row's group, and from that on all the rows."""
        lanes = self.lanes.scores(rows.features, backend, pool).reshape(
            self.lanes.outputs // LANES, LANES, -1
        )
        return lanes[:, _folds(rows.group, self.seed), np.arange(len(rows))], lanes[:, FOLDS]


def _folds(group: Hashes, seed: int) -> Ints:
    return (uniform_draws(group, seed, "additive") * FOLDS).astype(np.int64)


def fit_additive(
    rows: Distinct,
    measures: Ints,
    categories: Ints,
    problem: Problem,
    seed: int,
    pool: Pool,
    must_stop: Callable[[], bool],
) -> CrossFitted:
    """`measures` and `categories` are features."""
    terms, trends = _lay_terms(rows.features, measures, categories)
    fold, targets = _folds(rows.group, seed), problem.targets(rows.target)
    weights = (evidence_weights(rows)[:, None] * (fold[:, None] != np.arange(LANES))).astype(np.float32)
    fits = [_Fit(y, weights, is_logistic=problem.classes > 0) for y in targets]

    def run(terms: Terms) -> Floats:
        places = np.hstack(
            pool.slices(lambda span: terms.locate(rows.features[span]), len(rows), terms.rows_at_once)
        )
        kinds = np.concatenate(
            [np.where(terms.levels > 2, CURVE, TWO_LEVELS), np.full(len(terms.pairs), PAIR)]
        )
        kinds[len(measures) : len(terms.features)] = CATEGORY
        pool.map(lambda fit: fit.improve(places, terms.starts, kinds, trends, must_stop), fits)
        return places

    places = run(terms)
    if not must_stop():
        gradients = np.array([fit.held_out_gradients(fold) for fit in fits]) * weights[:, FOLDS]
        busiest = np.argsort(-sum(fit.freedom for fit in fits), kind="stable")[:PAIRED_AXES]
        terms = _with_pairs(terms, places, np.sort(busiest), gradients, pool)
        places = run(terms)
    values = np.hstack([fit.finished(terms.starts) for fit in fits])
    for term in range(len(measures), len(places)):
        _pool_rare_levels(values[terms.starts[term] :], np.bincount(places[term].astype(int), rows.copies))
    return CrossFitted(Additive(terms, values), seed)


def _pool_rare_levels(values: Floats, sizes: Ints) -> None:
    """Level 0 was fitted to rows with no fellow, but will also serve new rows with one fellow in training.

    Rows of levels that hold two stand for those, so they share its value and are validated on it.
    """
    twins = np.flatnonzero(sizes[1:] == 2) + 1
    if 0 < len(twins) <= sizes[0]:  # with few single rows, as in a panel, such new rows are few too
        values[0] = (sizes[0] * values[0] + 2 * values[twins].sum(axis=0)) / (sizes[0] + 2 * len(twins))
        is_held_out = np.arange(values.shape[1]) % LANES != FOLDS
        values[np.ix_(twins, is_held_out)] = values[0, is_held_out]


class _Fit:
    """One output in every lane. A number is fitted in units of its deviation."""

    def __init__(self, y: Doubles, weights: Floats, is_logistic: bool) -> None:
        self.weights, self.is_logistic, self.rows = (
            weights,
            is_logistic,
            weights.sum(axis=0, dtype=np.float64),
        )
        if is_logistic:
            y, self.unit = np.maximum(y, 0), 1.0
            self.constant = np.log((y @ weights + 0.5) / ((1 - y) @ weights + 0.5))
        else:
            self.unit = float(y.std()) or 1.0
            self.constant = np.full(LANES, y.mean())
            y = (y - y.mean()) / self.unit
        self.y = np.repeat(y.astype(np.float32)[:, None], LANES, axis=1)
        self.scores = np.tile((self.constant * is_logistic).astype(np.float32), (len(y), 1))
        self.noise = np.full(LANES, 0.5, np.float32)
        self.values, self.variances = np.zeros((0, LANES), np.float32), np.zeros((0, LANES, PARTS))

    def improve(
        self, places: Floats, starts: Ints, kinds: Ints, trends: Doubles, must_stop: Callable[[], bool]
    ) -> None:
        """Terms that are new since the last call come last."""
        self.values = np.pad(self.values, ((0, starts[-1] - len(self.values)), (0, 0)))
        new = np.full((len(kinds) - len(self.variances), LANES, PARTS), FIRST_VARIANCE / len(kinds))
        new[kinds[len(self.variances) :] == CURVE] /= PARTS
        self.variances = np.concatenate([self.variances, new])
        is_curve, per_step = kinds == CURVE, np.ones((len(kinds), 1, PARTS))
        per_step[is_curve, 0, 2] = 6 / (
            np.diff(starts)[is_curve] - 2
        )  # so that the steps' sum has variance 1
        for _ in range(ROUNDS):
            weights, residuals = self._newton_step()
            self.scores += residuals
            variances = self.variances * per_step
            evidence = backfit(
                places, starts, is_curve, trends, variances, weights, residuals, self.values, SWEEPS
            )
            self.scores -= residuals
            sizes, freedom = evidence[:, :, 0] / per_step, np.maximum(evidence[:, :, 1], 0)
            self.variances = _favoured_variances(sizes, freedom, kinds)
            self.freedom = freedom[:, FOLDS].sum(axis=1)
            if not self.is_logistic:
                left = np.maximum(self.rows - freedom.sum(axis=(0, 2)) - 1, 0.1 * self.rows + 1)
                squares = np.einsum("ij,ij,ij->j", self.weights, residuals, residuals)
                self.noise = np.maximum(squares / left, 1e-6).astype(np.float32)
            if must_stop():
                break

    def _newton_step(self) -> tuple[Floats, Floats]:
        """The weights and the residuals of the least-squares problem that it is."""
        if not self.is_logistic:
            return self.weights / self.noise, self.y - self.scores
        chances = 1 / (1 + np.exp(-self.scores.clip(-12, 12)))
        gradients = self.y - chances
        curvatures = np.maximum(chances * (1 - chances), np.abs(gradients) / np.float32(LONGEST_STEP))
        return self.weights * curvatures, gradients / curvatures

    def held_out_gradients(self, fold: Ints) -> Doubles:
        scores = self.scores[np.arange(len(fold)), fold]
        gradients: Doubles = self.y[:, 0] - (expit(scores) if self.is_logistic else scores).astype(np.float64)
        gradients -= gradients.mean()
        return gradients

    def finished(self, starts: Ints) -> Floats:
        """The values in the target's units, with the constant in the first term."""
        values = self.values * np.float32(self.unit)
        values[: starts[1]] += self.constant
        return values


def _favoured_variances(sizes: Doubles, freedom: Doubles, kinds: Ints) -> Doubles:
    """Each term's own, shrunk towards its kind's as if the kind's average term were a part of it."""
    is_member = (kinds[:, None] == np.unique(kinds)).astype(np.float64)
    averaging = (is_member / is_member.sum(axis=0)).T
    sizes, freedom = (
        own + np.tensordot(is_member, np.tensordot(averaging, own, 1), 1) for own in (sizes, freedom)
    )
    variances: Doubles = (sizes / np.maximum(freedom, 1e-12)).clip(*VARIANCES)
    return variances


def _lay_terms(features: Floats, measures: Ints, categories: Ints) -> tuple[Terms, Doubles]:
    """With no pairs yet. Also each curve's two trends at its knots: its value and its rank, standardised."""
    ordered = np.sort(np.ascontiguousarray(features[:KNOT_ROWS].T[measures]))
    ordered[:, 0], ordered[:, -1] = features.min(axis=0)[measures], features.max(axis=0)[measures]
    knots, counts, trends = _knots(ordered, np.sort(np.concatenate([np.linspace(0, 1, PIECES + 1), TAILS])))
    levels = np.concatenate([counts, features[:, categories].max(axis=0, initial=-1).astype(np.int64) + 2])
    knot_starts = np.cumsum(np.concatenate([[0], counts, np.zeros_like(categories)]))
    none = np.zeros(0, np.int64)
    axes = np.concatenate([measures, categories])
    return Terms(axes, levels, knots, knot_starts, none.reshape(0, 2), none, np.zeros(1, np.int64)), trends


@njit(cache=True, nogil=True)
def _knots(ordered: Floats, shares: Doubles) -> tuple[Floats, Ints, Doubles]:
    """A measure's knots are all its values if they are few, and else its quantiles at these shares."""
    knots, counts = np.empty(len(ordered) * len(shares), np.float32), np.zeros(len(ordered), np.int64)
    trends, start, last = np.zeros((len(knots) + len(ordered), 2)), 0, ordered.shape[1] - 1
    for axis in range(len(ordered)):
        values, own, count, distinct = ordered[axis], knots[start:], 0, 1
        for row in range(last):
            distinct += values[row] != values[row + 1]
        for k in range(last + 1 if distinct <= PIECES else len(shares)):
            value = values[k if distinct <= PIECES else int(shares[k] * last)]
            if not count or value > own[count - 1]:
                own[count], count = value, count + 1
        if count == 1:  # these rows happen to be alike in it
            own[1], count = own[0] + max(abs(own[0]), np.float32(1)), 2
        low, high = values[int(LINE_TAIL * last)], values[last - int(LINE_TAIL * last)]
        trend, knot = trends[start + axis :], 0
        for k in range(count):
            trend[k, 0], trend[k, 1] = min(max(own[k], low), high) - np.float64(low) if low < high else k, k
        sums = np.zeros((2, 2))
        for value in values:
            while value > own[knot]:
                knot += 1
            for j in range(2):
                sums[j, 0], sums[j, 1] = sums[j, 0] + trend[knot, j], sums[j, 1] + trend[knot, j] ** 2
        for j in range(2):
            mean = sums[j, 0] / len(values)
            deviation = max(np.sqrt(max(sums[j, 1] / len(values) - mean**2, 0.0)), trend[count - 1, j] / 20)
            for k in range(count):
                trend[k, j] = (trend[k, j] - mean) / deviation
        counts[axis], start = count, start + count
    return knots[:start].copy(), counts, trends


def _with_pairs(terms: Terms, places: Floats, axes: Ints, gradients: Doubles, pool: Pool) -> Terms:
    """The pairs of these axes within whose combinations the held-out errors agree more than by chance."""
    pairs = np.array(list(combinations(axes, 2)), np.int64).reshape(-1, 2)
    some, errors = places[:, :SCREENED_ROWS].copy(), gradients[:, :SCREENED_ROWS].copy()
    agreements = np.array(
        pool.map(lambda pair: _agreement(pair_keys(some, pair, terms.coarseness), errors), pairs)
    )
    best = np.argsort(-agreements, kind="stable")[:MOST_PAIRS]
    pairs, keys = pairs[best[agreements[best] > PAIR_EVIDENCE]], [terms.keys]
    for pair in pairs:
        distinct, counts = np.unique(pair_keys(places, pair, terms.coarseness), return_counts=True)
        keys.append(distinct[counts > 1])
    return replace(terms, pairs=pairs, keys=np.concatenate(keys), key_starts=np.cumsum(list(map(len, keys))))


@njit(cache=True, nogil=True)
def _agreement(keys: Ints, errors: Doubles) -> float:
    """The sum of products of two errors that share a key, in standard errors."""
    size = 1 << int(np.log2(len(keys)) + 2)
    slots, owner, firsts, count = np.full(size, -1, np.int32), np.empty_like(keys), np.empty_like(keys), 0
    for row, key in enumerate(keys):  # numbers the keys, by open addressing
        slot = (key * 0x1E3779B97F4A7C15 >> 38) & (size - 1)
        while slots[slot] >= 0 and firsts[slots[slot]] != key:
            slot = (slot + 1) & (size - 1)
        if slots[slot] < 0:
            slots[slot], firsts[count], count = count, key, count + 1
        owner[row] = slots[slot]
    total = variance = 0.0
    for output in range(len(errors)):
        powers = np.zeros((count, 4))
        for row, error in enumerate(errors[output]):
            own = owner[row]
            powers[own, 0], powers[own, 1] = powers[own, 0] + 1, powers[own, 1] + error
            powers[own, 2], powers[own, 3] = powers[own, 2] + error**2, powers[own, 3] + error**4
        for k in range(count):
            weight = 1 / (powers[k, 0] + PAIR_SMOOTHING)
            total += weight * (powers[k, 1] ** 2 - powers[k, 2])
            variance += 2 * weight**2 * (powers[k, 2] ** 2 - powers[k, 3])
    return total / np.sqrt(variance) if variance > 0 else 0.0
