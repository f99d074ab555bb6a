"""Trains a feature-line model. Each row is validated by the others, scaled as if it had never been seen."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from cellsvm.core.arrays import Doubles, Floats, Hashes, Ints
from cellsvm.core.pool import Pool
from cellsvm.core.rows import Rows, merge_copies
from cellsvm.errors import LimitError
from cellsvm.features.census import take_census
from cellsvm.features.scaling import Scalings, Space
from cellsvm.features.survey import Survey, take_survey
from cellsvm.model import BACKGROUND_ROWS, Model
from cellsvm.outputs.classes import ClassOutputs, Labelled, calibrate
from cellsvm.problems.metrics import headline_losses
from cellsvm.problems.problem import Problem
from cellsvm.report.baselines import baselines
from cellsvm.report.pictures import class_pictures
from cellsvm.report.validation import estimate, lone_class_warning, other_metrics
from cellsvm.report.writing import TableFacts, write_report
from cellsvm.scorers.feature_lines import MOST_ROWS, FeatureLines, Geometry, Split
from cellsvm.solvers.cpu.backend import CpuBackend
from cellsvm.solvers.folds import lone_classes
from cellsvm_schema.config import Config
from cellsvm_schema.report import Choice
from cellsvm_schema.roles import Roles


def check_lines(survey: Survey) -> None:
    if survey.rows > MOST_ROWS:
        raise LimitError(
            f"feature_line allows {MOST_ROWS:,} rows, because its work grows with their cube, but there are "
            f"{survey.rows:,}. Train on a sample, or use scenario 'classification'."
        )


class Fit:
    """Rows of a survey, laid out class by class."""

    def __init__(self, survey: Survey, rows: Rows) -> None:
        assert survey.encoder.classes
        self._config, self._order = survey.config, np.argsort(rows.target, kind="stable")
        self._rows = rows = rows[self._order]
        self.problem = Problem("squared", len(survey.encoder.classes))  # only its layout of scores matters
        space = self._space(rows.features, rows.weight)
        starts = np.searchsorted(rows.target, np.arange(self.problem.classes + 1))
        self.lines = FeatureLines(space, space.place(rows.features), rows.number, starts, survey.config.rule)

    def held_out_scores(
        self, groups: Hashes | Ints, pool: Pool, on_progress: Callable[[float], None] = lambda share: None
    ) -> Doubles:
        """[outputs, rows]: each row's scores from the rows of all other groups."""
        geometry, rows = Geometry(self.lines), self._rows
        names, group = np.unique(groups[self._order], return_inverse=True)
        scores = np.zeros((self.problem.outputs, len(rows)))
        space = self.lines.space
        slopes = np.where(space.slopes[0] > 0, space.slopes[0].astype(np.float64), np.inf)

        def leave_out(number: int) -> None:
            present = group != number
            own_slopes = self._space(rows.features[present], rows.weight[present]).slopes[0]
            split = Split(geometry, (own_slopes / slopes) ** 2, present)
            for row in np.flatnonzero(~present):
                pool.control.check()
                scores[:, self._order[row], None] = split.scores(self.lines.vectors[row, None])
            if number % 64 == 0:
                on_progress(number / len(names))

        pool.map(leave_out, range(len(names)) if len(names) > 1 else ())
        return scores

    def _space(self, features: Floats, weight: Doubles) -> Space:
        """Indicators are scaled like any other feature, as in the published method."""
        scaling = "standard" if self._config.scaling == "auto" else self._config.scaling
        return Scalings(features, weight, np.zeros(features.shape[1], bool)).space(scaling)


def leave_one_out(table: pa.Table, roles: Roles, config: Config) -> Ints:
    """Each usable row's class position, as predicted by the other rows, or the other groups if given."""
    config = config.for_scenario("feature_line")
    census = take_census(lambda: [table], roles, config, lambda _: MOST_ROWS)
    survey = take_survey(lambda: [table], roles, config, census)
    check_lines(survey)
    rows = survey.sample
    fit = Fit(survey, rows)
    scores = fit.held_out_scores(rows.number if roles.group is None else rows.group, Pool(config.n_jobs))
    positions: Ints = fit.problem.class_scores(scores).argmax(axis=0)
    return positions


METHOD = "Leave-one-out, scaled on each split, with copies of a row and its group left out together."


def train_lines(survey: Survey, pool: Pool) -> Model:
    check_lines(survey)
    rows, encoder = merge_copies(survey.sample), survey.encoder
    assert encoder.classes
    fit = Fit(survey, rows)
    scores = fit.held_out_scores(
        rows.group, pool, lambda share: pool.control.on_progress(0.05 + 0.85 * share, "leaving rows out")
    )
    lone = lone_classes(rows.target, rows.group)
    is_validated = ~np.isin(rows.target, lone)
    held, scores = rows[is_validated], scores[:, is_validated]
    truth, class_scores = held.target.astype(np.int64), fit.problem.class_scores(scores)
    outputs = ClassOutputs(
        fit.problem,
        Labelled(scores.astype(np.float32), truth, held.weight, held.copies),
        calibrate(class_scores, truth, held.weight, may_shift=False),
    )
    losses = headline_losses(fit.problem, class_scores.argmax(axis=0), held.target)
    validation = estimate(fit.problem, losses, held.weight / held.copies, 0, METHOD) if len(held) else None
    validation = validation and validation.model_copy(update={"others": other_metrics(outputs)})
    facts = TableFacts.of(survey, rows)
    report = write_report(
        facts,
        encoder,
        replace(fit.lines),  # a copy, so that the model starts with no tables
        CpuBackend(pool),
        pool,
        {"support_vectors": len(rows), "validation": validation},
        choices=[Choice(name="rule", value=survey.config.rule, reason="As configured; nothing is tuned.")],
        baselines=baselines(fit.problem, held, encoder),
        pictures=class_pictures(outputs, encoder.classes, class_scores.argmax(axis=0)),
        warnings=[lone_class_warning(encoder.classes, lone)] if lone else [],
    )
    return Model(facts.scenario, encoder, fit.lines, outputs, report, facts.probes[:BACKGROUND_ROWS])
