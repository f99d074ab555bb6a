"""The Python SDK of the cellsvm service. It speaks HTTP only."""

from cellsvm_client.client import Client
from cellsvm_client.errors import ApiError, ClientError, JobFailed, Unreachable, WaitTimeout
from cellsvm_client.handles import JobHandle, ModelHandle

__all__ = [
    "ApiError",
    "Client",
    "ClientError",
    "JobFailed",
    "JobHandle",
    "ModelHandle",
    "Unreachable",
    "WaitTimeout",
]
