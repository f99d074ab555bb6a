"""`cellsvm models`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from cellsvm_cli.failure import BAD_USAGE, Failure
from cellsvm_cli.files import add_output_flag, check_writable, new_file, source_of
from cellsvm_cli.flags import add_flags, add_reading_flags, as_keywords, chosen
from cellsvm_cli.service import actions_of, add_limit_flag, connect, is_local
from cellsvm_cli.terminal import printable, sections, show, table
from cellsvm_cli.wording import comparison_text, inputs_text, metric_name, origin_text, ref_of, summary_text
from cellsvm_schema.analysis import Selection
from cellsvm_schema.lifecycle import CompareOptions
from cellsvm_schema.reading import ReadOptions
from cellsvm_schema.report import Summary
from cellsvm_schema.resources import ModelInfo
from cellsvm_schema.serving import Alias

if TYPE_CHECKING:
    from cellsvm.model import Model


def add_arguments(parser: ArgumentParser) -> None:
    add = actions_of(parser)
    (own := add("list", list_all)).add_argument("name", nargs="?", metavar="NAME", help="Only its versions.")
    add_limit_flag(own)
    add("names", list_names)
    _add_model(add("show", describe), may_be_file=True)
    (own := add("import", upload)).add_argument("file", type=Path, metavar="FILE")
    own.add_argument("--name", help="The name to serve it under.")
    add_output_flag(_add_model(add("download", download)), "MODEL_FILE", "Where to save the model.")
    own = _add_model(add("select", select), may_be_file=True)
    add_output_flag(own, "MODEL_FILE", "Where to save the model.")
    add_flags(own, Selection, "the new decision")
    _add_model(add("alias", set_alias)).add_argument("alias", metavar="ALIAS")
    (own := _add_model(add("promote", promote))).add_argument("alias", metavar="ALIAS")
    own.add_argument("--if-better-on", type=Path, required=True, metavar="FILE", help="Labelled rows.")
    add_flags(own, CompareOptions, "what decides")
    add_reading_flags(own)
    for name, action in {"rollback": rollback, "history": list_history, "unalias": delete_alias}.items():
        add(name, action).add_argument("alias", metavar="NAME@ALIAS")
    add("delete", delete).add_argument("models", nargs="+", metavar="MODEL")


def list_all(arguments: Namespace) -> None:
    """List the models, newest first."""
    with connect(arguments) as client:
        listed = client.versions(arguments.name) if arguments.name else client.models()
        found = list(islice(listed, arguments.limit))
    rows = (
        (
            model.id,
            model.name and ref_of(model),
            model.scenario,
            model.target,
            held and metric_name(held, model.origin),
            held and held.estimate,
            model.created,
        )
        for model in found
        for held in [model.summary.validation]
    )
    headings = "ID", "NAME", "SCENARIO", "TARGET", "METRIC", "HELD OUT", "CREATED"
    show(arguments, found, lambda: table(rows, *headings))


def list_names(arguments: Namespace) -> None:
    """List the names, each with its newest version and its aliases."""
    with connect(arguments) as client:
        found = list(client.names())
    rows = (
        (each.name, each.version, [f"{alias}={at}" for alias, at in each.aliases.items()]) for each in found
    )
    show(arguments, found, lambda: table(rows, "NAME", "VERSION", "ALIASES"))


def describe(arguments: Namespace) -> None:
    """Show a model's summary, its origin and its inputs."""
    if is_local(arguments, arguments.model):
        from cellsvm_cli.local import model_in

        _show_file(arguments, model_in(arguments.model), arguments.model)
    else:
        with connect(arguments) as client:
            _show(arguments, client.model(arguments.model).info)


def upload(arguments: Namespace) -> None:
    """Serve a model file: cellsvm's, LIBSVM's or SVMlight's."""
    with connect(arguments) as client:
        _show(arguments, client.import_model(source_of(arguments.file), arguments.name).info)


def download(arguments: Namespace) -> None:
    """Save a served model's file."""
    with connect(arguments) as client:
        model = client.model(arguments.model)
        model.save(path := _output(arguments, Path(model.info.name or model.id).name))
    show(arguments, {"model": model.id, "file": str(path)}, lambda: printable(str(path)))


