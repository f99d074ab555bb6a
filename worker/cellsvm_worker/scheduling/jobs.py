"""Jobs as their owner sees them: submit, follow, cancel, fetch the result and delete."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from redis import RedisError

from cellsvm.analysis.scoring import score
from cellsvm.core.control import Control
from cellsvm.core.sparse_rows import stored_width
from cellsvm.errors import DataError
from cellsvm.features.survey import Survey
from cellsvm.outputs.prediction import Prediction
from cellsvm.table.names import Names
from cellsvm.training import is_divisible
from cellsvm.training.devices import Shape, suits_gpu
from cellsvm_schema.config import Config, Scenario
from cellsvm_schema.lifecycle import Origin, TrainingData
from cellsvm_schema.names import dataset_id_of, model_id_of
from cellsvm_schema.reading import Reading
from cellsvm_schema.resources import API_PREFIX, Dataset, Job, JobSpec, PredictionSpec, TrainingSpec
from cellsvm_worker.errors import Conflict, Damaged, NotFound, StoreError
from cellsvm_worker.scheduling.broker import Broker
from cellsvm_worker.scheduling.dispatch import Dispatch
from cellsvm_worker.scheduling.ledger import Ledger, Request, Retraining
from cellsvm_worker.scheduling.roster import gpu_workers
from cellsvm_worker.scheduling.surveying import (
    QUICK_SECONDS,
    check_stored,
    hand_over,
    prediction_seconds,
    training_seconds,
)
from cellsvm_worker.scheduling.workspace import Workspace, predictions_in
from cellsvm_worker.settings import WorkerSettings
from cellsvm_worker.storage.catalogue import Catalogue
from cellsvm_worker.storage.datasets import Datasets, Draft, Upload
from cellsvm_worker.storage.idempotency import Ticket
from cellsvm_worker.storage.models import Models
from cellsvm_worker.storage.store import Store
from cellsvm_worker.storage.stored_table import JoinedTable, StoredTable

SCORES_PER_EXPLANATION = 8000  # at most, about


class _Checked(NamedTuple):
    scenario: Scenario
    seconds: float  # of work, by an estimate
    hand_over: Callable[[int, Workspace], None] | None = None  # if it can be divided among workers
    suits_gpu: bool = False


class _Earlier(NamedTuple):
    """What a job takes over from the model that it retrains."""

    origin: Origin
    datasets: list[Dataset]
    retraining: Retraining


class Jobs(Catalogue[Job]):
    kind = "job"

    def __init__(
        self,
        store: Store,
        ledger: Ledger,
        broker: Broker,
        dispatch: Dispatch,
        datasets: Datasets,
        models: Models,
        settings: WorkerSettings,
    ) -> None:
        self._store = store
        self._ledger = ledger
        self._broker = broker
        self._dispatch = dispatch
        self._datasets = datasets
        self._models = models
        self._settings = settings

    def submit(self, spec: JobSpec | PredictionSpec, ticket: Ticket) -> Job:
        if earlier := self._earlier(ticket):
            return earlier
        dataset = self._datasets.get(spec.dataset)
        if isinstance(spec, JobSpec) and spec.types:
            names = Names([column.name for column in dataset.columns])
            dataset = dataset.with_types(names.keyed(spec.types, "named in types"))
        table = self._datasets.table(dataset.id, dataset.reading)
        if isinstance(spec, JobSpec):
            checked = self._check(table, spec)
            return self._accept(ticket.claim(), spec, dataset, checked)
        if not dataset.rows:
            raise DataError(f"{dataset.id} has no rows to predict for.")
        if gaps := dataset.reading.rows_of_gaps:
            raise DataError(
                f"{dataset.id} was stored without {gaps:,} of its rows, whose cells are all empty, so the "
                "predictions would not line up with the file. Upload it again with all_rows=true."
            )
        spec = spec.model_copy(update={"model": self._models.resolve(spec.model).id})
        model, _ = self._models.load(spec.model, room=0)
        score(model, table.read((0, 1)), spec, 1, 0, Control(), "cpu")
        scored = table.rows * (SCORES_PER_EXPLANATION if "reasons" in spec.outputs else 1)
        seconds = prediction_seconds(model, scored, len(table.names))
        return self._accept(ticket.claim(), spec, dataset, _Checked(model.scenario, seconds))

    def submit_table(self, upload: Upload, spec: TrainingSpec, ticket: Ticket) -> Job:
        """The table is stored as a data set only if the job is accepted."""
        if earlier := self._earlier(ticket):
            return earlier
        with self._datasets.draft(upload) as draft:
            checked = self._check(draft.table(), spec)
            dataset = self._datasets.add(dataset_id_of(job_id := ticket.claim()), draft)
        return self._accept(job_id, JobSpec(dataset=dataset.id, **dict(spec)), dataset, checked)

    def retrain(self, ref: str, new: Upload | str, keep_rows: bool, ticket: Ticket) -> Job:
        """`new` is a file, which is stored only if the job is accepted, or a data set's id."""
        if earlier := self._earlier(ticket):
            return earlier
        info = self._models.resolve(ref)
        if (origin := info.origin) is None:
            raise Conflict(
                f"Nothing records how {info.id} was trained: it was imported, or release 0.1.0 made it and "
                "its job is gone. Train a model in its place."
            )
        config = Config.model_validate(origin.config | {"scenario": info.scenario})
        spec = TrainingSpec(**dict(origin.roles), name=info.name, config=config)
        encoder = self._models.load(info.id, room=0)[0].encoder
        trained = encoder.reading or Reading()
        old = [self._old_rows(data).with_types(trained.types) for data in origin.datasets if keep_rows]
        with ExitStack() as stack:
            if isinstance(new, str):
                stored = self._datasets.get(new)
                source: Dataset | Draft = stored
                table = self._datasets.table(new, stored.reading)
            else:
                source = draft = stack.enter_context(self._datasets.draft(new))
                table = draft.table()
            if not table.rows:
                raise DataError("The new table has no rows. Send one with data in it.")
            # Rows that come a second time would count double.
            old = [each for each in old if each.id != new and (each.sha256 or "") != source.sha256]
            parts = [*(self._datasets.table(each.id, each.reading) for each in old), table]
            joined = JoinedTable(parts, encoder.layout, spec.ignore, trained)
            if old:
                encoder.refuse_other_labels(next(joined.batches((joined.rows - table.rows, joined.rows))))
            try:
                checked = self._check(joined, spec)
            except DataError as error:
                if old and re.search(r"\b[Rr]ow \d", str(error)):
                    raise DataError(
                        f"{error} The new rows start at row {joined.rows - table.rows + 1}."
                    ) from None
                raise
            job_id = ticket.claim()
            dataset = (
                source if isinstance(source, Dataset) else self._datasets.add(dataset_id_of(job_id), source)
            )
        again = Retraining(
            layout=encoder.layout, trained=trained, readings=[each.reading for each in (*old, dataset)]
        )
        job = JobSpec(dataset=dataset.id, **dict(spec))
        return self._accept(job_id, job, dataset, checked, _Earlier(origin, old, again))

    def _old_rows(self, data: TrainingData) -> Dataset:
        try:
            return self._datasets.get(data.id or "")
        except NotFound:
            raise Conflict(
                f"The model was trained on {data}, which is not among the data sets: it was deleted, or "
                "never uploaded here. Send all the rows, with keep_rows=false."
            ) from None

    def cancel(self, job_id: str) -> Job:
        self.get(job_id)
        self._ledger.decide(job_id, "cancelled")
        if (outcome := self._ledger.outcome(job_id)) and outcome.status != "cancelled":
            raise Conflict(f"{job_id} cannot be cancelled: it has already {outcome.status}.")
        self._dispatch.settle(job_id)
        return self.get(job_id)

    def result(self, job_id: str) -> tuple[Job, Iterator[Prediction]]:
        job = self.get(job_id)
        if job.kind != "predict":
            raise Conflict(f"{job_id} trains, so its result is its model. Only prediction jobs have rows.")
        if job.status != "succeeded":
            raise Conflict(f"{job_id} has no result: its status is {job.status}.")
        return job, predictions_in(Workspace(self._store, job_id), job.rows)

    def delete(self, job_id: str) -> None:
        try:
            if not (job := self.get(job_id)).finished and not self._dispatch.settle(job_id):
                raise Conflict(f"{job_id} is {job.status}. Cancel it first.")
        except Damaged:
            self._ledger.decide(job_id, "cancelled")
            self._dispatch.settle(job_id)
        self._ledger.erase(job_id)
        Workspace(self._store, job_id).clear(with_results=True)

    def refuse_if_needed(self, needed_id: str) -> None:
        """For the id of a data set or of a model."""
        for job_id, request in self._ledger.open_requests().items():
            if needed_id in request.needed_ids:
                raise Conflict(f"{job_id} still needs {needed_id}. Wait for the job, or cancel it.")

    def _check(self, table: StoredTable, spec: TrainingSpec) -> _Checked:
        found = check_stored(table, spec.roles, spec.config)
        config, survey = found.config, found if isinstance(found, Survey) else None
        assert config.scenario != "auto"
        shape = Shape.of(survey) if survey else Shape(table.rows, len(table.names))
        suits = suits_gpu(config, shape, is_started=True)
        if config.device == "cuda" and not gpu_workers(self._broker.redis):
            raise Conflict(
                "device='cuda' needs a worker with a GPU, and none is connected. Use 'auto', or start "
                "`cellsvm worker` with the `cuda` extra on a machine that has one."
            )
        width = stored_width(survey.sample.features) if survey else shape.features
        leave = partial(hand_over, found, table) if is_divisible(config) else None
        return _Checked(config.scenario, training_seconds(config, shape.rows, width), leave, suits)

    def _earlier(self, ticket: Ticket) -> Job | None:
        if (job_id := ticket.earlier()) and (job := self._made(job_id)):
            return job
        self._broker.redis.ping()  # while Redis is down, refuse rather than pile up work
        return None

    def _made(self, job_id: str) -> Job | None:
        has_ended = self._ledger.has_ended(job_id)
        if (job := self._find(job_id)) is None and has_ended:
            raise Conflict(
                f"This Idempotency-Key made {job_id}, which has since been deleted. Send a new key."
            )
        return job

    def _accept(
        self,
        job_id: str,
        spec: JobSpec | PredictionSpec,
        dataset: Dataset,
        checked: _Checked,
        earlier: _Earlier | None = None,
    ) -> Job:
        scenario, seconds, leave, on_gpu = checked
        datasets = [*earlier.datasets, dataset] if earlier else [dataset]
        rows, origin = sum(each.rows for each in datasets), None
        if isinstance(spec, JobSpec):
            origin = Origin.of([TrainingData(**dict(each)) for each in datasets], spec.roles, spec.config)
            if earlier:
                origin = earlier.origin.model_copy(
                    update={"datasets": origin.datasets, "release": origin.release}
                )
        has_reasons = isinstance(spec, PredictionSpec) and "reasons" in spec.outputs
        request = Request(
            spec=spec,
            scenario=scenario,
            created=datetime.now(UTC),
            rows=rows,
            reading=dataset.reading,
            is_large=rows >= self._settings.large_job_rows or (has_reasons and seconds >= QUICK_SECONDS),
            is_quick=seconds < QUICK_SECONDS,
            max_seconds=self._settings.max_job_seconds,
            suits_gpu=on_gpu,
            origin=origin,
            retraining=earlier and earlier.retraining,
        )
        if self._ledger.has_ended(job_id) or not self._ledger.open(job_id, request):
            return self._made(job_id) or _queued(job_id, request)  # a retry overtook this request
        try:
            for each in datasets:
                self._datasets.get(each.id)
            if isinstance(spec, PredictionSpec):
                self._models.get(spec.model)
        except NotFound:  # it was deleted while the job was being checked
            self.delete(self.cancel(job_id).id)
            raise
        # The job is safe now. Without the rest, it is surveyed again and `reconcile` queues it.
        with suppress(StoreError, RedisError):
            if leave and request.is_large:
                leave(self._broker.likely_workers(), Workspace(self._store, job_id))
            self._dispatch.begin(job_id, request)
        return _queued(job_id, request)

    def _ids(self) -> list[str]:
        return self._ledger.all_ids()

    def _find(self, item_id: str) -> Job | None:
        # Progress is read first: a job is closed before Redis forgets it.
        progress = None
        with suppress(RedisError):
            progress = self._broker.progress(item_id)
        if request := self._ledger.open_request(item_id):
            now: dict[str, object] = {}
            if progress:
                now = {"status": "running", "progress": progress.fraction, "stage": progress.stage}
            with suppress(RedisError):
                if request.needs_gpu and not gpu_workers(self._broker.redis):
                    now["stage"] = "waiting for a worker with a GPU"
            return _queued(item_id, request).model_copy(update=now)
        if (request := self._ledger.closed_request(item_id)) and (outcome := self._ledger.outcome(item_id)):
            end: dict[str, object] = dict(outcome) | {"finished": outcome.end_of(request)}
            if outcome.status == "succeeded" and request.spec.kind == "train":
                end |= {"progress": 1.0, "model": model_id_of(item_id)}
                with suppress(NotFound, Damaged):
                    end["warnings"] = self._models.get(model_id_of(item_id)).warnings
            elif outcome.status == "succeeded":
                end |= {"progress": 1.0, "result": f"{API_PREFIX}/jobs/{item_id}/result"}
            return _queued(item_id, request).model_copy(update=end)
        return None


def _queued(job_id: str, request: Request) -> Job:
    spec, origin = request.spec, request.origin_of(job_id)
    return Job(
        id=job_id,
        kind=spec.kind,
        status="queued",
        progress=0.0,
        model=spec.model if isinstance(spec, PredictionSpec) else None,
        scenario=request.scenario,
        dataset=spec.dataset,
        rows=request.rows,
        target=spec.target if isinstance(spec, JobSpec) else None,
        roles=origin and origin.roles,
        config=origin and origin.config,
        types=spec.types if isinstance(spec, JobSpec) else None,
        name=spec.name if isinstance(spec, JobSpec) else None,
        created=request.created,
    )
