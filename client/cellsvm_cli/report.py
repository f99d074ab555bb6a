"""`cellsvm report`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from cellsvm_cli.files import add_output_flag, check_writable, new_file
from cellsvm_cli.service import FILE_OR_SERVICE, add_url_flag, connect, is_served
from cellsvm_cli.terminal import printable, show
from cellsvm_schema.saving import replacing

if TYPE_CHECKING:
    from cellsvm_schema.report import Report


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="A model file; with --url, an id or a name.")
    add_url_flag(parser, FILE_OR_SERVICE)
    form = parser.add_mutually_exclusive_group()
    add_output_flag(form, "HTML_FILE", "Unset: a new file here, named after the model.")
    form.add_argument("--json", action="store_true", help="Print the report as JSON, and save nothing.")


def run(arguments: Namespace) -> None:
    from cellsvm_cli.wording import ref_of

    if is_served(arguments):
        with connect(arguments) as client:
            model = client.model(arguments.model)
            report, title = model.report(), ref_of(model.info)
    else:
        from cellsvm_cli.local import model_in

        report, title = model_in(arguments.model).report, Path(arguments.model).stem
    path = arguments.output or new_file(Path(title).name, ".html")
    if not arguments.json:
        check_writable(path, "-o", model=None if is_served(arguments) else Path(arguments.model))
        save_report(report, title, path)
    show(arguments, report, lambda: printable(str(path)))


def save_report(report: "Report", title: str, path: Path) -> None:
    from cellsvm.report.page import report_page

    with replacing(path) as file:
        file.write(report_page(report, title).encode(errors="replace"))
