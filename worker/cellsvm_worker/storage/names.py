"""The records behind `name@3` and `name@alias`. Each is created once: an alias means its latest move."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel

from cellsvm_schema.lifecycle import AliasChange, Comparison
from cellsvm_schema.resources import Page
from cellsvm_schema.serving import Alias
from cellsvm_worker.errors import Damaged
from cellsvm_worker.storage.catalogue import page_of
from cellsvm_worker.storage.store import Store

SPARE_REMOVAL = "spares/alias-removal"


class Version(BaseModel):
    """Outlives its model, so that a number is never used twice."""

    model: str


class Move(BaseModel):
    to: Alias | None  # None removes the alias
    action: Literal["set", "promote", "rollback"] = "set"
    moved: datetime | None = None
    comparison: Comparison | None = None
    key: str | None = None  # the hash of the Idempotency-Key that made it

    def described(self) -> AliasChange:
        if self.to is None:
            return AliasChange(action="delete", moved=self.moved)
        return AliasChange(**dict(self.to), action=self.action, comparison=self.comparison)


def not_undone(moves: Iterable[Move]) -> list[Alias | None]:
    """What the alias has meant, oldest first. A rollback takes the last away, so the next goes further."""
    meant: list[Alias | None] = []
    for move in moves:
        if move.action == "rollback":
            del meant[-1:]
        elif not meant or (meant[-1] and meant[-1].model) != (move.to and move.to.model):
            meant.append(move.to)
    return meant


class Names:
    """Callers check that names and aliases are well formed, since they become parts of keys."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def keep_spares(self) -> None:
        self._store.create_record(SPARE_REMOVAL, Move(to=None))

    def all(self) -> list[str]:
        return [_unspelt(folder) for folder in self._store.list_subfolders("names")]

    def versions(self, name: str) -> list[int]:
        """Newest first, those of deleted models too."""
        numbers = filter(str.isdigit, self._store.list_folder(f"names/{_spelt(name)}"))
        return sorted(map(int, numbers), reverse=True)

    def model_of(self, name: str, number: int) -> str | None:
        version = self._store.read_record(f"names/{_spelt(name)}/{number}", Version)
        return version.model if version else None

    def claim_version(self, name: str, model_id: str) -> int:
        number = max(self.versions(name), default=1)
        while True:
            self._store.create_record(f"names/{_spelt(name)}/{number}", Version(model=model_id))
            with suppress(Damaged):
                if self.model_of(name, number) == model_id:
                    return number
            number += 1

    def mend_version(self, name: str, number: int, model_id: str) -> None:
        """Replace a record that is damaged."""
        self._store.delete(key := f"names/{_spelt(name)}/{number}")
        self._store.create_record(key, Version(model=model_id))

    def alias(self, name: str, alias: str) -> Alias | None:
        number = self._last_move(name, alias)
        move = self._read_move(name, alias, number) if number else None
        return move.to if move else None

    def aliases(self, name: str) -> Page[Alias]:
        spelt = self._store.list_subfolders(f"aliases/{_spelt(name)}")
        return page_of(sorted(map(_unspelt, spelt)), lambda alias: self.alias(name, alias))

    def point(self, name: str, alias: str, version: int, model_id: str) -> Alias:
        target = Alias(name=name, alias=alias, version=version, model=model_id, moved=datetime.now(UTC))
        self.move(name, alias, target)
        return target

    def move(self, name: str, alias: str, target: Alias | None) -> None:
        number, spare = self._last_move(name, alias) + 1, None if target else SPARE_REMOVAL
        while not self.record(name, alias, number, Move(to=target, moved=datetime.now(UTC)), spare):
            number += 1

    def record(self, name: str, alias: str, number: int, move: Move, spare: str | None = None) -> bool:
        """False if another move has taken that number."""
        return self._store.create_record(f"{_moves(name, alias)}/{number}", move, spare=spare)

    def moves(self, name: str, alias: str) -> dict[int, Move]:
        """By number, oldest first. A damaged one counts as a removal, so that no rollback goes past it."""
        moves = {}
        for number in range(1, self._last_move(name, alias) + 1):
            try:
                if move := self._read_move(name, alias, number):
                    moves[number] = move
            except Damaged:
                moves[number] = Move(to=None)
        return moves

    def history(self, name: str, alias: str) -> Page[AliasChange]:
        def described(number: str) -> AliasChange | None:
            return move.described() if (move := self._read_move(name, alias, int(number))) else None

        return page_of(map(str, range(self._last_move(name, alias), 0, -1)), described)

    def _read_move(self, name: str, alias: str, number: int) -> Move | None:
        return self._store.read_record(f"{_moves(name, alias)}/{number}", Move)

    def _last_move(self, name: str, alias: str) -> int:
        return max(map(int, filter(str.isdigit, self._store.list_folder(_moves(name, alias)))), default=0)


def _moves(name: str, alias: str) -> str:
    return f"aliases/{_spelt(name)}/{_spelt(alias)}"


def _spelt(name: str) -> str:
    """Capitals are spelt out because macOS folders ignore case."""
    return re.sub("[A-Z]", lambda capital: "+" + capital[0].lower(), name)


def _unspelt(folder: str) -> str:
    return re.sub(r"\+([a-z])", lambda capital: capital[1].upper(), folder)
