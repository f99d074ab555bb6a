"""The API's records as text for people."""

from collections.abc import Iterable, Mapping, Sequence

from cellsvm_cli.terminal import cell, facts, sections, table
from cellsvm_schema.analysis import Evaluation, Explanation
from cellsvm_schema.reading import ColumnInfo, InputColumn, Reading
from cellsvm_schema.report import Summary
from cellsvm_schema.resources import Job, ModelInfo

MOST_CLASSES_TABULATED = 20
MOST_CONTRIBUTIONS = 10


def ref_of(model: ModelInfo) -> str:
    return f"{model.name}@{model.version}" if model.name else model.id


def summary_text(summary: Summary, first: Mapping[str, object]) -> str:
    shown = dict(first) | {
        name.replace("_", " "): value for name, value in summary if name not in ("validation", "alarms")
    }
    if found := summary.validation:
        interval = f"95% interval {cell(found.low)} to {cell(found.high)}"
        shown[f"held-out {found.metric.replace('_', ' ')}"] = f"{cell(found.estimate)} ({interval})"
    if alarms := summary.alarms:
        shown |= {"false alarms": alarms.false_alarm_rate, "detections": alarms.detection_rate}
    return facts(shown)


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
    return facts({**dict(job), "progress": f"{job.progress:.0%}"})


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


def explanation_text(found: Explanation) -> str:
    return sections(
        *(
            f"Row {number}: {cell(row.prediction)}, score {cell(row.score)}, base {cell(row.base)}\n"
            + table(
                (name, f"{part:+.4g}") for name, part in list(row.contributions.items())[:MOST_CONTRIBUTIONS]
            )
            for number, row in enumerate(found.explanations, 1)
        )
    )
