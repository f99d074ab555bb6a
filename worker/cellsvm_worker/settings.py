"""The settings of the service and its workers, from flags and `CELLSVM_*` variables."""

from pathlib import Path
from typing import Annotated

from platformdirs import user_data_path
from pydantic import ByteSize, Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

ENV_PREFIX = "CELLSVM_"


class WorkerSettings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=ENV_PREFIX, env_ignore_empty=True, use_attribute_docstrings=True, hide_input_in_errors=True
    )

    data_dir: Path = user_data_path("cellsvm")
    """Where data sets, jobs and models are kept."""
    store_url: str | None = None
    """Another place for the store, as a file:// URL. Unset: the folder `store` in the data folder."""
    redis_url: SecretStr | None = None
    """A Redis or Valkey server. Unset: `serve` starts a private one."""
    threads: Annotated[int, Field(ge=1)] | None = None
    """The most threads that one job may use. Unset: the cores, shared among the workers."""
    max_attempts: Annotated[int, Field(ge=1)] = 3
    """How often a job may lose its worker before it fails."""
    lease_seconds: Annotated[float, Field(ge=1)] = 10
    """How long a silent worker keeps its job."""

    def as_environment(self) -> dict[str, str]:
        """The variables that give a child process these settings."""
        return {
            ENV_PREFIX + name.upper(): str(
                value.get_secret_value() if isinstance(value, SecretStr) else value
            )
            for name, value in self
            if value is not None
        }


class Settings(WorkerSettings):
    host: str = "127.0.0.1"
    """The address to listen on. Any but a loopback address needs CELLSVM_API_KEY."""
    port: Annotated[int, Field(ge=0, le=65535)] = 8000
    """The port to listen on. 0 takes a free one."""
    workers: Annotated[int, Field(ge=0)] = 1
    """Training workers to start."""
    api_key: SecretStr | None = None
    """The key that requests must carry."""
    max_body_size: Annotated[ByteSize, Field(gt=0)] = ByteSize(512 * 2**20)
    """The largest request body, before and after decompression, such as 2GiB."""
    model_cache_size: Annotated[ByteSize, Field(gt=0)] = ByteSize(2**30)
    """Memory for the models that are being served."""
