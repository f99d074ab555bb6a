"""The report that a trained model starts from. A trainer adds what only it knows."""

from dataclasses import dataclass
from typing import Any, Self

from cellsvm.core.pool import Pool
from cellsvm.core.rows import Distinct
from cellsvm.core.sparse_rows import Features
from cellsvm.features.encoder import Encoder
from cellsvm.features.survey import Remarks, Survey
from cellsvm.report.importances import importances
from cellsvm.scorers.scorer import Scorer
from cellsvm.solvers.backend import Backend
from cellsvm_schema.config import Scenario
from cellsvm_schema.report import Report, Summary

PROBE_ROWS = 128


@dataclass(frozen=True)
class TableFacts:
    scenario: Scenario
    rows: int
    rows_without_target: int
    rows_without_weight: int
    probes: Features  # a few encoded rows, in random order
    remarks: Remarks

    @classmethod
    def of(cls, survey: Survey, sample: Distinct) -> Self:
        assert survey.config.scenario != "auto"
        counts = survey.rows, survey.rows_without_target, survey.rows_without_weight
        return cls(survey.config.scenario, *counts, sample.features[:PROBE_ROWS].copy(), survey.remarks)


def write_report(
    facts: TableFacts,
    encoder: Encoder,
    scorer: Scorer,
    backend: Backend,
    pool: Pool,
    summary: dict[str, Any],
    **details: Any,
) -> Report:
    """`summary` and `details` are further fields of `Summary` and of `Report`."""
    features = len(encoder.sources) - bool(encoder.vocabulary)
    return Report(
        summary=Summary(
            scenario=facts.scenario, rows=facts.rows, features=features, classes=encoder.classes, **summary
        ),
        importances=importances(
            encoder, facts.probes, lambda rows: scorer.scores(rows, backend, pool), scorer.vectors_met
        ),
        columns=encoder.inputs,
        reading=encoder.reading,
        rows_without_target=facts.rows_without_target,
        rows_without_weight=facts.rows_without_weight,
        warnings=[*facts.remarks.warnings, *details.pop("warnings", ())],
        words=facts.remarks.words,
        **details,
    )
