"""The Python SDK of the cellsvm service. It speaks HTTP only."""

from cellsvm_client.client import Client
from cellsvm_client.errors import ApiError, ClientError, JobFailed, NotFound, Unreachable, WaitTimeout
from cellsvm_client.jobs import JobHandle, PredictionJob
from cellsvm_client.models import ModelHandle, TrainingJob

__all__ = [
    "ApiError",
    "Client",
    "ClientError",
    "JobFailed",
    "JobHandle",
    "ModelHandle",
    "NotFound",
    "PredictionJob",
    "TrainingJob",
    "Unreachable",
    "WaitTimeout",
]
