"""A report as one HTML file that needs no server and no network. The console draws with the same scripts."""

import base64
import hashlib
import html
import re
from datetime import UTC, datetime
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from cellsvm_schema.report import Report

WEB = Path(__file__).with_name("web")

_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(\w+\.js)";\n', re.MULTILINE)
_MAP_STYLE = re.compile(r"`(\.maplibregl-map\{[^`]*)`")
_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>{style}</style>
</head>
<body>
<main>
<div><h1>{title}</h1><p class="subtitle">{subtitle}</p></div>
<noscript>This report needs JavaScript.</noscript>
</main>
<script type="application/json" id="report">{report}</script>
<script>{charts}</script>
<script type="module">{script}</script>
</body>
</html>
"""


def report_page(
    report: Report, title: str = "Model report", *, target: str | None = None, stored: datetime | None = None
) -> str:
    """Write it as UTF-8. It is about 5 MB, nearly all of which is the chart library."""
    event, moment = ("Model stored", stored) if stored else ("Report saved", datetime.now(UTC))
    dated = f"{event} on {moment:%Y-%m-%d at %H:%M %Z}"
    return _PAGE.format(
        policy=page_policy(),
        title=html.escape(title),
        subtitle=html.escape(dated if target is None else f"Target: {target} · {dated}"),
        style=_read(WEB / "report.css"),
        report=report.model_dump_json().replace("<", "\\u003c"),  # or a label could end the element
        charts=_read(chart_library()),
        script=_script(),
    )


@cache
def page_policy() -> str:
    """The page's Content-Security-Policy: its own scripts and styles, and no request at all."""
    return (
        f"default-src 'none'; script-src {_hashes(_read(chart_library()), _script())}; "
        f"style-src {_hashes(_read(WEB / 'report.css'))} {chart_styles()}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )


@cache
def chart_styles() -> str:
    """What plotly.js adds: empty style elements and attributes, filled by script, and its maps' sheet."""
    return f"'unsafe-hashes' {_hashes('', *_MAP_STYLE.findall(_read(chart_library())))}"


def chart_library() -> Path:
    return folder_of("plotly") / "package_data" / "plotly.min.js"


def folder_of(package: str) -> Path:
    """Without importing it."""
    found = find_spec(package)
    assert found and found.origin, f"{package} is not installed"
    return Path(found.origin).parent


def _script() -> str:
    """The modules as one, each after those that it imports. So no two may declare the same name."""
    sources: dict[str, str] = {}

    def add(name: str) -> None:
        if name not in sources:
            source = _read(WEB / name)
            for imported in _IMPORT.findall(source):
                add(imported)
            sources[name] = _IMPORT.sub("", source)

    add("saved.js")
    return "".join(sources.values())


def _hashes(*texts: str) -> str:
    digests = (base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in texts)
    return " ".join(f"'sha256-{digest}'" for digest in digests)


@cache
def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")
