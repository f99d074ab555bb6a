"""The settings of the service and its workers, from flags and `CELLSVM_*` variables."""

from pathlib import Path
from typing import Annotated, Literal, Self

from platformdirs import user_data_path
from pydantic import ByteSize, Field, SecretStr, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

ENV_PREFIX = "CELLSVM_"


class WorkerSettings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=ENV_PREFIX, env_ignore_empty=True, use_attribute_docstrings=True, hide_input_in_errors=True
    )

    data_dir: Path = user_data_path("cellsvm")
    """Where data sets, jobs and models are kept."""
    store_url: str | None = None
    """The store, as file:///a/folder or s3://bucket/prefix. Unset: the folder `store` in the data folder."""
    redis_url: SecretStr | None = None
    """A Redis or Valkey server. Unset: `serve` starts a private one."""
    threads: Annotated[int, Field(ge=1)] | None = None
    """The most threads that one job may use. Unset: the cores, shared among the workers."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """A worker offers a GPU that agrees with its CPU. `cpu` never does; `cuda` will not start without one."""
    max_attempts: Annotated[int, Field(ge=1)] = 3
    """How often one task may lose its worker before its job fails."""
    lease_seconds: Annotated[float, Field(ge=1)] = 8
    """How long a silent worker keeps its task."""
    drain_seconds: Annotated[float, Field(ge=0)] = 5
    """How long requests and tasks get to end, once a process is told to stop."""
    large_job_rows: Annotated[int, Field(ge=1)] = 50_000
    """A job on this many rows is spread over the workers. A smaller one is one task, and goes first."""
    max_job_seconds: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    """A job that has run for longer than this fails. Waiting for a worker does not count. Unset: no limit."""
    log_format: Literal["auto", "json", "text"] = "auto"
    """`auto` is text on a terminal, and JSON lines anywhere else."""
    log_level: Literal["debug", "info", "warning"] = "info"
    """`debug` also logs each prediction and probe; `warning` logs only what went wrong."""

    def as_environment(self) -> dict[str, str]:
        """The variables that give a child process these settings."""
        plain = {name: own.get_secret_value() if isinstance(own, SecretStr) else own for name, own in self}
        return {ENV_PREFIX + name.upper(): str(value) for name, value in plain.items() if value is not None}


class Settings(WorkerSettings):
    host: str = "127.0.0.1"
    """The address to listen on. Any but a loopback address needs CELLSVM_API_KEY."""
    port: Annotated[int, Field(ge=0, le=65535)] = 8000
    """The port to listen on. 0 takes a free one."""
    workers: Annotated[int, Field(ge=0)] = 1
    """Training workers to start."""
    api_processes: Annotated[int, Field(ge=1)] = 1
    """API processes to start. They share the port, and each has a model cache."""
    api_key: SecretStr | None = None
    """The key that reaches every route."""
    prediction_keys: SecretStr | None = None
    """Keys that only predict, with commas between."""
    metrics_key: SecretStr | None = None
    """A key that only reads /metrics."""
    max_body_size: Annotated[ByteSize, Field(gt=0)] = ByteSize(16 * 2**30)
    """The largest upload, before and after decompression, such as 2GiB."""
    max_batch_size: Annotated[ByteSize, Field(gt=0)] = ByteSize(256 * 2**20)
    """The same for a body that is held in memory: the rows of one prediction or evaluation."""
    max_rows: Annotated[int, Field(ge=1)] = 1_000_000_000
    """The most rows in a data set."""
    max_batch_rows: Annotated[int, Field(ge=1)] = 5_000_000
    """The most rows in one prediction or evaluation."""
    max_queued_jobs: Annotated[int, Field(ge=1)] = 1000
    """The most jobs that may be queued or running."""
    max_submissions: Annotated[int, Field(ge=1)] = 6000
    """The most jobs, uploads and imports in a minute. Predictions do not count."""
    model_cache_size: Annotated[ByteSize, Field(gt=0)] = ByteSize(2**30)
    """Memory for the models that are being served."""

    @model_validator(mode="after")
    def _refuse_keys_that_limit_nothing(self) -> Self:
        full, limited = keys_in(self.api_key), keys_in(self.prediction_keys) + keys_in(self.metrics_key)
        if self.api_key and "," in self.api_key.get_secret_value():
            raise ValueError("CELLSVM_API_KEY is one key, and a key holds no comma.")
        if limited and not full:
            raise ValueError(
                "CELLSVM_PREDICTION_KEYS and CELLSVM_METRICS_KEY need CELLSVM_API_KEY beside them."
            )
        if set(limited) & set(full):
            raise ValueError(
                "A prediction or metrics key equals CELLSVM_API_KEY, so it would reach everything."
            )
        return self


def keys_in(secret: SecretStr | None) -> list[str]:
    return [key for key in map(str.strip, secret.get_secret_value().split(",")) if key] if secret else []
