"""`cellsvm models`."""

from argparse import ArgumentParser, Namespace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from cellsvm_cli.failure import BAD_USAGE, Failure
from cellsvm_cli.files import check_writable, new_file, source_of
from cellsvm_cli.flags import add_flags, as_keywords, chosen
from cellsvm_cli.service import actions_of, add_limit_flag, connect, is_local
from cellsvm_cli.terminal import printable, sections, show, table
from cellsvm_cli.wording import inputs_text, ref_of, summary_text
from cellsvm_schema.analysis import Selection
from cellsvm_schema.resources import ModelInfo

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
    _add_output(_add_model(add("download", download)))
    _add_output(own := _add_model(add("select", select), may_be_file=True))
    add_flags(own, Selection, "the new decision")
    _add_model(add("alias", set_alias)).add_argument("alias", metavar="ALIAS")
    add("unalias", delete_alias).add_argument("alias", metavar="NAME@ALIAS")
    add("delete", delete).add_argument("models", nargs="+", metavar="MODEL")


def list_all(arguments: Namespace) -> None:
    """List the models, newest first."""
    with connect(arguments) as client:
        found = list(
            islice(client.versions(arguments.name) if arguments.name else client.models(), arguments.limit)
        )
    rows = (
        (
            model.id,
            model.name and ref_of(model),
            model.scenario,
            model.target,
            held and held.estimate,
            model.created,
        )
        for model in found
        for held in [model.summary.validation]
    )
    show(arguments, found, lambda: table(rows, "ID", "NAME", "SCENARIO", "TARGET", "ERROR", "CREATED"))


def list_names(arguments: Namespace) -> None:
    """List the names, each with its newest version and its aliases."""
    with connect(arguments) as client:
        found = list(client.names())
    rows = (
        (each.name, each.version, [f"{alias}={at}" for alias, at in each.aliases.items()]) for each in found
    )
    show(arguments, found, lambda: table(rows, "NAME", "VERSION", "ALIASES"))


def describe(arguments: Namespace) -> None:
    """Show a model's summary and its inputs."""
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
    show(arguments, moved, lambda: printable(f"{moved.name}@{moved.alias} is version {moved.version}."))


def delete_alias(arguments: Namespace) -> None:
    """Delete an alias. The version that it meant stays."""
    name, _, alias = arguments.alias.partition("@")
    if not alias:
        raise Failure(f"Give the alias with its name, as in bank@{name}.", BAD_USAGE)
    with connect(arguments) as client:
        client.delete_alias(name, alias)
    show(arguments, {"deleted": [arguments.alias]}, lambda: arguments.alias)


def delete(arguments: Namespace) -> None:
    """Delete models. A name alone means only its newest version."""
    with connect(arguments) as client:
        models = {model.id: model for model in map(client.model, arguments.models)}
        for model in models.values():
            model.delete()
    show(
        arguments, {"deleted": list(models)}, lambda: table([ref_of(model.info)] for model in models.values())
    )


def _add_model(parser: ArgumentParser, *, may_be_file: bool = False) -> ArgumentParser:
    kinds = "A model file, or an id" if may_be_file else "An id"
    parser.add_argument("model", metavar="MODEL", help=f"{kinds}, name, name@version or name@alias.")
    return parser


def _add_output(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, metavar="MODEL_FILE", help="Where to save the model.")


def _output(arguments: Namespace, stem: str) -> Path:
    check_writable(path := arguments.output or new_file(stem, ".cellsvm"), "-o")
    return Path(path)


def _show(arguments: Namespace, model: ModelInfo) -> None:
    first = {
        "id": model.id,
        "name": model.name and ref_of(model),
        "created": model.created,
        "target": model.target,
    }
    show(arguments, model, lambda: sections(summary_text(model.summary, first), inputs_text(model.inputs)))


def _show_file(arguments: Namespace, model: "Model", file: str) -> None:
    first, summary = {"file": file, "target": model.target}, model.report.summary
    found = {**first, "inputs": model.inputs, "summary": summary}
    show(arguments, found, lambda: sections(summary_text(summary, first), inputs_text(model.inputs)))
