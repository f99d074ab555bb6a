"""Flags made from pydantic models, so that an option is declared once."""

import json
from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ByteSize, SecretStr, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from cellsvm_schema.reading import ReadOptions

Options = TypeVar("Options", bound=BaseModel)


def add_flags(parser: ArgumentParser, model: type[BaseModel], title: str, *, skip: str = "") -> None:
    group = parser.add_argument_group(title)
    for name, field in model.model_fields.items():
        kinds = list(_parts(field.annotation))
        if name == skip or SecretStr in kinds:  # others can read a command line, so secrets have no flag
            continue
        flag, text = "--" + name.replace("_", "-"), _help(field)
        if bool in kinds:
            group.add_argument(flag, action=BooleanOptionalAction, default=SUPPRESS, help=text)
        else:
            action = "append" if get_origin(field.annotation) is tuple else "store"
            group.add_argument(
                flag, action=action, default=SUPPRESS, help=text, metavar=_metavar(name, kinds)
            )


def given(arguments: Namespace, model: type[BaseModel]) -> dict[str, Any]:
    """The values of those of the model's flags that were used."""
    values: dict[str, Any] = {}
    for name, field in model.model_fields.items():
        match getattr(arguments, name, None):
            case bool(switch):
                values[name] = switch
            case str(text):
                values[name] = _parse(text, field)
            case list(texts):
                values[name] = [item for text in texts for item in _parse_list(text)]
    return values


def chosen(arguments: Namespace, model: type[Options]) -> Options:
    return model(**given(arguments, model))


def as_keywords(*option_sets: BaseModel) -> dict[str, Any]:
    return {
        name: value for each in option_sets for name, value in each.model_dump(exclude_unset=True).items()
    }


def add_reading_flags(parser: ArgumentParser) -> None:
    add_flags(parser, ReadOptions, "reading options, found from the file unless given")


def _parse(text: str, field: FieldInfo) -> Any:
    """The text itself if the field takes it; else its JSON, or its items, for the model to judge."""
    with suppress(ValidationError):
        return TypeAdapter(field.annotation or str).validate_python(text)
    with suppress(ValueError):
        return json.loads(text)
    return _parse_list(text) if "," in text else text


def _parse_list(text: str) -> list[Any]:
    with suppress(ValueError):
        if isinstance(items := json.loads(text), list):
            return items
    return text.split(",")


def _parts(annotation: Any) -> Iterator[Any]:
    yield annotation
    if get_origin(annotation) not in (Literal, dict):
        for argument in get_args(annotation):
            yield from _parts(argument)


def _metavar(name: str, kinds: list[Any]) -> str:
    words = [str(word) for kind in kinds if get_origin(kind) is Literal for word in get_args(kind)]
    origins = {get_origin(kind) for kind in kinds}
    if dict in origins:
        words.append("JSON")
    if str in kinds or Path in kinds or ByteSize in kinds:
        words.append(name.upper())
    elif int in kinds or float in kinds:
        words.append("N")
    return "|".join(words) + ("[,...]" if origins & {list, tuple} else "")


def _help(field: FieldInfo) -> str:
    default = field.default
    if isinstance(default, tuple):
        default = ",".join(map(str, default))
    elif isinstance(default, ByteSize):
        default = default.human_readable()
    shown = f" Default: {default}." if default or type(default) is int else ""
    return ((field.description or "") + shown).replace("%", "%%")
