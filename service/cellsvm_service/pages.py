"""The web console and /docs: static files, open to all, that load nothing from any other origin."""

import os
from pathlib import Path
from typing import Any, get_args

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from cellsvm.report import page
from cellsvm_schema.config import APPLIES_TO, UNSUPERVISED, VALUE_APPLIES_TO, Config
from cellsvm_schema.lifecycle import ComparedMetric
from cellsvm_schema.reading import ReadOptions
from cellsvm_service.edge.rules import open_to_all

WEB = Path(__file__).with_name("web")
# Revalidated, so that an upgrade never leaves a browser with a mix of old and new modules.
HEADERS = {"Cache-Control": "no-cache", "X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin"}


class Assets(StaticFiles):
    """Serves the files that are listed here, so no request's path reaches the file system."""

    def __init__(self) -> None:
        super().__init__()
        swagger = page.folder_of("fastapi_offline") / "static"
        folders = {
            "console": [path for path in WEB.iterdir() if path.suffix != ".html"],
            "report": list(page.WEB.iterdir()),
            "vendor": [page.chart_library(), swagger / "swagger-ui-bundle.js", swagger / "swagger-ui.css"],
        }
        self._files = {f"{folder}/{path.name}": path for folder, paths in folders.items() for path in paths}

    def lookup_path(self, path: str) -> tuple[str, os.stat_result | None]:
        file = self._files.get(path)
        return (str(file), file.stat()) if file else ("", None)

    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers.update(HEADERS)
        return response


def add_pages(app: FastAPI) -> None:
    for path, endpoint in {"/": console, "/docs": docs, "/options.json": options}.items():
        app.add_api_route(path, open_to_all(endpoint), methods=["GET", "HEAD"], include_in_schema=False)
    app.mount("/static", Assets())


def console() -> Response:
    return _page("console.html")


def docs() -> Response:
    return _page("docs.html")


def options() -> Response:
    """What the console builds its forms from, so that no option is declared twice."""
    training = Config.model_json_schema()["properties"]
    for name, scenarios in APPLIES_TO.items():
        training[name]["scenarios"] = sorted(scenarios)
    for (name, value), scenarios in VALUE_APPLIES_TO.items():
        training[name].setdefault("value_scenarios", {})[value] = sorted(scenarios)
    reading = ReadOptions.model_json_schema()["properties"]
    forms = {"training": training, "reading": reading, "without_target": sorted(UNSUPERVISED)}
    return JSONResponse(forms | {"compared_metrics": get_args(ComparedMetric)}, headers=HEADERS)


def _page(name: str) -> Response:
    policy = (
        f"default-src 'none'; script-src 'self'; style-src 'self' {page.chart_styles()}; "
        "img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    )
    return FileResponse(WEB / name, headers={**HEADERS, "Content-Security-Policy": policy})
