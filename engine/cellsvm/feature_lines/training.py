"""Trains a feature-line model: keeps the rows, and calibrates on their leave-one-out scores."""

from dataclasses import replace

import numpy as np

from cellsvm.cpu.backend import CpuBackend
from cellsvm.feature_lines.evaluation import Fit, check_lines
from cellsvm.features.scaling import Scalings
from cellsvm.features.survey import Survey
from cellsvm.folds import lone_classes
from cellsvm.model import BACKGROUND_ROWS, Model
from cellsvm.outputs.classes import ClassOutputs, Labelled, calibrate
from cellsvm.pool import Pool
from cellsvm.report.baselines import baselines
from cellsvm.report.class_pictures import class_pictures
from cellsvm.report.plain import plain_report
from cellsvm.report.validation import estimate, headline_losses, lone_class_warning
from cellsvm.rows import merge_copies
from cellsvm_schema.report import Choice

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
    scored, backend = replace(fit.lines), CpuBackend(pool)  # a copy, so that the model starts with no tables
    report = plain_report(
        survey,
        rows,
        lambda features: scored.scores(fit.space.place(features), backend, pool),
        fit.lines.vectors_met,
        support_vectors=len(rows),
        validation=estimate(fit.problem, losses, held.weight / held.copies, 0, METHOD) if len(held) else None,
    )
    details = {
        "choices": [Choice(name="rule", value=survey.config.rule, reason="As configured; nothing is tuned.")],
        "baselines": baselines(fit.problem, rows, Scalings(rows.features, rows.weight, encoder.is_indicator)),
        "pictures": class_pictures(outputs, encoder.classes, class_scores.argmax(axis=0)),
        "warnings": [lone_class_warning(encoder.classes, lone)] if lone else [],
    }
    background = rows.features[:BACKGROUND_ROWS].copy()
    return Model(encoder, fit.space, fit.lines, outputs, report.model_copy(update=details), background)
