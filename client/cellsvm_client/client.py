"""The entry point of the SDK."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, Self

from cellsvm_client.bodies import file_body, table_body
from cellsvm_client.connection import Connection, RequestBody, route
from cellsvm_client.errors import FORBIDDEN, ApiError
from cellsvm_client.inference import InferenceProtocol
from cellsvm_client.jobs import PredictionJob
from cellsvm_client.kinds import Destination, File, TableLike, is_file
from cellsvm_client.models import ModelHandle, TrainingJob, handle_on
from cellsvm_client.options import nest_config
from cellsvm_schema.config import Config
from cellsvm_schema.lifecycle import AliasChange
from cellsvm_schema.progress import on_terminal
from cellsvm_schema.resources import Dataset, FirstRows, Job, ModelInfo, Page, Worker
from cellsvm_schema.serving import Alias, InputSchema, NameInfo

DEFAULT_URL = "http://127.0.0.1:8000"
COLUMN_ROLES = ("target", "weight", "group", "time")


class Client:
    """A connection to a service, which threads may share."""

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        timeout: float = 600,
        retries: int = 4,
        progress: bool | None = None,
    ) -> None:
        """`url` defaults to CELLSVM_URL, and `api_key` to CELLSVM_API_KEY.

        `timeout` is how many seconds a request may stall. Unless `progress` says, only a terminal gets bars.
        """
        self.url = url or os.environ.get("CELLSVM_URL") or DEFAULT_URL
        key = os.environ.get("CELLSVM_API_KEY", "") if api_key is None else api_key
        shows_bars = on_terminal() if progress is None else progress
        self._connection = Connection(self.url, key.strip(), timeout, retries, shows_bars)
        self.v2 = InferenceProtocol(self._connection)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.http.close()

    def train(
        self,
        data: TableLike | Dataset,
        target: Any = None,
        *,
        name: str | None = None,
        config: Config | None = None,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> TrainingJob:
        """Start training. `options` are column roles, reading options and the configuration.

        `target`, `weight`, `group` and `time` each name a column or, for rows in memory, give its values.
        """
        fields = nest_config({"target": target, "name": name, "config": config, **options})
        create = self._connection.create
        values = {role: fields[role] for role in COLUMN_ROLES if not isinstance(fields.get(role), str | None)}
        if values and (isinstance(data, Dataset) or is_file(data)):
            raise TypeError(f"For a file or a data set, {next(iter(values))} must be a column's name.")
        if isinstance(data, Dataset):
            job = create(Job, route("jobs"), idempotency_key, json={"dataset": data.id, **fields})
            return TrainingJob(self._connection, job)
        with ExitStack() as stack:
            body, names = (
                _with_columns(data, values) if values else (stack.enter_context(table_body(data)), {})
            )
            if fields.get("time") is not None:  # rows to predict will lack the columns that were added
                added = [names[role] for role in ("group", "time") if role in names]
                fields["ignore"] = [*(fields.get("ignore") or ()), *added]
            job = create(Job, route("train"), idempotency_key, body=body, form=fields | names)
        return TrainingJob(self._connection, job)

    def upload(
        self,
        data: TableLike,
        *,
        name: str | None = None,
        idempotency_key: str | None = None,
        **read_options: Any,
    ) -> Dataset:
        """Store a table, to train on it more than once or to score it with a job."""
        with table_body(data) as body:
            path, query = route("datasets"), {"name": name or body.name, **read_options}
            return self._connection.create(Dataset, path, idempotency_key, body=body, query=query)

    def import_model(
        self, file: File, name: str | None = None, *, idempotency_key: str | None = None
    ) -> ModelHandle:
        """Serve a model file: the library's, LIBSVM's or SVMlight's."""
        with file_body(file) as body:
            path, query = route("models"), {"name": name}
            info = self._connection.create(ModelInfo, path, idempotency_key, body=body, query=query)
        return handle_on(self._connection, info)

    def dataset(self, dataset_id: str) -> Dataset:
        return self._connection.fetch(Dataset, "GET", route("datasets", dataset_id))

    def first_rows(self, dataset_id: str, limit: int | None = None) -> list[list[str | None]]:
        """As text, to check how the file was read."""
        path = route("datasets", dataset_id, "rows")
        return self._connection.fetch(FirstRows, "GET", path, query={"limit": limit}).rows

    def download_dataset(self, dataset_id: str, destination: Destination) -> None:
        """Its table, as Parquet."""
        self._connection.download(destination, "GET", route("datasets", dataset_id, "file"))

    def delete_dataset(self, dataset_id: str) -> None:
        self._connection.delete(route("datasets", dataset_id))

    def delete_job(self, job_id: str) -> None:
        """Like `delete_model`, it needs no handle, and so works on a damaged record."""
        self._connection.delete(route("jobs", job_id))

    def delete_model(self, ref: str) -> None:
        self._connection.delete(route("models", ref))

    def job(self, job_id: str) -> TrainingJob | PredictionJob:
        job = self._connection.fetch(Job, "GET", route("jobs", job_id))
        return (TrainingJob if job.kind == "train" else PredictionJob)(self._connection, job)

    def model(self, ref: str) -> ModelHandle:
        """The model that an id, a name, name@version or name@alias means now."""
        try:
            return handle_on(self._connection, self._connection.fetch(ModelInfo, "GET", route("models", ref)))
        except ApiError as error:
            if error.status != FORBIDDEN:  # which a prediction key gets
                raise
        schema = self._connection.fetch(InputSchema, "GET", route("models", ref, "schema"))
        return ModelHandle(self._connection, schema.model)

    def datasets(self) -> Iterator[Dataset]:
        """Newest first, like `jobs`, `models` and `versions`."""
        return self._connection.pages(Page[Dataset], route("datasets"))

    def jobs(self) -> Iterator[Job]:
        return self._connection.pages(Page[Job], route("jobs"))

    def models(self) -> Iterator[ModelInfo]:
        return self._connection.pages(Page[ModelInfo], route("models"))

    def names(self) -> Iterator[NameInfo]:
        return self._connection.pages(Page[NameInfo], route("names"))

    def versions(self, name: str) -> Iterator[ModelInfo]:
        return self._connection.pages(Page[ModelInfo], route("models", name, "versions"))

    def aliases(self, name: str) -> Iterator[Alias]:
        return self._connection.pages(Page[Alias], route("models", name, "aliases"))

    def history(self, name: str, alias: str) -> Iterator[AliasChange]:
        return self._connection.pages(Page[AliasChange], route("models", name, "aliases", alias, "history"))

    def rollback(self, name: str, alias: str, *, idempotency_key: str | None = None) -> Alias:
        """Undo the alias's last move."""
        return self._connection.create(
            Alias, route("models", name, "aliases", alias, "rollback"), idempotency_key
        )

    def delete_alias(self, name: str, alias: str) -> None:
        self._connection.delete(route("models", name, "aliases", alias))

    def workers(self) -> Iterator[Worker]:
        return self._connection.pages(Page[Worker], route("workers"))

    def is_alive(self) -> bool:
        """Whether the API answers, and so can predict."""
        return self._connection.is_up("/healthz")

    def is_ready(self) -> bool:
        """Whether a job that was sent now would be run."""
        return self._connection.is_up("/readyz")

    def metrics(self) -> str:
        """In Prometheus' text format."""
        return self._connection.send("GET", "/metrics").text


def _with_columns(rows: TableLike, values: dict[str, Any]) -> tuple[RequestBody, dict[str, str]]:
    """The rows with a column for each role, and those columns' names."""
    from cellsvm_client.in_memory import InMemoryTable

    in_memory = InMemoryTable.of(rows)
    columns = {role: in_memory.named(given, role) for role, given in values.items()}
    added = dict(columns.values())
    if len(added) < len(columns):
        raise ValueError(f"The values for {' and '.join(columns)} have the same name. Rename one of them.")
    return in_memory.streamed(added), {role: name for role, (name, _) in columns.items()}
