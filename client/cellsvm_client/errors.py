"""What the SDK raises.

ClientError
    ApiError      the service refused a request
        NotFound  there is no such thing
    Unreachable   no answer came
    JobFailed     a job failed or was cancelled
    WaitTimeout   a wait ended before its job did
"""

from cellsvm_schema.resources import Job

FORBIDDEN, TOO_LARGE = 403, 413


class ClientError(Exception):
    """The base of them all."""


class ApiError(ClientError):
    def __init__(self, status: int, detail: str, retry_after: int | None = None) -> None:
        super().__init__(status, detail, retry_after)
        self.status = status
        self.detail = detail
        self.retry_after = retry_after  # seconds

    def __str__(self) -> str:
        return f"{self.detail} (HTTP {self.status})"


class NotFound(ApiError, LookupError):
    pass


class Unreachable(ClientError, ConnectionError):
    pass


class _AboutJob(ClientError):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.job = job


class JobFailed(_AboutJob):
    def __str__(self) -> str:
        return (
            f"{self.job.id} failed. {self.job.error}" if self.job.error else f"{self.job.id} was cancelled."
        )


class WaitTimeout(_AboutJob, TimeoutError):
    def __str__(self) -> str:
        return f"{self.job.id} is still {self.job.status}. Wait again, or cancel it."
