"""Runs one RQ task: takes its lease, counts the attempt, does the work, and moves its job on."""

import gc
import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import NamedTuple

from redis import RedisError
from redis.lock import Lock

from cellsvm.core.control import Control
from cellsvm.core.resources import usable_cores
from cellsvm.errors import Cancelled, CellsvmError
from cellsvm.solvers.cuda.access import has_gpu
from cellsvm_schema.resources import JobSpec
from cellsvm_worker.errors import Damaged, NotFound, StoreError, StoreFull
from cellsvm_worker.memory import release_memory
from cellsvm_worker.monitoring.metrics import TASKS
from cellsvm_worker.periodic import every
from cellsvm_worker.running import prediction_steps, training_steps
from cellsvm_worker.running.steps import Memo, Step
from cellsvm_worker.scheduling.broker import OFFERED, QUICK, SIZES, SMALL, Progress, is_permanent, queues_for
from cellsvm_worker.scheduling.ledger import NO_ROOM, Request
from cellsvm_worker.scheduling.roster import Presence
from cellsvm_worker.scheduling.workspace import FINISH, FIT, ROUTE, SCORE, START, TALLY, Task, Workspace
from cellsvm_worker.settings import WorkerSettings
from cellsvm_worker.state import State

WATCH_SECONDS = 0.2  # how soon progress shows, and a cancel is noticed
RENEWALS_PER_LEASE = 5
RETRY_SECONDS = 0.2
SHARING_SECONDS = 0.05  # how often a busy worker looks for shorter jobs
OVERDUE_SECONDS = 1.0  # after which a job that was expected to be quick lets others pass
MOST_TASKS = 4  # that one worker runs at once
# The share of a large job's progress that each stage covers, and its name for users.
STAGES = {
    ROUTE: (0.1, 0.2, "routing rows"),
    FIT: (0.2, 0.95, "fitting cells"),
    SCORE: (0, 0.99, "predicting"),
}

log = logging.getLogger(__name__)


class _Running(NamedTuple):
    job: str
    size: int  # jobs of a smaller size may start beside it
    overdue: float = math.inf  # by time.monotonic(); from then on, quick ones may in any case


