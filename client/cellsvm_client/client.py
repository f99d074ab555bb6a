"""The entry point of the SDK."""

import os
from collections.abc import Iterator
from typing import Any, Self

from cellsvm_client.connection import Connection
from cellsvm_client.handles import JobHandle, ModelHandle
from cellsvm_client.options import as_json, as_text_fields, nest_config
from cellsvm_client.tables import Table, table_body
from cellsvm_schema.resources import Dataset, Job, ModelInfo, Page


class Client:
    def __init__(
        self, url: str = "http://127.0.0.1:8000", *, api_key: str | None = None, timeout: float = 600
    ) -> None:
        """`api_key` defaults to CELLSVM_API_KEY. `timeout` is how many seconds a request may stall."""
        key = os.environ.get("CELLSVM_API_KEY", "") if api_key is None else api_key
        self._connection = Connection(url, key.strip(), timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.http.close()

    def train(
        self, data: Table | Dataset, target: str | None = None, *, name: str | None = None, **options: Any
    ) -> JobHandle:
        """Start training on a file, a data frame, a list of records or an uploaded data set.

        `options` are column roles, reading options and the configuration, all under their usual names.
        """
        fields = nest_config({"target": target, "name": name, **options})
        if isinstance(data, Dataset):
            body, headers = as_json({"dataset": data.id, **fields}), {"Content-Type": "application/json"}
            job = self._connection.fetch(Job, "POST", "jobs", content=body, headers=headers)
        else:
            file, implied = table_body(data)
            with file:
                form = as_text_fields({**implied, **fields})
                job = self._connection.fetch(Job, "POST", "train", data=form, files={"file": ("table", file)})
        return JobHandle(self._connection, job)

    def upload(self, data: Table, **read_options: Any) -> Dataset:
        """Store a table, to train on it more than once."""
        file, implied = table_body(data)
        with file:
            query = as_text_fields({**implied, **read_options})
            return self._connection.fetch(Dataset, "POST", "datasets", content=file, params=query)

    def dataset(self, dataset_id: str) -> Dataset:
        return self._connection.fetch(Dataset, "GET", "datasets", dataset_id)

    def delete_dataset(self, dataset_id: str) -> None:
        self._connection.send("DELETE", "datasets", dataset_id)

    def job(self, job_id: str) -> JobHandle:
        return JobHandle(self._connection, self._connection.fetch(Job, "GET", "jobs", job_id))

    def model(self, ref: str) -> ModelHandle:
        """The model that an id, a name or name@version means now."""
        info = self._connection.fetch(ModelInfo, "GET", "models", ref)
        handle = ModelHandle(self._connection, info.id)
        handle.info = info
        return handle

    def datasets(self) -> Iterator[Dataset]:
        """Newest first, like `jobs` and `models`."""
        return self._connection.pages(Page[Dataset], "datasets")

    def jobs(self) -> Iterator[Job]:
        return self._connection.pages(Page[Job], "jobs")

    def models(self) -> Iterator[ModelInfo]:
        return self._connection.pages(Page[ModelInfo], "models")
