"""A handle on a model, and on the job that trains one."""

import io
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

import orjson

from cellsvm_client.bodies import rows_body, table_body, windows_on
from cellsvm_client.connection import Answer, Connection, RequestBody, route
from cellsvm_client.errors import FORBIDDEN, TOO_LARGE, ApiError, ClientError
from cellsvm_client.jobs import JobHandle, OnProgress, PredictionJob
from cellsvm_client.kinds import (
    Destination,
    File,
    Frame,
    Lists,
    Matrix,
    TableLike,
    format_for,
    is_file,
    is_list,
)
from cellsvm_schema.analysis import MOST_EXPLAINED_ROWS, Evaluation, Explanation
from cellsvm_schema.lifecycle import Comparison, Drift, Promotion
from cellsvm_schema.report import Report
from cellsvm_schema.resources import Dataset, Example, Job, ModelInfo, Output, Predictions, PredictOptions
from cellsvm_schema.serving import MEDIA_TYPES, Alias, AnswerFormat, InputSchema, WarnedRows
from cellsvm_schema.warning import warn_of

if TYPE_CHECKING:
    from numpy.typing import NDArray


class ModelHandle:
    """One model, which never changes. Where a call takes `options`, they may be reading options."""

    def __init__(self, connection: Connection, model_id: str) -> None:
        self._connection = connection
        self.id = model_id

    def __repr__(self) -> str:
        return f"ModelHandle({self.id!r})"

    @cached_property
    def info(self) -> ModelInfo:
        return self._connection.fetch(ModelInfo, "GET", self._route())

    @cached_property
    def schema(self) -> InputSchema:
        """What it takes and gives. Unlike `info`, a prediction key reaches this."""
        return self._connection.fetch(InputSchema, "GET", self._route("schema"))

    def example(self) -> Example:
        """A row that it accepts, and its columns' categories."""
        return self._connection.fetch(Example, "GET", self._route("example"))

    def report(self) -> Report:
        return self._connection.fetch(Report, "GET", self._route("report"))

    def save_report(self, destination: Destination) -> None:
        """The report with its pictures, as one HTML file."""
        self._connection.download(destination, "GET", self._route("report") + ".html")

    @overload
    def predict(self, rows: Matrix) -> "NDArray[Any]": ...
    @overload
    def predict(self, rows: File | Lists, **options: Any) -> list[Any]: ...
    @overload
    def predict(self, rows: Frame, **options: Any) -> Any: ...
    def predict(self, rows: TableLike, **options: Any) -> Any:
        """A label or a number for each row: a series for a frame, an array for a matrix, and else a list."""
        return self._output("predictions", rows, options)

    @overload
    def predict_proba(self, rows: Matrix) -> "NDArray[Any]": ...
    @overload
    def predict_proba(self, rows: File | Lists, **options: Any) -> list[list[float]]: ...
    @overload
    def predict_proba(self, rows: Frame, **options: Any) -> Any: ...
    def predict_proba(self, rows: TableLike, **options: Any) -> Any:
        """A column for each of `schema.classes`."""
        return self._output("probabilities", rows, {"outputs": "probabilities", **options})

    @overload
    def predict_with(
        self, outputs: Sequence[Output], rows: Matrix, *, coverage: float = ...
    ) -> "dict[str, NDArray[Any]]": ...
    @overload
    def predict_with(self, outputs: Sequence[Output], rows: File | Lists, **options: Any) -> Predictions: ...
    @overload
    def predict_with(self, outputs: Sequence[Output], rows: Frame, **options: Any) -> Any: ...
    def predict_with(self, outputs: Sequence[Output], rows: TableLike, **options: Any) -> Any:
        """Predictions and warnings, together with probabilities, scores, intervals or sets."""
        options["outputs"] = outputs
        if is_list(rows) or is_file(rows):
            answer = self._json_answer(rows, options)
            warnings = [WarnedRows.model_construct(**each) for each in answer.pop("warnings", ())]
            return Predictions.model_construct(**answer, warnings=warnings or None)  # too long to validate
        from cellsvm_client.predictions import all_outputs

        return all_outputs(self._table_answer(rows, options), rows)

    def predict_to(
        self, destination: Destination, rows: TableLike, answer: AnswerFormat | None = None, **options: Any
    ) -> None:
        """Streams the predictions to a path or an open file. Also takes `outputs`, `coverage` and `keep`.

        A job gives `reasons`, and scores a table that is too large for one request. It is deleted afterwards.
        """
        answer = answer or format_for(destination)
        path, headers = self._route("predict"), {"Accept": MEDIA_TYPES[answer]}
        if "reasons" in options.get("outputs", ()):
            with table_body(rows) as body:
                return self._predict_by_job(destination, body, answer, options, None)
        with rows_body(rows) as body:
            try:
                self._connection.download(
                    destination, "POST", path, body=body, query=options, headers=headers
                )
            except ApiError as refusal:
                if refusal.status != TOO_LARGE or is_list(rows):
                    raise
                self._predict_by_job(destination, body, answer, options, refusal)

    def predict_job(
        self,
        dataset: Dataset | str,
        outputs: Sequence[Output] = (),
        coverage: float = PredictOptions().coverage,
        *,
        keep: Sequence[str] = (),
        idempotency_key: str | None = None,
    ) -> PredictionJob:
        """Start scoring a stored data set on the workers."""
        dataset_id = dataset if isinstance(dataset, str) else dataset.id
        spec = {"kind": "predict", "dataset": dataset_id, "model": self.id, "coverage": coverage}
        for name, given in {"outputs": outputs, "keep": keep}.items():
            spec[name] = given.split(",") if isinstance(given, str) else given
        job = self._connection.create(Job, route("jobs"), idempotency_key, json=spec)
        return PredictionJob(self._connection, job)

    def evaluate(self, rows: TableLike, target: Any = None, **options: Any) -> Evaluation:
        """Metrics on rows that have the target, or beside its values. Also takes `coverage` and `costs`."""
        return self._ask(Evaluation, "evaluate", rows, target, options)

    def compare(
        self, other: "ModelHandle | str", rows: TableLike, target: Any = None, **options: Any
    ) -> Comparison:
        """Whether this is better than `other`, on rows as for `evaluate`. Takes `metric` and `costs`."""
        options["with"] = other if isinstance(other, str) else other.id
        return self._ask(Comparison, "compare", rows, target, options)

    def promote(self, alias: str, if_better_on: TableLike, target: Any = None, **options: Any) -> Promotion:
        """Move `name@alias` here, only if `compare` finds this model better than the one that it means."""
        return self._ask(Promotion, "promote", if_better_on, target, {"alias": alias, **options})

    def drift(self, rows: TableLike | None = None, **options: Any) -> Drift:
        """How far the rows, or without them the last day's traffic, are from the training rows."""
        if rows is None:
            return self._connection.fetch(Drift, "GET", self._route("drift"))
        return self._ask(Drift, "drift", rows, None, options)

    def retrain(
        self,
        data: TableLike | Dataset,
        *,
        keep_rows: bool = True,
        idempotency_key: str | None = None,
        **read_options: Any,
    ) -> "TrainingJob":
        """Start the name's next version: the same roles and options, on the old rows and these."""
        path, query = self._route("retrain"), {"keep_rows": keep_rows, **read_options}
        if isinstance(data, Dataset):
            job = self._connection.create(Job, path, idempotency_key, json={"dataset": data.id}, query=query)
        else:
            with table_body(data) as body:
                job = self._connection.create(Job, path, idempotency_key, body=body, form=query)
        return TrainingJob(self._connection, job)

    def explain(self, rows: TableLike, **options: Any) -> Explanation:
        """Each column's contribution to each row's score. Also takes the fields of ExplainOptions.

        More rows than one call explains are asked for in several.
        """
        path, step, parts, done = self._route("explain"), MOST_EXPLAINED_ROWS, [], 0
        with windows_on(rows) as window:
            while request := window(done, done + step):
                body, query = request
                try:
                    parts.append(
                        self._connection.fetch(Explanation, "POST", path, body=body, query=options | query)
                    )
                except ApiError as error:
                    if error.status != TOO_LARGE or step == 1:
                        raise
                    step //= 2
                    continue
                if len(parts[-1].explanations) < step:
                    break
                done += step
        whole = [row for part in parts for row in part.explanations]
        return parts[0].model_copy(update={"explanations": whole, "exact": all(part.exact for part in parts)})

    def select(self, *, idempotency_key: str | None = None, **selection: Any) -> "ModelHandle":
        """A new model, the next version of this one's name, that decides by the fields of a Selection."""
        info = self._connection.create(ModelInfo, self._route("select"), idempotency_key, json=selection)
        return handle_on(self._connection, info)

    def set_alias(self, alias: str) -> Alias:
        """Make `name@alias` mean this model."""
        if self.info.name is None:
            raise ClientError(f"{self.id} has no name, so it can have no alias. Train or import it with one.")
        path = route("models", self.info.name, "aliases", alias)
        return self._connection.fetch(Alias, "PUT", path, json={"version": self.info.version})

    def save(self, destination: Destination) -> None:
        """Download the file that `cellsvm.load` opens."""
        self._connection.download(destination, "GET", self._route("file"))

    def delete(self) -> None:
        self._connection.delete(self._route())

    def _route(self, *action: str) -> str:
        return route("models", self.id, *action)

    def _ask(
        self, answer: type[Answer], action: str, rows: TableLike, target: Any, query: dict[str, Any]
    ) -> Answer:
        with rows_body(rows) if target is None else nullcontext(self._labelled(rows, target)) as body:
            return self._connection.fetch(answer, "POST", self._route(action), body=body, query=query)

    def _output(self, output: str, rows: TableLike, options: dict[str, Any]) -> Any:
        if is_list(rows) or is_file(rows):
            return self._json_answer(rows, options)[output]
        from cellsvm_client.predictions import one_output

        return one_output(self._table_answer(rows, options), output, rows)

    def _json_answer(self, rows: TableLike, options: dict[str, Any]) -> Any:
        if is_list(rows):
            with rows_body(rows) as body:
                answer = self._connection.send("POST", self._route("predict"), body=body, query=options)
            return orjson.loads(answer.content)
        self.predict_to(file := io.BytesIO(), rows, "json", **options)
        return orjson.loads(file.getbuffer())

    def _table_answer(self, rows: TableLike, options: dict[str, Any]) -> Any:
        from cellsvm_client.predictions import predict_in_pieces, with_booleans

        table = predict_in_pieces(self._connection, self._route("predict"), rows, options)
        return with_booleans(table, lambda: self.schema.classes)

    def _labelled(self, rows: TableLike, target: Any) -> RequestBody:
        from cellsvm_client.in_memory import InMemoryTable

        in_memory = InMemoryTable.of(rows)
        return in_memory.streamed({self.info.target or "target": in_memory.named(target, "target")[1]})

    def _predict_by_job(
        self,
        destination: Destination,
        body: RequestBody,
        answer: AnswerFormat,
        options: dict[str, Any],
        refusal: ApiError | None,
    ) -> None:
        wanted = {name: value for name in PredictOptions.model_fields if (value := options.pop(name, None))}
        options["all_rows"] = options.get("all_rows") is not False  # or a row of gaps would lose its place
        try:
            dataset = self._connection.create(Dataset, route("datasets"), None, body=body, query=options)
        except ApiError as error:
            if refusal and error.status == FORBIDDEN:  # a prediction key starts no job
                raise refusal from None
            raise
        with ExitStack() as tidying:
            tidying.callback(_quietly, self._connection.delete, route("datasets", dataset.id))
            job = self.predict_job(dataset, **wanted)
            tidying.callback(_quietly, job.delete)
            tidying.callback(_quietly, job.cancel)
            job.save(destination, answer)


class TrainingJob(JobHandle):
    def wait(self, timeout: float | None = None, on_progress: OnProgress | None = None) -> ModelHandle:
        """The trained model. Raises JobFailed, or WaitTimeout after `timeout` seconds (the job goes on)."""
        model_id = self.join(timeout, on_progress).model
        assert model_id
        warn_of(self.info.warnings)
        return ModelHandle(self._connection, model_id)


def handle_on(connection: Connection, info: ModelInfo) -> ModelHandle:
    handle = ModelHandle(connection, info.id)
    handle.info = info
    return handle


def _quietly(tidy: Any, *arguments: Any) -> None:
    """A failure to tidy up must hide neither the answer nor an earlier error."""
    with suppress(ClientError):
        tidy(*arguments)
