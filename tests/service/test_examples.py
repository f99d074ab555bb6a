"""Runs the examples in the README and the manual, in order, against a real service.

A comment on the line above a block changes that:

    <!-- not run: the reason -->
    <!-- run with: PROGRAM -->

An example in a language whose program is not installed is skipped.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file, load_wine

from cellsvm import Classifier
from cellsvm_client import Client

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^(?:<!-- (not run|run with): ([^\n]*) -->\n)?```(\w*)\n(.*?)^```", re.M | re.S).finditer
NOT_CODE = ("", "text", "json")
PROGRAMS = {"r": "Rscript", "java": "java", "matlab": "octave"}
SUFFIXES = {"r": ".R", "java": ".java", "matlab": ".m", "python": ".py"}
SHELL = 'set -euo pipefail\ncurl() { command curl --fail-with-body --silent --show-error "$@"; }\n'


def sessions():
    """A page's Python and shell examples build on each other. Any other stands alone."""
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        chained = []
        for mark, value, language, code in (block.groups() for block in BLOCK(page.read_text())):
            if mark == "not run" or language in NOT_CODE:
                continue
            if program := value or PROGRAMS.get(language):
                missing = pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")
                yield pytest.param([(language, program, code)], id=f"{page.name}-{program}", marks=missing)
            else:
                chained.append((language, None, code))
        if chained:
            yield pytest.param(chained, id=page.name)


@pytest.fixture(scope="module")
def samples(tmp_path_factory, server, libsvm_model, iris):
    """The files and the served model that the examples speak of."""
    folder, random = tmp_path_factory.mktemp("samples"), np.random.default_rng(0)
    bank = pd.DataFrame({name: random.integers(18, 90, 500) for name in ("age", "balance", "duration")})
    bank["job"] = random.choice(["clerk", "farmer", "retired"], len(bank))
    bank["y"] = np.where(bank.age + random.normal(0, 8, len(bank)) > 60, "yes", "no")
    new = bank.drop(columns="y")
    tables = {
        "bank.csv": bank,
        "bank.csv.gz": bank,
        "labelled.csv": bank,
        "sales.csv": bank,
        "week-2.csv": bank[:100].assign(balance=bank.balance + 1),
        "week-3.csv": bank[100:].assign(balance=bank.balance + 2),
        "iris.csv": iris,
    }
    tables |= {"customers.csv": new, "new-customers.csv": new[:20], "one-customer.csv": new[:1]}
    X, y = load_wine(return_X_y=True, as_frame=True)
    for name, table in (tables | {"wine.csv": X.assign(y=y)}).items():
        table.to_csv(folder / name, index=False)
    for name in ("news.svm", "later.svm"):
        dump_svmlight_file(X / X.max(), y, str(folder / name), zero_based=False)
    (folder / "chunker.model").write_bytes(libsvm_model)
    Classifier().fit(new, bank.y).save(folder / "bank.cellsvm")
    with Client(server.url) as client:
        for _ in range(3):
            client.import_model(folder / "bank.cellsvm", "bank")
    return folder, {"X": X, "y": y, "new_rows": X[:3]}


@pytest.mark.parametrize("blocks", list(sessions()))
def test_the_examples_run(blocks, samples, server, tmp_path, monkeypatch):
    shutil.copytree(samples[0], tmp_path, dirs_exist_ok=True)
    names, address = dict(samples[1]), server.url.removeprefix("http://")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CELLSVM_API_KEY", raising=False)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("CELLSVM_URL", server.url)
    monkeypatch.setenv("API", f"{server.url}/api/v1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for language, program, written in blocks:
        code = written.replace("127.0.0.1:8000", address)
        assert set(re.findall(r"https?://([\w.:-]+)", code)) <= {address}, "it would leave the test's service"
        assert not re.search(r"pip install|docker |(cellsvm|run) (serve|worker)", code), "mark it as not run"
        if language == "python" and not program:
            exec(code, names)
            continue
        if program:
            (script := tmp_path / f"Example{SUFFIXES[language]}").write_text(code)
        else:
            assert language == "sh", f"Nothing runs {language}. Mark the block as not run."
        command = [program, script] if program else ["bash", "-c", SHELL + code]
        result = subprocess.run(
            command, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL
        )
        assert result.returncode == 0, f"{code}\n{result.stdout[-2000:]}\n{result.stderr[-4000:]}"
        assert not program or "setosa" in result.stdout, result.stdout