def select(arguments: Namespace) -> None:
    """Make a new model that decides by another threshold or by costs, without training."""
    selection = chosen(arguments, Selection)
    if is_local(arguments, arguments.model):
        from cellsvm import analysis
        from cellsvm_cli.local import model_in

        model = analysis.select(model_in(arguments.model), selection)
        model.save(path := _output(arguments, Path(arguments.model).stem))
        _show_file(arguments, model, str(path))
        return
    if arguments.output:
        check_writable(arguments.output, "-o")
    with connect(arguments) as client:
        selected = client.model(arguments.model).select(**as_keywords(selection))
        if arguments.output:
            selected.save(arguments.output)
    _show(arguments, selected.info)


def set_alias(arguments: Namespace) -> None:
    """Make NAME@ALIAS mean this version of its name."""
    with connect(arguments) as client:
        moved = client.model(arguments.model).set_alias(arguments.alias)
    show(arguments, moved, lambda: _alias_text(moved))


def promote(arguments: Namespace) -> None:
    """Move NAME@ALIAS to this version if labelled rows show that it is better, and fail otherwise."""
    options = as_keywords(chosen(arguments, ReadOptions), chosen(arguments, CompareOptions))
    with connect(arguments) as client:
        model = client.model(arguments.model)
        found = model.promote(arguments.alias, source_of(arguments.if_better_on), **options)
    evidence = comparison_text(found.comparison) if found.comparison else ""
    show(arguments, found, lambda: sections(evidence, _alias_text(found.alias)))
    if not found.promoted:
        raise Failure(f"The rows do not show that {arguments.model} is better, so the alias has not moved.")


def rollback(arguments: Namespace) -> None:
    """Undo an alias's last move."""
    with connect(arguments) as client:
        moved = client.rollback(*_name_and_alias(arguments))
    show(arguments, moved, lambda: _alias_text(moved))


def list_history(arguments: Namespace) -> None:
    """List an alias's moves, newest first."""
    with connect(arguments) as client:
        found = list(client.history(*_name_and_alias(arguments)))
    rows = ((each.moved, each.action, each.version, each.model) for each in found)
    show(arguments, found, lambda: table(rows, "MOVED", "ACTION", "VERSION", "MODEL"))


def delete_alias(arguments: Namespace) -> None:
    """Delete an alias. The version that it meant stays."""
    with connect(arguments) as client:
        client.delete_alias(*_name_and_alias(arguments))
    show(arguments, {"deleted": [arguments.alias]}, lambda: arguments.alias)


def delete(arguments: Namespace) -> None:
    """Delete models. A name alone means only its newest version."""
    from cellsvm_client import ApiError

    models = {}
    with connect(arguments) as client:
        for ref in arguments.models:
            try:
                model = client.model(ref)
                models[model.id] = ref_of(model.info)
            except ApiError as error:
                if "is damaged" not in str(error):
                    raise
                models[ref] = ref
        for ref in models:
            client.delete_model(ref)
    show(arguments, {"deleted": list(models)}, lambda: table([ref] for ref in models.values()))


def _name_and_alias(arguments: Namespace) -> tuple[str, str]:
    name, _, alias = arguments.alias.partition("@")
    if not alias:
        raise Failure(f"Give the alias with its name, as in bank@{name}.", BAD_USAGE)
    return name, alias


def _alias_text(held: Alias) -> str:
    return printable(f"{held.name}@{held.alias} is version {held.version}.")


def _add_model(parser: ArgumentParser, *, may_be_file: bool = False) -> ArgumentParser:
    kinds = "A model file, or an id" if may_be_file else "An id"
    parser.add_argument("model", metavar="MODEL", help=f"{kinds}, name, name@version or name@alias.")
    return parser


def _output(arguments: Namespace, stem: str) -> Path:
    check_writable(path := arguments.output or new_file(stem, ".cellsvm"), "-o")
    return Path(path)


def _show(arguments: Namespace, model: ModelInfo) -> None:
    name = model.name and ref_of(model)
    first = {"id": model.id, "name": name, "created": model.created, "target": model.target}
    show(arguments, model, lambda: _text(model, model.summary, first))


def _show_file(arguments: Namespace, model: "Model", file: str) -> None:
    first, summary = {"file": file, "target": model.target}, model.report.summary
    found = {**first, "inputs": model.inputs, "summary": summary, "origin": model.origin}
    show(arguments, found, lambda: _text(model, summary, first))


def _text(model: "Model | ModelInfo", summary: Summary, first: Mapping[str, object]) -> str:
    return sections(
        summary_text(summary, model.origin, first), origin_text(model.origin), inputs_text(model.inputs)
    )
