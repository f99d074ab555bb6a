"""Stored models. A file is staged first; publishing gives it a version and makes it visible."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from cellsvm.core.record_file import file_chunks, open_file, verify_file
from cellsvm.model import Model
from cellsvm_schema.lifecycle import AliasChange, Comparison, Origin, Promotion
from cellsvm_schema.names import is_id, is_name, new_id
from cellsvm_schema.resources import ModelInfo, Page
from cellsvm_schema.serving import Alias, NameInfo
from cellsvm_worker.errors import Conflict, Damaged, NotFound
from cellsvm_worker.storage.catalogue import Catalogue, page_of
from cellsvm_worker.storage.idempotency import Ticket
from cellsvm_worker.storage.model_files import ModelFile, with_files
from cellsvm_worker.storage.names import Move, Names, not_undone
from cellsvm_worker.storage.store import Store

LOADED_PER_STORED = 3  # a cell's memory once it has been used, for each of its bytes in the file


class Models(Catalogue[ModelInfo]):
    kind = "model"

    def __init__(self, store: Store, recall: Callable[[str], Origin | None] = lambda _: None) -> None:
        """`recall` gives what is known of the origin of a model whose record has none."""
        self._store = store
        self._recall = recall
        self._names = Names(store)
        self._gone: set[tuple[str, int]] = set()  # versions that can never come back

    def add(self, make: Callable[[], Model], name: str | None, ticket: Ticket) -> ModelInfo:
        """Store and publish a model that no job made."""
        if (earlier := ticket.earlier()) and (info := self._find(earlier)):
            return info
        model = make()
        self.file(model_id := ticket.claim()).put_whole(file_chunks(model))
        return self.publish(model_id, name)

    def file(self, model_id: str) -> ModelFile:
        return ModelFile(self._store, model_id)

    def publish(self, model_id: str, name: str | None) -> ModelInfo:
        """Safe to repeat. It describes the staged file, whichever attempt wrote that."""
        if published := self._find(model_id):
            return published
        model, file_bytes = self.load(model_id, room=0)
        self.file(model_id).trim()
        info = ModelInfo(
            id=model_id,
            name=name,
            version=self._names.claim_version(name, model_id) if name else None,
            created=datetime.now(UTC),
            scenario=model.scenario,
            target=model.target,
            inputs=model.inputs,
            classes=model.classes,
            levels=model.levels,
            file_bytes=file_bytes,
            summary=model.report.summary,
            warnings=model.report.warnings,
            origin=model.origin,
        )
        return info if self._store.create_record(_record_key(model_id), info) else self.get(model_id)

    def discard_unpublished(self, model_id: str) -> None:
        if not self._store.has(_record_key(model_id)):
            self.file(model_id).delete()

    def resolve(self, ref: str) -> ModelInfo:
        """`ref` is an id, a name (its newest version), `name@version` or `name@alias`."""
        if is_id(ref, "model"):
            return self.get(ref)
        name, has_suffix, suffix = ref.partition("@")
        info = None
        if is_name(name) and not has_suffix:
            info = next(self._versions(name), None)
        elif is_name(name) and is_name(suffix):
            # Between the two reads, the alias may move on and its old model be deleted.
            info = self._aliased(name, suffix) or self._aliased(name, suffix)
        elif is_name(name) and re.fullmatch("[1-9][0-9]{0,17}", suffix):
            info = self._version(name, int(suffix))
        if info is None:
            raise NotFound(
                f"There is no model {ref[:140]!r}. Give a model's id, its name, name@version or name@alias."
            )
        return info

    def load(self, model_id: str, room: int) -> tuple[Model, int]:
        """The model, and the size of its file. If it needs more memory than `room`, it takes half of that.

        Its cells then stay in the store, and are read when they are needed.
        """
        source = self.file(model_id).source()
        is_small = LOADED_PER_STORED * source.size <= room
        return open_file(Model, source, None if is_small else room // (2 * LOADED_PER_STORED)), source.size

    def sweep(self, age: timedelta, expected: set[str]) -> None:
        """Remove the files whose publication or deletion was interrupted."""
        for model_id in with_files(self._store, age, apart_from=expected | set(self._ids())):
            self.discard_unpublished(model_id)

    def stream_file(self, model_id: str) -> Iterable[bytes]:
        """It is checked beforehand, since an answer that has begun cannot say why it ends."""
        verify_file((file := self.file(model_id)).source())
        return file.stream()

    def delete(self, ref: str, refuse_if_needed: Callable[[str], None]) -> str:
        """Returns the id of the model that went."""
        try:
            info = self.resolve(ref)
            model_id, names = info.id, [info.name] if info.name else []
        except Damaged:
            model_id, names = self._id_despite_damage(ref), self._names.all()

        def refuse_if_used() -> None:
            refuse_if_needed(model_id)
            for held in (held for name in names for held in self._names.aliases(name).items):
                if held.model == model_id:
                    raise Conflict(
                        f"The alias {held.name}@{held.alias} means this model, so deleting it would fail "
                        "requests. Move or delete the alias first."
                    )

        self._store.delete_unless(_record_key(model_id), refuse_if_used)
        self.file(model_id).delete()
        return model_id

    def page_of_names(self, limit: int, after: str | None) -> Page[NameInfo]:
        later = sorted(name for name in self._names.all() if name > (after or ""))
        return page_of(later, self._describe, limit)

    def page_of_versions(self, name: str, limit: int, after: str | None) -> Page[ModelInfo]:
        self._require_name(name)
        below = int(after) if after and after.isdecimal() and len(after) < 19 else None
        numbers = (str(number) for number in self._names.versions(name) if below is None or number < below)
        return page_of(numbers, lambda number: self._version(name, int(number)), limit)

    def aliases(self, name: str) -> Page[Alias]:
        self._require_name(name)
        return self._names.aliases(name)

    def set_alias(self, name: str, alias: str, version: int) -> Alias:
        self._require_name(name)
        before, info = None, self.resolve(f"{name}@{version}")
        with suppress(Damaged):
            before = self._names.alias(name, alias)
        return self._unless_deleted(self._names.point(name, alias, version, info.id), before)

    def promote(self, info: ModelInfo, alias: str, compare_with: Callable[[str], Comparison]) -> Promotion:
        """Moves the alias only from the very model that this one did better than. Safe to repeat."""
        if info.name is None or info.version is None:
            raise Conflict(f"{info.id} has no name, so it can have no alias. Train or import it with one.")
        moves = self._moves(info.name, alias)
        if (held := moves[max(moves)].to) is None:
            raise _no_alias(info.name, alias)
        if held.model == info.id:
            return Promotion(promoted=True, alias=held, comparison=moves[max(moves)].comparison)
        if (comparison := compare_with(held.model)).verdict != "better":
            return Promotion(promoted=False, alias=held, comparison=comparison)
        target = held.model_copy(update={"version": info.version, "model": info.id})
        moved = self._move_after(moves, target, action="promote", comparison=comparison)
        return Promotion(promoted=True, alias=moved, comparison=comparison)

    def rollback(self, name: str, alias: str, key: str | None) -> Alias:
        """With the same `key`, a second call undoes nothing more."""
        moves, key = self._moves(name, alias), key and hashlib.sha256(key.encode()).hexdigest()
        if earlier := next((move.to for move in moves.values() if key and move.key == key), None):
            return earlier
        if (target := [None, None, *not_undone(moves.values())][-2]) is None:
            raise Conflict(f"{name}@{alias} meant no version before this one, so there is none to return to.")
        if self._find(target.model) is None:
            raise Conflict(f"{name}@{target.version}, which the alias meant before, has been deleted.")
        return self._move_after(moves, target, action="rollback", key=key)

    def history(self, name: str, alias: str) -> Page[AliasChange]:
        self._moves(name, alias)
        return self._names.history(name, alias)

    def _moves(self, name: str, alias: str) -> dict[int, Move]:
        if not (is_name(name) and is_name(alias) and (moves := self._names.moves(name, alias))):
            raise _no_alias(name, alias)
        return moves

    def _move_after(self, moves: dict[int, Move], target: Alias, **why: Any) -> Alias:
        target = target.model_copy(update={"moved": datetime.now(UTC)})
        if not self._names.record(target.name, target.alias, max(moves) + 1, Move(to=target, **why)):
            raise Conflict(f"{target.name}@{target.alias} was moved meanwhile. Check it, and ask again.")
        return self._unless_deleted(target, moves[max(moves)].to)

    def _unless_deleted(self, moved: Alias, before: Alias | None) -> Alias:
        if self._find(moved.model) is None:
            self._names.move(moved.name, moved.alias, before)
            raise Conflict(
                f"{moved.name}@{moved.version} was deleted meanwhile, so the alias stays where it was."
            )
        return moved

    def delete_alias(self, name: str, alias: str) -> None:
        with suppress(Damaged):
            if not (is_name(name) and is_name(alias) and self._names.alias(name, alias)):
                raise _no_alias(name, alias)
        self._names.move(name, alias, None)

    def _id_despite_damage(self, ref: str) -> str:
        """What `ref` means, though the record of its model or of its version cannot be read."""
        name, _, suffix = ref.partition("@")
        if is_id(ref, "model"):
            return ref
        if is_name(suffix) and (alias := self._names.alias(name, suffix)):
            return alias.model
        number = int(suffix or self.page_of_versions(name, 1, None).damaged[0])
        with suppress(Damaged):
            if model_id := self._names.model_of(name, number):
                return model_id
        owners = (
            info.id for info in self.page(None, None).items if (info.name, info.version) == (name, number)
        )
        self._names.mend_version(name, number, model_id := next(owners, new_id("model")))
        return model_id

    def _ids(self) -> list[str]:
        return self._store.list_folder("models")

    def _find(self, item_id: str) -> ModelInfo | None:
        info = self._store.read_record(_record_key(item_id), ModelInfo)
        return info if not info or info.origin else info.model_copy(update={"origin": self._recall(item_id)})

    def _version(self, name: str, number: int) -> ModelInfo | None:
        model_id = self._names.model_of(name, number)
        info = self._find(model_id) if model_id else None
        return info if info and info.version == number else None

    def _aliased(self, name: str, alias: str) -> ModelInfo | None:
        found = self._names.alias(name, alias)
        return self._find(found.model) if found else None

    def _versions(self, name: str) -> Iterator[ModelInfo]:
        """Newest first. One with no record may yet be published if it has a file, or the highest number."""
        for place, number in enumerate(self._names.versions(name)):
            if (name, number) in self._gone:
                continue
            if info := self._version(name, number):
                yield info
            elif place and (owner := self._names.model_of(name, number)) and not self.file(owner).exists():
                self._gone.add((name, number))

    def _describe(self, name: str) -> NameInfo | None:
        if (newest := next(self._versions(name), None)) is None or newest.version is None:
            return None
        if (found := self._names.aliases(name)).damaged:
            raise Damaged(f"The record of the alias {name}@{found.damaged[0]} is damaged.")
        aliases = {held.alias: held.version for held in found.items}
        return NameInfo(name=name, version=newest.version, model=newest.id, aliases=aliases)

    def _require_name(self, name: str) -> None:
        with suppress(Damaged):
            if not is_name(name) or next(self._versions(name), None) is None:
                raise NotFound(f"No model has the name {name[:80]!r}. Give a name, not an id or a version.")


def _no_alias(name: str, alias: str) -> NotFound:
    return NotFound(f"There is no alias {f'{name}@{alias}'[:140]!r}. An alias is made by setting it.")


def _record_key(model_id: str) -> str:
    return f"models/{model_id}"
