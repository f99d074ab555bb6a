"""Handles on the service's jobs and models."""

import math
import os
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import orjson

from cellsvm_client.connection import Connection
from cellsvm_client.errors import JobFailed, WaitTimeout
from cellsvm_client.options import as_json, as_text_fields
from cellsvm_client.tables import Rows, rows_body
from cellsvm_schema.analysis import Evaluation, Explanation
from cellsvm_schema.report import Report
from cellsvm_schema.resources import Job, ModelInfo, Output, Predictions
from cellsvm_schema.serving import MEDIA_TYPES, AnswerFormat

LONG_POLL_SECONDS = 20.0
PROGRESS_SECONDS = 0.5


class ModelHandle:
    """One model, which never changes."""

    def __init__(self, connection: Connection, model_id: str) -> None:
        self._connection = connection
        self.id = model_id

    def __repr__(self) -> str:
        return f"ModelHandle({self.id!r})"

    @cached_property
    def info(self) -> ModelInfo:
        return self._connection.fetch(ModelInfo, "GET", "models", self.id)

    def report(self) -> Report:
        return self._connection.fetch(Report, "GET", "models", self.id, "report")

    def predict(self, rows: Rows, **read_options: Any) -> list[Any]:
        """A label or a number for each row of a file, frame, array or list."""
        return self.predict_with((), rows, **read_options).predictions

    def predict_with(
        self, outputs: Sequence[Output], rows: Rows, *, coverage: float | None = None, **read_options: Any
    ) -> Predictions:
        """Predictions together with probabilities, scores, intervals or sets."""
        answer = self._post_rows("predict", rows, {"outputs": outputs, "coverage": coverage, **read_options})
        return Predictions.model_construct(**orjson.loads(answer))  # too long to validate again

    def predict_file(self, format: AnswerFormat, rows: Rows, /, **options: Any) -> bytes:
        """Predictions as a file's content. Options are `outputs`, `coverage` and the reading options."""
        return self._post_rows("predict", rows, options, format)

    def evaluate(self, rows: Rows, **options: Any) -> Evaluation:
        """Metrics on rows that have the target. Options are `coverage` and the reading options."""
        return Evaluation.model_validate_json(self._post_rows("evaluate", rows, options))

    def explain(self, rows: Rows, **options: Any) -> Explanation:
        """Each column's contribution to each row's score. Options are ExplainOptions and reading options."""
        return Explanation.model_validate_json(self._post_rows("explain", rows, options))

    def select(self, **selection: Any) -> "ModelHandle":
        """A new model, the next version of this one's name, that decides by the fields of a Selection."""
        body = {"content": as_json(selection), "headers": {"Content-Type": "application/json"}}
        info = self._connection.fetch(ModelInfo, "POST", "models", self.id, "select", **body)
        return ModelHandle(self._connection, info.id)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Download the file that `cellsvm.load` opens."""
        Path(path).write_bytes(self._connection.send("GET", "models", self.id, "file").content)

    def delete(self) -> None:
        self._connection.send("DELETE", "models", self.id)

    def _post_rows(
        self, action: str, rows: Rows, options: dict[str, Any], answer: AnswerFormat = "json"
    ) -> bytes:
        file, implied = rows_body(rows)
        with file:
            query = as_text_fields({**implied, **options})
            return self._connection.send(
                "POST",
                "models",
                self.id,
                action,
                content=file,
                params=query,
                headers={"Accept": MEDIA_TYPES[answer]},
            ).content


class JobHandle:
    def __init__(self, connection: Connection, info: Job) -> None:
        self._connection = connection
        self.id = info.id
        self.info = info  # as last seen

    def __repr__(self) -> str:
        return f"JobHandle({self.id!r}, status={self.info.status!r})"

    def refresh(self, wait: float = 0) -> Job:
        self.info = self._connection.fetch(Job, "GET", "jobs", self.id, params={"wait": wait})
        return self.info

    def wait(
        self, timeout: float | None = None, on_progress: Callable[[Job], None] | None = None
    ) -> ModelHandle:
        """The trained model. Raises JobFailed, or WaitTimeout after `timeout` seconds (the job goes on)."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        step = PROGRESS_SECONDS if on_progress else min(LONG_POLL_SECONDS, self._connection.timeout / 2)
        while not self.info.finished:
            self.refresh(max(0.0, min(step, deadline - time.monotonic())))
            if on_progress:
                on_progress(self.info)
            if not self.info.finished and time.monotonic() >= deadline:
                raise WaitTimeout(self.info)
        if self.info.model is None:
            raise JobFailed(self.info)
        return ModelHandle(self._connection, self.info.model)

    def cancel(self) -> None:
        self.info = self._connection.fetch(Job, "POST", "jobs", self.id, "cancel")

    def delete(self) -> None:
        self._connection.send("DELETE", "jobs", self.id)
