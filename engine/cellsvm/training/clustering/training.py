"""Trains a clustering on a bounded sample. The other rows are assigned as new rows are.

The automatic width is the widest whose contours part all the groups that real valleys separate.
"""

import math
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cellsvm.core.arrays import Doubles, Floats, Ints
from cellsvm.core.hashing import uniform_draws
from cellsvm.core.kernel import Kernel
from cellsvm.core.pool import Pool
from cellsvm.core.rows import Distinct, merge_copies
from cellsvm.errors import DataError
from cellsvm.features.scaling import Scalings
from cellsvm.features.survey import Survey
from cellsvm.model import BACKGROUND_ROWS, Model
from cellsvm.outputs.unsupervised import ClusterOutputs
from cellsvm.report.pictures import cluster_pictures
from cellsvm.report.writing import TableFacts, write_report
from cellsvm.scorers.clusters import Clusters
from cellsvm.solvers.cpu.backend import CpuBackend
from cellsvm.training.budget import Workload, set_budget
from cellsvm.training.clustering.contours import Contour, Tracer, find_links
from cellsvm.training.clustering.valleys import Valleys
from cellsvm_schema.config import Config
from cellsvm_schema.report import Choice

WIDTHS = 2.0 ** (-np.arange(24) / 2)  # in units of the rows' distance from their mean
MOST_ROWS = 3000
PASSES = 30  # the whole search costs about as much as this many kernel matrices


@dataclass(frozen=True)
class Partition:
    contour: Contour
    cluster: Ints  # of each row, from 0
    was_cut_short: bool = False

    @property
    def count(self) -> int:
        return int(self.cluster.max()) + 1


def find_clusters(points: Floats, weight: Doubles, config: Config, pool: Pool, deadline: float) -> Partition:
    links = find_links(points, pool)
    valleys = Valleys(points, weight, links, pool)
    tracer = Tracer(points, weight, links, config, CpuBackend(pool), deadline)
    kernels, is_fixed = _kernels(points, weight, config), isinstance(config.gamma, float)
    groups = valleys.join(np.arange(len(points)), np.ones(len(points), bool), needs_evidence=True).max() + 1
    best: Partition | None = None
    for tried, kernel in enumerate(kernels):
        if best and time.time() > deadline:
            return Partition(best.contour, best.cluster, was_cut_short=True)
        pool.control.on_progress(0.2 + 0.7 * tried / len(kernels), "tracing contours")
        contour = tracer.trace(kernel)
        found = Partition(contour, valleys.join(contour.piece, contour.inside, needs_evidence=not is_fixed))
        best = found if best is None or found.count > best.count else best
        if best.count >= groups or contour.piece.max() + 1 == len(points):
            break
    assert best
    return best


def _kernels(points: Floats, weight: Doubles, config: Config) -> list[Kernel]:
    """The widest first."""
    assert not callable(config.kernel) and config.kernel != "additive"
    name = "gaussian" if config.kernel == "auto" else config.kernel
    if config.gamma != "auto":
        return [Kernel(name, float(gamma)) for gamma in np.unique(config.gamma)]
    centred = points - np.average(points, axis=0, weights=weight)
    spread = math.sqrt(np.average(np.square(centred).sum(axis=1), weights=weight)) or 1.0
    return [Kernel(name).over(spread * width) for width in WIDTHS.tolist()]


def check_clustering(survey: Survey) -> None:
    config = survey.config
    if callable(config.kernel):
        raise DataError("clustering needs a kernel that falls with distance, not a callable. Name one.")
    if isinstance(config.C, list):
        raise DataError(f"clustering has nothing to choose C by, but C={config.C}. Give one number, or none.")
    if config.C != "auto" and config.false_alarm_rate != Config().false_alarm_rate:
        raise DataError("C and false_alarm_rate both set how many rows lie outside the contours. Remove one.")


def train_clustering(survey: Survey, pool: Pool, started: float) -> Model:
    check_clustering(survey)
    config, rows = survey.config, merge_copies(replace(survey.sample, group=survey.sample.identity))
    scaling = "standard" if config.scaling == "auto" else config.scaling
    space = Scalings(rows.features, rows.weight, survey.encoder.is_indicator).space(scaling)
    deadline = started + (config.time_limit or math.inf)
    most = _affordable_rows(config, rows, deadline)
    sample = _sample(rows, most, config.random_state)
    points, weight = space.place(sample.features), sample.weight * (survey.rows / len(survey.sample))
    pool.control.on_progress(0.05, "linking neighbours")
    found = find_clusters(points, weight, config, pool, deadline)

    rank = np.argsort(np.argsort(-np.bincount(found.cluster, weight), kind="stable"))[found.cluster]
    order = np.argsort(rank, kind="stable")
    starts = np.searchsorted(rank[order], range(found.count + 1))
    clusters, contour = Clusters(space, points[order], sample.number[order], starts), found.contour
    summary = {
        "loss": "one_class",
        "kernel": contour.kernel.name,
        "gamma": contour.kernel.gamma,
        "C": contour.C,
        "support_vectors": np.count_nonzero(contour.solution.coefficients),
    }
    warnings = []
    if not contour.solution.converged:
        warnings.append(f"The solve did not converge: the duality gap is {contour.solution.gap:.3g}.")
    if found.was_cut_short or most < min(len(rows), MOST_ROWS):
        warnings.append("The time limit cut short the rows or the search for a width.")
    pictures = cluster_pictures(points, rank, weight)
    details: dict[str, Any] = {
        "choices": _choices(config, found, sample),
        "pictures": pictures,
        "warnings": warnings,
    }
    facts, background = TableFacts.of(survey, sample), rows.features[:BACKGROUND_ROWS].copy()
    report = write_report(facts, survey.encoder, clusters, CpuBackend(pool), pool, summary, **details)
    return Model(facts.scenario, survey.encoder, clusters, ClusterOutputs(), report, background)


def _affordable_rows(config: Config, rows: Distinct, deadline: float) -> int:
    count, features = min(len(rows), MOST_ROWS), rows.features.shape[1]
    budget = set_budget(
        config, Workload(count, features, 0), count, 1, deadline if config.time_limit else None
    )
    return budget.affordable_rows(count, (deadline - time.time()) / PASSES)


def _sample(rows: Distinct, most: int, seed: int) -> Distinct:
    """Priority sampling: heavy rows are kept, and the others stand in for those that are not."""
    if len(rows) <= most:
        return rows
    priority = rows.weight / (1 - uniform_draws(rows.identity, seed, "clustering"))
    threshold = np.partition(priority, -most - 1)[-most - 1]
    kept = rows[priority > threshold]
    return replace(kept, weight=np.maximum(kept.weight, threshold))


def _choices(config: Config, found: Partition, sample: Distinct) -> list[Choice]:
    shares = np.sort(np.bincount(found.cluster, sample.weight))[::-1] / sample.weight.sum()
    outside = np.average(~found.contour.inside, weights=sample.weight)
    reason = (
        f"Found among {len(sample):,} distinct rows, of which {outside:.1%} lie outside the contours. "
        f"The largest holds {shares[0]:.1%} and the smallest {shares[-1]:.1%}."
    )
    choices = [Choice(name="clusters", value=found.count, reason=reason)]
    if not isinstance(config.gamma, float):
        reason = "The widest kernel tried whose contours part the most groups that real valleys separate."
        choices.append(Choice(name="gamma", value=found.contour.kernel.gamma, reason=reason))
    return choices
