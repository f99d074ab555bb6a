"""A handle on a job."""

import math
import time
from collections.abc import Callable, Iterator

from cellsvm_client.connection import Connection, parsed, route
from cellsvm_client.errors import ClientError, JobFailed, Unreachable, WaitTimeout
from cellsvm_client.kinds import Destination, format_for
from cellsvm_client.retries import is_passing
from cellsvm_schema.progress import SHARE, progress_bar
from cellsvm_schema.resources import Job
from cellsvm_schema.serving import MEDIA_TYPES, AnswerFormat

LONG_POLL_SECONDS = 20.0
PROGRESS_SECONDS = 0.25
LATE_SECONDS = 2.0  # that an answer may take once the wait is over
OUTAGE_SECONDS = 60.0  # that a wait rides out, such as a restart of the service

OnProgress = Callable[[Job], None]


class JobHandle:
    """What training jobs and prediction jobs share."""

    def __init__(self, connection: Connection, info: Job) -> None:
        self._connection = connection
        self.id = info.id
        self.info = info  # as last seen

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.id!r}, status={self.info.status!r})"

    def refresh(self) -> Job:
        self.info = self._connection.fetch(Job, "GET", route("jobs", self.id))
        return self.info

    def events(self) -> Iterator[Job]:
        """The job now and after each change, until it ends."""
        with self._connection.streaming("GET", route("jobs", self.id, "events")) as response:
            for line in response.iter_lines():
                if line.startswith("data:"):
                    self.info = parsed(Job, line.removeprefix("data:"))
                    yield self.info

    def cancel(self) -> None:
        self.info = self._connection.fetch(Job, "POST", route("jobs", self.id, "cancel"))

    def delete(self) -> None:
        self._connection.delete(route("jobs", self.id))

    def join(self, timeout: float | None = None, on_progress: OnProgress | None = None) -> Job:
        """The job, once it has succeeded. Raises JobFailed, or WaitTimeout after `timeout` seconds."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        is_watched = on_progress or self._connection.progress
        step = PROGRESS_SECONDS if is_watched else min(LONG_POLL_SECONDS, self._connection.timeout / 2)
        with progress_bar(self._connection.progress and not self.info.finished, 1, SHARE) as advance:
            while not self.info.finished:
                self._poll(step, deadline)
                advance(self.info.progress, self.info.stage or self.info.status)
                if on_progress:
                    on_progress(self.info)
                if not self.info.finished and time.monotonic() >= deadline:
                    raise WaitTimeout(self.info)
        if self.info.status != "succeeded":
            raise JobFailed(self.info)
        return self.info

    def _poll(self, step: float, deadline: float) -> None:
        """Returns by the deadline even if the service does not answer."""
        give_up = time.monotonic() + OUTAGE_SECONDS * bool(self._connection.retries)
        while True:
            left = max(deadline - time.monotonic(), 0)
            patience = min(left + LATE_SECONDS, self._connection.timeout)
            try:
                query = {"wait": round(min(step, left), 3)}
                answer = self._connection.send_once(
                    "GET", route("jobs", self.id), query=query, timeout=patience
                )
                self.info = parsed(Job, answer.content)
                return
            except ClientError as error:
                if not (is_passing(error) or isinstance(error, Unreachable)):
                    raise
                if (now := time.monotonic()) >= deadline:
                    raise WaitTimeout(self.info) from error
                if now >= give_up:
                    raise
                time.sleep(min(getattr(error, "retry_after", None) or 1, deadline - now))


class PredictionJob(JobHandle):
    def save(
        self, destination: Destination, format: AnswerFormat | None = None, timeout: float | None = None
    ) -> None:
        """Waits for the job, and writes its predictions to a path or an open file."""
        self.join(timeout)
        headers = {"Accept": MEDIA_TYPES[format or format_for(destination)]}
        self._connection.download(destination, "GET", route("jobs", self.id, "result"), headers=headers)
