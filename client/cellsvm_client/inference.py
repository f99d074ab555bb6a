"""The Open Inference Protocol's routes, for checking what such a client would see."""

from cellsvm_client.connection import Connection, route
from cellsvm_schema.inference import (
    V2_PREFIX,
    InferenceRequest,
    InferenceResponse,
    ModelHealth,
    ModelMetadata,
    ServerMetadata,
)


class InferenceProtocol:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def server(self) -> ServerMetadata:
        return self._connection.fetch(ServerMetadata, "GET", V2_PREFIX)

    def is_live(self) -> bool:
        return self._connection.is_up(f"{V2_PREFIX}/health/live")

    def is_ready(self) -> bool:
        return self._connection.is_up(f"{V2_PREFIX}/health/ready")

    def model(self, ref: str, version: int | str | None = None) -> ModelMetadata:
        return self._connection.fetch(ModelMetadata, "GET", _model(ref, version))

    def load(self, ref: str, version: int | str | None = None) -> ModelHealth:
        """Brings the model into memory, ahead of its first request."""
        return self._connection.fetch(ModelHealth, "GET", _model(ref, version, "ready"))

    def infer(
        self, ref: str, request: InferenceRequest, version: int | str | None = None
    ) -> InferenceResponse:
        """With JSON tensors only."""
        path, body = _model(ref, version, "infer"), request.model_dump(exclude_none=True)
        return self._connection.fetch(InferenceResponse, "POST", path, json=body)


def _model(ref: str, version: int | str | None, *action: str) -> str:
    return route(
        "models", ref, *(() if version is None else ("versions", str(version))), *action, prefix=V2_PREFIX
    )
