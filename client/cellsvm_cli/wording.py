"""The API's records as text for people."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from cellsvm_cli.terminal import cell, facts, sections, table
from cellsvm_schema.analysis import Evaluation, Explanation
from cellsvm_schema.lifecycle import Comparison, Drift, Origin
from cellsvm_schema.reading import ColumnInfo, InputColumn, Reading
from cellsvm_schema.report import Report, Summary, UnlikeValidation, Validation
from cellsvm_schema.resources import Job, ModelInfo

MOST_CLASSES_TABULATED = 20
MOST_CONTRIBUTIONS = MOST_LEFT_OUT = 10
MOST_MAIN_COLUMNS = 5


def ref_of(model: ModelInfo) -> str:
    return f"{model.name}@{model.version}" if model.name else model.id


def metric_name(validation: Validation, origin: Origin | None) -> str:
    """Held-out rows count as they did in training, so weights make it another measure."""
    name, classes = validation.metric.replace("_", " "), origin and origin.config.get("class_weight")
    if origin and (classes or origin.roles.weight):
        return f"{'balanced' if classes == 'balanced' else 'weighted'} {name}"
    return name


def summary_text(summary: Summary, origin: Origin | None, first: Mapping[str, object]) -> str:
    shown = dict(first) | {
        name.replace("_", " "): value
        for name, value in summary
        if not name.startswith(("validation", "alarms"))
    }
    for found, title in (
        (summary.validation, "held-out {}"),
        (summary.validation_later, "{} on later rows"),
        (summary.validation_unseen, "{} on unseen ids"),
    ):
        if found:
            interval = f"95% interval {cell(found.low)} to {cell(found.high)}"
            column = f", by {found.column}" if isinstance(found, UnlikeValidation) else ""
            shown[title.format(metric_name(found, origin))] = f"{cell(found.estimate)} ({interval}){column}"
    if alarms := summary.alarms:
        shown |= {"false alarms": alarms.false_alarm_rate, "detections": alarms.detection_rate}
    return facts(shown)


def findings_text(report: Report) -> str:
    """What the error is to be held against, what the model rests on, and what it never saw."""
    found: dict[str, object] = {}
    if baselines := report.baselines:
        found = {"baseline, constant": baselines.constant, "baseline, linear": baselines.linear}
    main = [f"{name} {share:.0%}" for name, share in report.importances.items()][:MOST_MAIN_COLUMNS]
    unused = [(f"left out: {each.name}", each.treatment) for each in report.columns if not each.used]
    skipped = {"a target": report.rows_without_target, "weight": report.rows_without_weight}
    found |= {"main columns": main or None, **dict(unused[:MOST_LEFT_OUT])}
    found |= {"more columns left out": len(unused[MOST_LEFT_OUT:]) or None}
    return facts(found | {f"rows left out, without {lack}": rows or None for lack, rows in skipped.items()})


def origin_text(origin: Origin | None) -> str:
    if origin is None:
        return ""
    given = {"roles": origin.roles.model_dump(exclude_defaults=True), "config": origin.config}
    made = facts(
        {"job": origin.job, "release": origin.release}
        | {name: json.dumps(value, ensure_ascii=False) for name, value in given.items()}
    )
    data = ((each.id, each.name, each.rows, each.sha256) for each in origin.datasets)
    return sections(made, table(data, "DATA SET", "NAME", "ROWS", "SHA256"))


def inputs_text(inputs: Iterable[InputColumn]) -> str:
    return table(
        ((column.name, column.kind, column.treatment) for column in inputs), "INPUT", "KIND", "TREATMENT"
    )


def warnings_text(warnings: Sequence[str]) -> str:
    return "\n".join(f"Warning: {cell(warning)}" for warning in warnings)


def table_text(first: Mapping[str, object], reading: Reading, columns: Iterable[ColumnInfo]) -> str:
    how = {"format": reading.format, "encoding": reading.encoding, "header": reading.header}
    if reading.delimiter:
        how |= {"delimiter": repr(reading.delimiter), "decimal": repr(reading.decimal)}
    listed = table(
        ((column.name, column.kind, column.missing) for column in columns), "COLUMN", "KIND", "GAPS"
    )
    return sections(facts({**first, **how}), listed)


def job_text(job: Job) -> str:
    shown = job.model_dump(exclude_defaults=True, exclude={"warnings"}) | {"progress": f"{job.progress:.0%}"}
    return sections(facts(shown), warnings_text(job.warnings))


def evaluation_text(found: Evaluation) -> str:
    counts = {"rows": found.rows, "rows_without_target": found.rows_without_target or None}
    parts = [facts({**counts, **found.metrics, "cluster_sizes": found.cluster_sizes})]
    if found.confusion_matrix and found.classes and len(found.classes) <= MOST_CLASSES_TABULATED:
        rows = ([label, *row] for label, row in zip(found.classes, found.confusion_matrix, strict=False))
        parts.append(table(rows, "true \\ predicted", *found.classes))
    if found.level_metrics and found.levels:
        parts.append(
            table(([name, *row] for name, row in found.level_metrics.items()), "level", *found.levels)
        )
    return sections(*parts, warnings_text(found.warnings))


def comparison_text(found: Comparison) -> str:
    gap = found.difference
    interval = f"95% interval {gap.low:+.4g} to {gap.high:+.4g}"
    verdict = {
        "verdict": found.verdict,
        f"difference in {found.metric}": f"{gap.estimate:+.4g} ({interval})",
        "rows": found.rows,
    }
    both = ((name, value, found.other_metrics.get(name)) for name, value in found.metrics.items())
    return sections(facts(verdict), table(both, "METRIC", "MODEL", "OTHER"), warnings_text(found.warnings))


def drift_text(found: Drift) -> str:
    rows: list[tuple[object, ...]] = [
        (own.column, "drifted" * own.drifted, own.distance, f"{own.gaps:.1%}", f"{own.training_gaps:.1%}")
        for own in found.columns
    ]
    if answers := found.predictions:
        rows.append(("(predictions)", "drifted" * answers.drifted, answers.distance, None, None))
    return sections(
        facts({"rows": found.rows}), table(rows, "COLUMN", "", "DISTANCE", "GAPS", "IN TRAINING") * bool(rows)
    )


def _pulls(words: dict[str, float]) -> str:
    return ", ".join(f"{word!r} {pull:+.2g}" for word, pull in words.items())


def explanation_text(found: Explanation) -> str:
    return sections(
        *(
            f"Row {number}: {cell(row.prediction)}, score {cell(row.score)}, base {cell(row.base)}\n"
            + table(
                (name, f"{part:+.4g}") for name, part in list(row.contributions.items())[:MOST_CONTRIBUTIONS]
            )
            + "".join(f"\n{cell(name)}: {_pulls(own)}" for name, own in row.words.items() if own)
            for number, row in enumerate(found.explanations, 1)
        )
    )


TEXT_OF_ANALYSIS: dict[str, Callable[[Any], str]] = {
    "evaluate": evaluation_text,
    "compare": comparison_text,
    "drift": drift_text,
    "explain": explanation_text,
}
