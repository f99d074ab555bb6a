"""The Python SDK of the cellsvm service. It speaks HTTP only."""

from cellsvm_client.client import Client
from cellsvm_client.errors import ApiError, ClientError, JobFailed, NotFound, Unreachable, WaitTimeout
from cellsvm_client.jobs import JobHandle, PredictionJob
from cellsvm_client.models import ModelHandle, TrainingJob
from cellsvm_schema.warning import TrainingWarning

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
    "TrainingWarning",
    "Unreachable",
    "WaitTimeout",
]
