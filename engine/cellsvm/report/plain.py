"""The report of a model that has no cells and no search."""

from collections.abc import Callable
from typing import Any

from cellsvm.core.arrays import Doubles, Floats
from cellsvm.core.rows import Distinct
from cellsvm.features.survey import Survey
from cellsvm.report.importances import importances
from cellsvm.training.notes import PROBE_ROWS
from cellsvm_schema.report import Report, Summary


def plain_report(
    survey: Survey, rows: Distinct, score: Callable[[Floats], Doubles], vectors_met: int, **summary: Any
) -> Report:
    """`score` and `vectors_met` are those of `importances`."""
    encoder = survey.encoder
    assert survey.config.scenario != "auto"
    return Report(
        summary=Summary(
            scenario=survey.config.scenario,
            rows=survey.rows,
            features=len(encoder.sources),
            classes=encoder.classes,
            **summary,
        ),
        importances=importances(encoder, rows.features[:PROBE_ROWS], score, vectors_met),
        columns=encoder.inputs,
        reading=survey.encoder.reading,
        rows_without_target=survey.rows_without_target,
        rows_without_weight=survey.rows_without_weight,
    )
