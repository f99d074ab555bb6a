"""Stored models. A file is staged first; publishing gives it a version and makes it visible."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime

from pydantic import BaseModel

from cellsvm.errors import ModelFileError
from cellsvm.model import Model
from cellsvm_schema.names import is_id, is_name
from cellsvm_schema.resources import ModelInfo
from cellsvm_worker.catalogue import Catalogue
from cellsvm_worker.errors import NotFound, StoreError
from cellsvm_worker.store import Store


class Version(BaseModel):
    """Outlives its model, so that a number is never used twice."""

    model: str


class Models(Catalogue[ModelInfo]):
    kind = "model"

    def __init__(self, store: Store) -> None:
        self._store = store

    def stage(self, model_id: str, model: Model) -> None:
        self._store.create(_file_key(model_id), model.to_bytes())

    def publish(self, model_id: str, name: str | None) -> ModelInfo:
        """Safe to repeat. It describes the staged file, whichever attempt wrote that."""
        if published := self._find(model_id):
            return published
        model, file_bytes = self.load(model_id)
        info = ModelInfo(
            id=model_id,
            name=name,
            version=self._claim_version(name, model_id) if name else None,
            created=datetime.now(UTC),
            scenario=model.scenario,
            target=model.target,
            inputs=model.inputs,
            classes=model.classes,
            levels=model.levels,
            file_bytes=file_bytes,
            summary=model.report.summary,
        )
        return info if self._store.create_record(_record_key(model_id), info) else self.get(model_id)

    def discard_unpublished(self, model_id: str) -> None:
        if self._find(model_id) is None:
            self._store.delete(_file_key(model_id))

    def resolve(self, ref: str) -> ModelInfo:
        """`ref` is an id, a name (its newest version) or `name@version`."""
        if is_id(ref, "model"):
            return self.get(ref)
        name, is_versioned, wanted = ref.partition("@")
        for number in self._version_numbers(name) if is_name(name) else ():
            if not is_versioned or wanted == str(number):
                info = self._find(self._model_of(name, number))
                if info and info.version == number:
                    return info
        raise NotFound(f"There is no model {ref[:80]!r}. Give a model's id, its name, or name@version.")

    def load(self, model_id: str) -> tuple[Model, int]:
        """The model, and the size of its file."""
        if (data := self._store.read(_file_key(model_id))) is None:
            raise NotFound(f"The file of {model_id} is no longer in the store.")
        try:
            return Model.from_bytes(data), len(data)
        except ModelFileError as error:
            raise StoreError(f"The stored file of {model_id} cannot be opened. {error}") from error

    def stream_file(self, model_id: str) -> Iterable[bytes]:
        return self._store.stream(_file_key(model_id))

    def delete(self, ref: str) -> str:
        """Returns the id of the model that went."""
        model_id = self.resolve(ref).id
        self._store.delete(_record_key(model_id), _file_key(model_id))
        return model_id

    def _ids(self) -> list[str]:
        return self._store.list_folder("models")

    def _find(self, item_id: str) -> ModelInfo | None:
        return self._store.read_record(_record_key(item_id), ModelInfo)

    def _claim_version(self, name: str, model_id: str) -> int:
        number = max(self._version_numbers(name), default=1)
        while True:
            self._store.create_record(f"{_name_folder(name)}/{number}", Version(model=model_id))
            if self._model_of(name, number) == model_id:
                return number
            number += 1

    def _model_of(self, name: str, number: int) -> str:
        if version := self._store.read_record(f"{_name_folder(name)}/{number}", Version):
            return version.model
        raise NotFound(f"There is no model '{name}@{number}'.")

    def _version_numbers(self, name: str) -> list[int]:
        """Newest first."""
        return sorted(
            map(int, filter(str.isdigit, self._store.list_folder(_name_folder(name)))), reverse=True
        )


def _record_key(model_id: str) -> str:
    return f"models/{model_id}"


def _file_key(model_id: str) -> str:
    return f"model-files/{model_id}.cellsvm"


def _name_folder(name: str) -> str:
    # Capitals are spelt out because macOS folders ignore case.
    return "names/" + re.sub("[A-Z]", lambda capital: "+" + capital[0].lower(), name)
