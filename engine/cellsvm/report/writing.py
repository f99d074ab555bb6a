"""The report that a trained model starts from. A trainer adds what only it knows."""

import math
from dataclasses import dataclass
from typing import Any, Self

from cellsvm.core.arrays import Doubles
from cellsvm.core.pool import Pool
from cellsvm.core.rows import Distinct
from cellsvm.core.sparse_rows import Features
from cellsvm.features.encoder import Encoder
from cellsvm.features.survey import Remarks, Survey
from cellsvm.outputs.kinds import Outputs
from cellsvm.report.effects import effects, importances
from cellsvm.scorers.scorer import Scorer
from cellsvm.solvers.backend import Backend
from cellsvm_schema.config import Scenario
from cellsvm_schema.report import Report, Summary

PROBE_ROWS = 256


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
    outputs: Outputs | None = None,
    deadline: float = math.inf,
    **details: Any,
) -> Report:
    """`summary` and `details` are further fields of `Summary` and `Report`. Effects need `outputs`."""
    features = len(encoder.sources) - bool(encoder.vocabulary)

    def score(rows: Features) -> Doubles:
        pool.control.check()
        return scorer.scores(rows, backend, pool)

    shares = importances(encoder, facts.probes, score, scorer.vectors_met, deadline)
    if outputs and not encoder.vocabulary:
        drawn = effects(encoder, facts.probes, shares, score, outputs)
        details["pictures"] = details["pictures"].model_copy(update={"effects": drawn})
    return Report(
        summary=Summary(
            scenario=facts.scenario, rows=facts.rows, features=features, classes=encoder.classes, **summary
        ),
        importances=shares,
        columns=encoder.inputs,
        reading=encoder.reading,
        rows_without_target=facts.rows_without_target,
        rows_without_weight=facts.rows_without_weight,
        warnings=[*facts.remarks.warnings, *details.pop("warnings", ())],
        words=facts.remarks.words,
        **details,
    )
