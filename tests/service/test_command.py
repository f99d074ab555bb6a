import io
import json
import signal
from argparse import ArgumentParser

import pandas as pd
import pytest

from cellsvm_cli.flags import add_flags, given
from cellsvm_schema.config import Config
from cellsvm_schema.roles import Roles


@pytest.fixture(autouse=True)
def iris_file(iris, tmp_path):
    iris.to_csv(tmp_path / "iris.csv", index=False)


def test_here_and_in_a_service_the_command_gives_the_same_answers(cellsvm, server, iris, tmp_path):
    (tmp_path / "iris.cellsvm").write_text("an older model")
    train = ["train", "iris.csv", "--target", "species", "--folds", 3]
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
        ("worker", 1, "CELLSVM_REDIS_URL"),
        ("serve --port 70000", 2, "port"),
    ],
)
def test_a_mistake_gets_one_line_and_an_exit_code(cellsvm, arguments, exit_code, words):
    result = cellsvm(*arguments.split())
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (exit_code, "", 1), result.stderr
    assert words in result.stderr


def test_ctrl_c_cancels_the_job_in_the_service(cellsvm, server, eventually):
    def newest():
        return server.http.get("/jobs?limit=1").json()["items"][0]

    blocker = server.start_long_job()
    process = cellsvm("train", "iris.csv", "--target", "species", "--url", server.url, background=True)
    job = eventually(lambda: (job := newest())["id"] != blocker["id"] and job)
    server.job(job["id"], wait=1)  # by now the command has the job's id too
    process.send_signal(signal.SIGINT)
    exit_code = process.wait(30)
    server.http.post(f"/jobs/{blocker['id']}/cancel")
    assert (exit_code, server.job(job["id"])["status"]) == (130, "cancelled")


@pytest.mark.parametrize("command", ["", "serve", "worker", "train", "predict"])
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