class Runner:
    def __init__(self, state: State, settings: WorkerSettings, threads: int, presence: Presence) -> None:
        self._state = state
        self._settings = settings
        self._threads = threads
        self._presence = presence
        self._memo = Memo()
        self._stop_by = math.inf
        self._running: dict[threading.Thread, _Running] = {}
        self._change = threading.Lock()

    @property
    def is_stopping(self) -> bool:
        return self._stop_by < math.inf

    @property
    def offers_gpu(self) -> bool:
        return self._presence.offers_gpu

    def drain(self) -> None:
        """Take no more tasks, and hand back those that do not end in time."""
        self._stop_by = time.monotonic() + self._settings.drain_seconds

    def queues(self) -> list[str]:
        """One whose GPU has failed would fail every job that needs one."""
        return [OFFERED] * self.offers_gpu + queues_for(SIZES, has_gpu=self.offers_gpu)

    @contextmanager
    def sharing(self) -> Iterator[None]:
        """While the block runs, shorter jobs start beside longer ones, each on a thread of its own."""
        try:
            with every(SHARING_SECONDS, self._start_shorter_job):
                yield
        finally:
            for thread in self._running.copy().keys() - {threading.current_thread()}:
                thread.join(self._settings.drain_seconds + OVERDUE_SECONDS)

    def run(self, task: Task) -> None:
        """Safe to repeat, and to kill at any line."""
        try:
            self._run_leased(task)
        except RedisError as error:
            if not is_permanent(error):
                raise
            self._state.ledger.decide(task.job, "failed", f"Redis refused a command: {error}")
            self._state.dispatch.settle(task.job)
        finally:
            self._note(threading.current_thread(), None)

    def _start_shorter_job(self) -> None:
        running, now = self._running.copy().values(), time.monotonic()
        if self.is_stopping or not 0 < len(running) < MOST_TASKS:
            return
        shortest = min(SMALL if now > each.overdue else each.size for each in running)
        queues = queues_for(SIZES[:shortest], has_gpu=self.offers_gpu)
        if task := next(filter(None, map(self._state.broker.queues.pop, queues)), None):
            thread = threading.Thread(target=self.run, args=[task], daemon=True)
            self._note(thread, _Running(task.job, QUICK, now + OVERDUE_SECONDS))
            thread.start()

    def _note(self, thread: threading.Thread, running: _Running | None) -> None:
        """The list of workers names one job for each: the one that began first."""
        with self._change:
            if running:
                self._running[thread] = running
            else:
                self._running.pop(thread, None)
            self._presence.job = next((each.job for each in self._running.values()), None)

    def _run_leased(self, task: Task) -> None:
        broker, started, used = self._state.broker, time.monotonic(), time.process_time()
        lease = broker.lease(task)
        if not lease.acquire():
            return
        try:
            with self._watched(task, lease) as control:
                self._carry_out(task, control)
        except StoreError as error:
            # Nothing is lost. The lease is left to run out, so that the next try is not at once.
            log.warning("%s is held up. %s", task.job, error)
            broker.report_hold_up(task.job, str(error))
            return
        with suppress(RedisError):
            lease.release()
        TASKS.observe((), seconds := time.monotonic() - started)
        fields = {"task": task.name, "seconds": seconds, "cpu_seconds": time.process_time() - used}
        log.debug("%s ran %s.", task.job, task.name, extra={"fields": fields})
        gc.collect()
        if task.stage != FIT:  # which is mostly followed by another, that can use the same pages
            release_memory()

    def _carry_out(self, task: Task, control: Control) -> None:
        ledger, workspace = self._state.ledger, Workspace(self._state.store, task.job)
        request = ledger.open_request(task.job)
        # One that another release queued is dropped. When the last has been, the job starts over.
        is_void = task.name != START and not (
            workspace.prelude() if task.stage == TALLY else workspace.has(START)
        )
        if request and not (is_void or workspace.has(task.name) or ledger.has_ended(task.job)):
            threads = self._threads, self._settings.threads or usable_cores()
            step = Step(self._state, task, request, workspace, *threads, control, self._memo, self.offers_gpu)
            try:
                if request.is_large and task.name == START and not workspace.is_ours():
                    workspace.clear(with_results=True)
                    ledger.forget_attempts(task.job)
                    workspace.make_ours()
                with self._clocked(task.job, request.max_seconds or self._settings.max_job_seconds):
                    self._attempt(step)
            except StoreFull:
                try:
                    ledger.decide(task.job, "failed", NO_ROOM)
                except StoreFull:  # not even a folder has room for another name
                    workspace.clear(with_results=False)
                    ledger.decide(task.job, "failed", NO_ROOM)
            if self.offers_gpu and not has_gpu():
                self._presence.withdraw_gpu()
        if self._state.dispatch.settle(task.job):
            self._memo.forget(task.job)
        elif request and (is_void or workspace.has(task.name)):
            self._persist(lambda: self._tick_off(task, request, workspace))

    def _attempt(self, step: Step) -> None:
        ledger, job_id, most = self._state.ledger, step.task.job, self._settings.max_attempts
        if (attempt := ledger.begin_attempt(step.task, most)) is None:
            reason = (
                f"The worker died each time it ran this job ({most} in all), most likely for lack of memory. "
                "Set a smaller cell_size or n_jobs, or give the worker more memory."
            )
            ledger.decide(job_id, "failed", reason)
            return
        # A last attempt has the worker to itself, so that a job never fails for another's fault.
        size = step.request.size
        running = _Running(job_id, size, time.monotonic() + OVERDUE_SECONDS if size == QUICK else math.inf)
        self._note(threading.current_thread(), _Running(job_id, QUICK) if 1 < attempt == most else running)
        steps = training_steps if isinstance(step.request.spec, JobSpec) else prediction_steps
        try:
            is_last = steps.STEPS[step.task.stage](step)
        except Cancelled:
            self._persist(lambda: ledger.withdraw_attempt(step.task, attempt))
        except (Damaged, NotFound) as error:
            if (
                step.task.stage in (FIT, FINISH)
                and not ledger.has_ended(job_id)
                and step.workspace.mend(step.task)
            ):
                log.warning("%s makes some of its files again. %s", job_id, error)
                self._persist(lambda: ledger.withdraw_attempt(step.task, attempt))
                self._state.broker.tick_off(step.task)
                self._state.dispatch.advance(job_id, step.request)
            elif step.task.stage not in (FIT, FINISH) or attempt == most:  # else it may just have been mended
                ledger.decide(job_id, "failed", str(error))
        except StoreError:
            self._persist(lambda: ledger.withdraw_attempt(step.task, attempt))
            raise
        except CellsvmError as error:
            ledger.decide(job_id, "failed", str(error))
        except MemoryError:
            ledger.decide(
                job_id, "failed", "The worker ran out of memory. Set a smaller cell_size or n_jobs."
            )
        except Exception as error:
            log.exception("%s met a bug.", job_id)
            ledger.decide(job_id, "failed", f"The job met a bug in cellsvm: {type(error).__name__}: {error}")
        else:
            if is_last:
                ledger.decide(job_id, "succeeded")

    def _tick_off(self, task: Task, request: Request, workspace: Workspace) -> None:
        left = self._state.broker.tick_off(task)
        if not left:
            self._state.dispatch.advance(task.job, request)
        if task.stage == TALLY:
            self._state.broker.report(task.job, Progress(0.0, "reading columns"), is_spread=True)
        elif outline := workspace.outline():
            stage = next(iter(outline.stages)) if task.name == START else task.stage
            first, last, name = STAGES[stage]
            done = 0 if task.name == START else max(1 - left / outline.stages[stage], 0)
            progress = Progress(round(first + (last - first) * done, 3), name)
            self._state.broker.report(task.job, progress, is_spread=True)

    def _persist(self, action: Callable[[], None]) -> None:
        """Outlast an outage. The worker could do nothing else meanwhile."""
        while True:
            try:
                return action()
            except (RedisError, StoreError) as error:
                if self.is_stopping or isinstance(error, Damaged) or is_permanent(error):
                    raise
                time.sleep(RETRY_SECONDS)

    @contextmanager
    def _clocked(self, job_id: str, most_seconds: float | None) -> Iterator[None]:
        def check() -> None:
            if most_seconds and self._state.broker.clock(job_id) >= most_seconds:
                reason = (
                    f"The job ran for longer than the {most_seconds:g} s that max_job_seconds allows. "
                    "Give it less to do, or set a time_limit below that."
                )
                self._state.ledger.decide(job_id, "failed", reason)

        with every(WATCH_SECONDS, check):
            yield
        with suppress(RedisError):  # for tasks that end before the first check
            check()

    @contextmanager
    def _watched(self, task: Task, lease: Lock) -> Iterator[Control]:
        """Keeps the lease. The control passes progress on, and trips when the task is no longer wanted."""
        broker, latest, renewed = self._state.broker, Progress(0.0, "starting"), time.monotonic()
        reported = None

        def note(fraction: float, stage: str) -> None:
            nonlocal latest
            latest = Progress(round(float(fraction), 3), stage)

        def watch_job() -> None:
            if time.monotonic() > self._stop_by or self._state.ledger.has_ended(task.job):
                control.cancelled.set()

        def keep_lease() -> None:
            nonlocal reported, renewed
            # Redis may have lost it. If another worker has taken the task since, it is that one's.
            if not lease.owned() and not lease.acquire(token=lease.local.token):
                control.cancelled.set()
            elif time.monotonic() > renewed + broker.lease_seconds / RENEWALS_PER_LEASE:
                lease.reacquire()
                renewed = time.monotonic()
            if (progress := latest) != reported and task.stage in (START, FINISH):
                broker.report(task.job, progress)
                reported = progress

        control = Control(on_progress=note)
        with every(WATCH_SECONDS, watch_job), every(WATCH_SECONDS, keep_lease), control.in_force():
            yield control


current_runner: ContextVar[Runner] = ContextVar("current_runner")


def run_task(job_id: str, name: str) -> None:
    current_runner.get().run(Task(job_id, name))
