import io
import json
import socket
from argparse import ArgumentParser

import numpy as np
import pandas as pd
import pytest

from cellsvm.table import read_batches
from cellsvm_cli.flags import add_flags, given
from cellsvm_cli.main import COMMANDS, run
from cellsvm_schema.config import Config
from cellsvm_schema.roles import Roles


@pytest.fixture(autouse=True)
def iris_file(iris, tmp_path):
    iris.to_csv(tmp_path / "iris.csv", index=False)


@pytest.fixture
def call(tmp_path, monkeypatch, capsys):
    """Runs the command in this process. Gives its JSON or text, or what it said if it is meant to fail."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CELLSVM_URL", "http://127.0.0.1:0")  # never somebody's service on the default port

    def call(words, *more, as_json=True, exit_code=0):
        code = run([*words.split(), *more, *["--json"] * as_json])
        printed, said = capsys.readouterr()
        assert code == exit_code, said
        return said if code else json.loads(printed) if as_json else printed

    return call


@pytest.fixture
def served(call, server):
    return lambda words, **expected: call(words, "--url", server.url, **expected)


def test_here_and_in_a_service_the_command_gives_the_same_answers(cellsvm, server, iris, tmp_path):
    (tmp_path / "iris.cellsvm").write_text("an older model")
    train = ["train", "iris.csv", "--target", "species", "--folds", 3, "--json"]
    assert json.loads(cellsvm(*train).stdout)["file"] == "iris-2.cellsvm"
    served = json.loads(cellsvm(*train, "--url", server.url, "--name", "cli", "-o", "copy").stdout)

    here = cellsvm("predict", "iris-2.cellsvm", "iris.csv", "--outputs", "probabilities").stdout
    there = cellsvm("predict", "cli", "iris.csv", "--outputs", "probabilities", "--url", server.url).stdout
    assert here == there
    table = pd.read_csv(io.StringIO(here))
    assert list(table.columns[:2]) == ["prediction", "probability_setosa"]
    assert (table.prediction == iris.species).mean() > 0.93

    piped = cellsvm("predict", "copy", "-", "--json", stdin=iris.to_csv(index=False))
    assert json.loads(piped.stdout)["predictions"] == table.prediction.tolist()
    assert (served["name"], served["version"]) == ("cli", 1)


@pytest.mark.parametrize(
    ("arguments", "exit_code", "words"),
    [
        ("train none.csv --target y", 1, "none.csv: No such file"),
        ("train iris.csv --target specie", 1, "species"),
        ("train iris.csv --target species --folds many", 2, "folds: Input should be a valid integer"),
        ("train iris.csv --target species -o iris.csv", 2, "the table itself"),
        ("train iris.csv --target species -o none/model", 2, "writable folder"),
        ("train iris.csv --target species --url localhost", 1, "http://"),
        ("predict iris.csv iris.csv", 1, "model"),
        ("predict model iris.csv -o iris.csv", 2, "the table itself"),
        ("predict model iris.csv -o scored.xlsx", 2, ".parquet"),
        ("worker", 1, "CELLSVM_REDIS_URL"),
        ("serve --port 70000", 2, "port"),
    ],
)
def test_a_mistake_gets_one_line_and_an_exit_code(cellsvm, arguments, exit_code, words):
    result = cellsvm(*arguments.split())
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (exit_code, "", 1), result.stderr
    assert words in result.stderr


def test_data_sets_jobs_and_models_are_managed_from_upload_to_deletion(served, tmp_path):
    dataset = served("datasets upload iris.csv")
    assert served("datasets list --limit 1") == [dataset] == [served(f"datasets show {dataset['id']}")]
    job = served(f"train {dataset['id']} --target species --folds 3 --name kept --no-wait")["id"]
    model = served(f"jobs wait {job}")["model"]
    assert served(f"jobs show {job}")["status"] == "succeeded"

    direct = served("predict kept iris.csv")
    assert served(f"predict kept {dataset['id']}") == direct
    assert served(f"jobs result {served('jobs list --limit 1')[0]['id']}") == direct

    assert served("models download kept")["file"] == "kept.cellsvm"
    assert served("models download kept")["file"] == "kept-2.cellsvm"
    assert served("models import kept.cellsvm --name kept")["version"] == 2
    assert served('models select kept --costs {"setosa":{"virginica":3}}')["version"] == 3
    assert served("models alias kept@1 live")["model"] == served("models show kept@live")["id"] == model
    assert {each["name"]: each["aliases"] for each in served("models names")}["kept"] == {"live": 1}
    assert served("status")["ready"]
    assert served("report kept")["summary"] == served("models show kept")["summary"]
    for words, expected in {
        "datasets list": dataset["id"],
        f"datasets show {dataset['id']}": "petal_width",
        "jobs list": "succeeded",
        f"jobs show {job}": "100%",
        "models list": "kept@3",
        "models names": "live=1",
        "models show kept": "held-out error",
        "evaluate kept iris.csv": "true \\ predicted",
        "explain kept iris.csv": "Row 150: virginica",
        "status": "THREADS",
        "report kept@live": "kept@1.html",
    }.items():
        assert expected in served(words, as_json=False)
    assert "petal_width" in (tmp_path / "kept@1.html").read_text()

    assert "live" in served("models delete kept@1", exit_code=1)
    served("models unalias kept@live")
    assert served("models delete kept@1 kept@2")["deleted"][0] == model
    assert [each["version"] for each in served("models list kept")] == [3]
    served(f"jobs delete {job}")
    served(f"datasets delete {dataset['id']}")
    assert job in served(f"jobs show {job}", exit_code=1)


def test_a_wait_that_ends_badly_has_its_exit_code(served, server):
    job = server.start_long_job()["id"]
    assert "still running" in served(f"jobs wait {job} --timeout 0.1", exit_code=4)
    assert served(f"jobs cancel {job}")["status"] == "cancelled"
    assert "cancelled" in served(f"jobs wait {job}", exit_code=1)


def test_a_service_that_is_not_there_has_its_exit_code(call, monkeypatch):
    monkeypatch.setattr("cellsvm_client.retries._pause", lambda _: 0)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        monkeypatch.setenv("CELLSVM_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        assert "cellsvm serve" in call("jobs list", exit_code=3)


def test_files_are_described_explained_and_reported_on_with_no_service(call, tmp_path):
    assert call("datasets show iris.csv")["columns"][4] == {
        "name": "species",
        "kind": "category",
        "missing": 0,
    }
    summary = call("train iris.csv --target species --report iris.html")["summary"]
    assert call("models show iris.cellsvm")["summary"] == summary
    assert call("report iris.cellsvm", as_json=False) == "iris-2.html\n"
    assert (tmp_path / "iris.html").read_bytes() == (tmp_path / "iris-2.html").read_bytes()
    (tmp_path / "one.csv").write_text("5,3,1,0\n")
    assert call("explain iris.cellsvm one.csv", as_json=False).startswith("Row 1: setosa")
    selected = call('models select iris.cellsvm --costs {"virginica":{"versicolor":1000}}')["file"]
    assert call(f"evaluate {selected} iris.csv")["confusion_matrix"][2][1] == 0


def test_a_file_of_many_batches_is_read_as_its_last_rows_show(call, tmp_path):
    sizes = np.arange(1000, 9000, 50) / 1000
    pd.DataFrame({"size": sizes, "y": sizes > 5}).to_csv(tmp_path / "sizes.csv", index=False)
    call("train sizes.csv --target y")
    padding, count = "x" * 400, 30_000
    rows = "size\tnote\n" + f"1,250\t{padding}\n8,250\t{padding}\n" * count  # thousands, or fractions?
    (tmp_path / "late.tsv").write_text(rows + "0,5\tx\n")
    assert len(list(read_batches(tmp_path / "late.tsv"))) > 1
    call("predict sizes.cellsvm late.tsv -o scored.parquet", as_json=False)
    assert list(pd.read_parquet(tmp_path / "scored.parquet").prediction) == ["False", "True"] * count + [
        "False"
    ]

    before = (tmp_path / "scored.parquet").read_bytes()
    (tmp_path / "late.tsv").write_text(rows + "0,5\tx\nhuge\tx\n")
    refusal = call("predict sizes.cellsvm late.tsv -o scored.parquet", exit_code=1)
    assert str(2 * count + 2) in refusal.replace(",", "")
    assert (tmp_path / "scored.parquet").read_bytes() == before and not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_loads_nothing_heavy(cellsvm, command):
    result = cellsvm(*command.split(), "--help", PYTHONPROFILEIMPORTTIME="1")
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.stdout.startswith("usage: cellsvm")
    assert "argparse" in loaded
    assert not loaded & {"numpy", "numba", "pyarrow", "fastapi", "httpx", "redis"}


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (
            "--cell-size 500 --polish --C 1,10 --gamma 0.5",
            Config(cell_size=500, polish=True, C=[1, 10], gamma=0.5),
        ),
        ("--scenario quantile --levels 0.5", Config(scenario="quantile", levels=(0.5,))),
        ("--scenario roc --normal-class 007", Config(scenario="roc", normal_class="007")),
        ('--class-weight {"a":2,"b":1}', Config(class_weight={"a": 2, "b": 1})),
        ('--target 1,2 --ignore a,3 --ignore ["b,c"]', Roles(target="1,2", ignore=("a", "3", "b,c"))),
    ],
)
def test_flags_take_the_values_of_their_options(words, expected):
    parser, model = ArgumentParser(), type(expected)
    add_flags(parser, model, "options")
    assert model(**given(parser.parse_args(words.split()), model)) == expected
