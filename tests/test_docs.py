import re
from pathlib import Path
from typing import get_args

from cellsvm_schema.config import APPLIES_TO, Config, Scenario
from cellsvm_worker.settings import Settings

ROOT = Path(__file__).parent.parent
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "benchmarks/README.md",
    *(ROOT / "docs").glob("*.md"),
]


def test_the_table_of_options_by_scenario_is_what_the_configuration_enforces():
    section = (ROOT / "docs/scenarios.md").read_text().split("## Which options apply")[1].split("\n## ")[0]
    stated = {}
    for names, *marks in (line.strip("|").split("|") for line in re.findall(r"^\| `.*", section, re.M)):
        scenarios = {name for name, mark in zip(get_args(Scenario), marks, strict=True) if mark.strip()}
        stated |= dict.fromkeys(re.findall(r"`(\w+)`", names), scenarios)
    assert stated == APPLIES_TO


def test_every_option_is_documented():
    page = (ROOT / "docs/configuration.md").read_text()
    assert [name for name in Config.model_fields if f"`{name}`" not in page] == []


def test_every_setting_is_documented():
    page = (ROOT / "docs/operations.md").read_text()
    stated = {name.removeprefix("CELLSVM_").lower() for name in re.findall(r"\| `(\w+)` \|", page)}
    assert set(Settings.model_fields) - stated == set()


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
            slugs = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert not anchor or anchor in slugs, (page.name, path, anchor)


def test_the_readme_lists_every_page():
    contents = (ROOT / "README.md").read_text().partition("## The manual")[2]
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"(docs/{page.name})" not in contents] == []
