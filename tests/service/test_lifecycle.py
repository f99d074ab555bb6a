"""Origin, retraining, promotion, drift and scored files, through a real service."""

import hashlib
import io
import json
import re

import httpx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from cellsvm.model import Model
from cellsvm_cli.main import run
from cellsvm_client import ApiError, Client, NotFound

QUICK = {"kernel": "gaussian", "gamma": 0.1, "C": 3.0}


def loans(count, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"id": [f"{seed}{row:05}".zfill(8) for row in range(count)]})
    frame["Yearly Income"] = random.lognormal(10, 0.5, count).round(2)
    frame["rate"] = random.uniform(2, 20, count).round(2)
    frame["town"] = random.choice(["north", "south", "west"], count)
    frame["amount"] = (frame.rate * 100 + random.normal(0, 30, count)).round()
    return frame.assign(paid=np.where(frame.rate + random.normal(0, 1, count) < 14, "yes", "no"))


def csv(frame, **options):
    return frame.to_csv(index=False, **options).encode()


OLD, NEW, LATER = loans(300, 1), loans(200, 2), loans(500, 3)


@pytest.fixture(scope="module")
def client(fleet):
    with Client(fleet.url) as client:
        yield client


def trained(client, name, rows=OLD, target="paid", **options):
    ignore = ["id", "amount" if target == "paid" else "paid", *options.pop("ignore", [])]
    rows = rows if not isinstance(rows, pd.DataFrame) else csv(rows)
    return client.train(rows, target, name=name, ignore=ignore, **QUICK, **options).wait(100)


def probabilities(model):
    return model.predict_proba(csv(LATER[:50]))


def test_the_record_and_the_file_say_what_made_a_model(client, fleet, tmp_path):
    (path := tmp_path / "week 1.csv").write_bytes(csv(OLD))
    model = trained(client, "origin", path, random_state=7)
    origin = model.info.origin
    (data,) = origin.datasets
    assert (data.name, data.sha256, data.rows) == (path.name, hashlib.sha256(csv(OLD)).hexdigest(), 300)
    assert origin.config == {**QUICK, "random_state": 7} and origin.roles.ignore == ("id", "amount")
    job = client.job(origin.job).info
    assert (job.model, job.dataset, job.roles, job.config) == (model.id, data.id, origin.roles, origin.config)
    model.save(file := io.BytesIO())
    assert Model.from_bytes(file.getvalue()).origin == origin
    assert client.import_model(file.getvalue()).info.origin == origin

    client.download_dataset(data.id, table := io.BytesIO())
    assert pd.read_parquet(table).id.tolist() == OLD.id.tolist()
    assert client.upload(path).name == path.name and client.upload(path, name="mine").name == "mine"
    assert fleet.http.post("/datasets", files={"file": ("sent.csv", csv(OLD))}).json()["name"] == "sent.csv"


@pytest.mark.parametrize("old", [OLD, loans(1900, 4)], ids=["small", "large"])
def test_retraining_equals_training_on_the_joined_file_and_copies_no_rows(client, old):
    first = trained(client, name := f"again{len(old)}", old, cell_size=500)
    before = {each.id for each in client.datasets()}
    respelt = NEW[NEW.columns[::-1]].rename(columns={"Yearly Income": "yearly_income"}).assign(extra=1)
    respelt["paid"] = respelt.paid == "yes"
    job = first.retrain(csv(respelt.drop(columns="id"), sep=";", decimal=","))
    second = job.wait(100)
    assert (second.info.name, second.info.version, job.info.rows) == (name, 2, len(old) + 200)
    assert [each.rows for each in second.info.origin.datasets] == [len(old), 200]
    assert [each.rows for each in client.datasets() if each.id not in before] == [200]
    assert probabilities(second) == probabilities(trained(client, None, pd.concat([old, NEW]), cell_size=500))
    assert probabilities(first.retrain(csv(old)).wait(100)) == probabilities(first) != probabilities(second)


def test_retraining_keeps_a_selected_decision_survives_a_retry_and_names_what_it_lacks(
    client, fleet, refused, libsvm_model
):
    first = trained(client, "lacking").select(probability=0.05)
    jobs = [first.retrain(NEW, keep_rows=False, idempotency_key="week 2") for _ in range(2)]
    fresh = trained(client, None, NEW).select(probability=0.05)
    assert jobs[0].id == jobs[1].id and jobs[0].wait(100).predict(csv(LATER)) == fresh.predict(csv(LATER))

    route, (data,) = f"/models/{first.id}/retrain", first.info.origin.datasets
    refused(fleet.http.post(route, content=csv(NEW.drop(columns="rate"))), 422, "no column 'rate'")
    refused(fleet.http.post(route, content=csv(NEW[:0])), 422, "no rows")
    refused(
        fleet.http.post(route, content=csv(NEW.assign(rate=np.inf))), 422, "In row 301", "start at row 301"
    )
    renamed = NEW.replace({"paid": {"yes": "in full", "no": "late"}})
    refused(fleet.http.post(route, content=csv(renamed)), 422, "'in full'", "classes are 'no', 'yes'")
    refused(fleet.http.post(route, json={}), 422)
    refused(fleet.http.post(route), 422, "`file`", "`dataset`")
    refused(fleet.http.post(route, files={"file": csv(NEW)}, data={"target": "town"}), 422, "target")
    client.delete_dataset(data.id)
    refused(fleet.http.post(route, files={"file": csv(NEW)}), 409, data.id, "keep_rows=false")
    only_new = {"dataset": jobs[0].info.dataset, "keep_rows": False}
    assert fleet.http.post(route, json=only_new, params={"wait": 100}).json()["status"] == "succeeded"
    with pytest.raises(ApiError, match="Nothing records how"):
        client.import_model(libsvm_model).retrain(NEW)


def test_only_a_better_model_is_promoted_and_rollbacks_walk_back(client):
    poor, good, same = (trained(client, "live", ignore=ignore) for ignore in (["rate"], [], []))
    with pytest.raises(NotFound, match="no alias"):
        good.promote("live", if_better_on=LATER)
    poor.set_alias("live")
    with pytest.raises(ApiError, match="none to return to"):
        client.rollback("live", "live")
    promotion = good.promote("live", if_better_on=LATER, metric="auc")
    assert promotion.promoted and promotion.comparison == good.compare("live@1", LATER, metric="auc")
    assert good.promote("live", if_better_on=LATER) == promotion  # as a retry would find it
    for model, verdict in ((poor, "worse"), (same, "unclear")):
        refusal = model.promote("live", if_better_on=LATER)
        assert (refusal.promoted, refusal.alias.version, refusal.comparison.verdict) == (False, 2, verdict)
    assert "trained on this very file" in good.compare(poor, csv(OLD)).warnings[0]
    costs = [[0, 9], [1, 0]]
    assert (
        good.compare(poor, LATER, costs=costs).metrics["cost"]
        == good.evaluate(LATER, costs=costs).metrics["cost"]
    )

    same.set_alias("live")
    assert [client.rollback("live", "live", idempotency_key=key).version for key in "aab"] == [2, 2, 1]
    assert client.model("live@live").id == poor.id
    history = list(client.history("live", "live"))
    assert [(each.action, each.version) for each in history] == [
        ("rollback", 1), ("rollback", 2), ("set", 3), ("promote", 2), ("set", 1),
    ]  # fmt: skip
    assert history[3].comparison == promotion.comparison


def test_traffic_of_every_process_and_job_is_counted_and_shows_in_the_metrics(client, fleet, eventually):
    model = trained(client, "watched")
    assert model.drift().rows == 0
    wrong = LATER.assign(**{"Yearly Income": LATER["Yearly Income"] / 1000})
    for row in wrong[:40].to_dict("records"):  # on new connections, which the processes share
        httpx.post(f"{fleet.url}/api/v1/models/watched/predict", json={"rows": [row]}, trust_env=False)
    assert fleet.predict("watched", [{"rate": "refused"}]).status_code == 422
    model.predict(wrong[40:200])
    tensors = [
        {
            "name": name,
            "shape": [100],
            "datatype": "BYTES" if name == "town" else "FP64",
            "data": wrong[name][200:300].tolist(),
        }
        for name in ("Yearly Income", "rate", "town")
    ]
    assert fleet.http.post(f"{fleet.url}/v2/models/watched/infer", json={"inputs": tensors}).is_success
    model.predict_job(client.upload(wrong[300:])).join(100)
    eventually(lambda: model.drift().rows == 500)
    assert (found := model.drift()) == model.drift(wrong)
    assert [each.column for each in found.columns if each.drifted] == ["Yearly Income"]
    series = dict(
        re.findall(r'^cellsvm_drift_(\w+){name="watched",version="1"} (.*)', client.metrics(), re.M)
    )
    assert len(series) == 4 and (series["rows"], series["columns"]) == ("500.0", "1.0")


def test_heavy_traffic_is_sampled(client, eventually):
    model, rows = trained(client, None), loans(500, 7).sample(40_000, replace=True, random_state=0)
    model.predict(rows.assign(rate=np.where(np.arange(len(rows)) < 30_000, rows.rate, np.nan)))
    found = eventually(lambda: (now := model.drift()).rows and now)
    assert 10_000 < found.rows < 20_000 and found.columns[0].gaps == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("format", ["json", "csv", "arrow", "parquet"])
def test_kept_columns_lead_the_answers_as_they_were_written(client, format):
    model = (
        client.model("scored")
        if "scored" in {each.name for each in client.names()}
        else trained(client, "scored")
    )
    notes = ["=1+1", " padded ", "NA", "1.50", "-5"]
    rows = csv(LATER[:5].assign(note=notes, prediction="mine"))
    model.predict_to(direct := io.BytesIO(), rows, format, keep="ID,note,prediction")
    dataset = client.upload(rows)
    (job := model.predict_job(dataset, keep=["id", "note", "prediction"])).join(100)
    client.delete_dataset(dataset.id)
    job.save(by_job := io.BytesIO(), format)
    for content in (direct.getvalue(), by_job.getvalue()):
        table = {
            "json": lambda file: pd.DataFrame(json.load(file)["kept"]),
            "csv": lambda file: pd.read_csv(file, dtype=str, keep_default_na=False),
            "arrow": pd.read_feather,
            "parquet": pd.read_parquet,
        }[format](io.BytesIO(content))
        assert list(table)[:3] == ["id", "note", "prediction" if format == "json" else "input_prediction"]
        assert table.id.tolist() == LATER.id[:5].tolist() and table.id[0].startswith("00")
        assert table.note.tolist() == ["'=1+1" if format == "csv" else "=1+1", *notes[1:]]


def test_rows_of_any_kind_can_be_kept(client, fleet, refused):
    model = trained(client, "kinds")
    rows = [row | {"key": 2**60 + at} for at, row in enumerate(loans(3000, 5).to_dict("records"))]
    for some in (rows[:1], rows):
        assert fleet.predict("kinds", some, keep="*").json()["kept"] == some
    assert fleet.predict("kinds", [[1, 2, "west"]], keep="town").json()["kept"] == [{"town": "west"}]
    assert model.predict_with([], LATER, keep="id").id.equals(LATER.id)
    refused(fleet.predict("kinds", rows[:1], keep="ids"), 422, "'ids'", "keep")


def test_a_classifiers_reasons_are_shares_of_its_probability(client):
    model = trained(client, "shares")
    model.predict_to(file := io.BytesIO(), LATER[:20], "arrow", outputs=["reasons", "probabilities"])
    table = pa.ipc.open_file(file.getvalue()).read_pandas()
    moved, is_yes = table.filter(like="contribution").sum(axis=1), table.prediction == "yes"
    bases = table.probability_yes - np.where(is_yes, moved, -moved)
    assert 0 < is_yes.mean() < 1 and np.ptp(bases) < 1e-4 and 0.4 < bases[0] < 0.9


def test_reasons_in_bulk_are_the_explanations_which_the_sdk_asks_for_in_parts(client, fleet, refused):
    model, rows = trained(client, "reasons", OLD[:40], "amount", scenario="regression"), loans(1001, 6)
    whole = model.explain(rows, influential_rows=0).explanations
    assert len(whole) == 1001 and whole[-1] == model.explain(rows[-1:], influential_rows=0).explanations[0]
    assert model.explain(csv(rows), influential_rows=0).explanations == whole
    model.predict_to(file := io.BytesIO(), rows[:20], "arrow", outputs=["reasons"], keep=["id"])
    table = pa.ipc.open_file(file.getvalue()).read_pandas()
    for row, explained in zip(table.itertuples(), whole, strict=False):
        assert (row.reason_1, row.contribution_1) == pytest.approx(
            next(iter(explained.contributions.items()))
        )
        total = row.contribution_1 + row.contribution_2 + row.contribution_3
        assert explained.base + total == pytest.approx(row.prediction, abs=0.01)
    refused(
        fleet.http.post("/models/reasons/predict?outputs=reasons", content=csv(rows)), 422, "prediction job"
    )


def test_the_command_follows_a_model_through_its_life(fleet, tmp_path, monkeypatch, capsys):
    def said(words, code=0):
        assert run(words.split()) == code, capsys.readouterr()
        return " ".join(capsys.readouterr().out.split())

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CELLSVM_URL", fleet.url)
    for name, frame in {"old": OLD, "new": NEW, "later": LATER.assign(rate=LATER.rate / 100)}.items():
        (tmp_path / f"{name}.csv").write_bytes(csv(frame.assign(bank="ours")))
    train = "train old.csv --target paid --kernel gaussian --gamma 0.1 --C 3 --ignore id,amount"
    text = said(f"{train} -o good.cellsvm")
    assert all(words in text for words in ("baseline, constant", "main columns rate", "left out: bank"))
    said(f"{train},rate -o poor.cellsvm")
    assert hashlib.sha256((tmp_path / "old.csv").read_bytes()).hexdigest() in said("models show good.cellsvm")
    assert "verdict better" in said("compare good.cellsvm new.csv --with poor.cellsvm")
    assert "rate drifted" in said("drift good.cellsvm later.csv")
    assert said("predict good.cellsvm new.csv --keep id --outputs reasons").startswith(
        '"id","prediction","reason_1"'
    )

    said(f"{train},rate --name cli --class-weight balanced")
    said("models alias cli live")
    said(f"{train} --name cli")
    assert "version 3" in said("retrain cli new.csv") and "new.csv" in said("models show cli")
    assert re.search("cli@2 .* paid error .* cli@1 .* balanced error", said("models list cli"))
    assert "cost" in said('evaluate cli new.csv --costs {"no":{"yes":5}}')
    assert "verdict worse" in said("compare cli@1 new.csv --with cli@2")
    assert "cli@live is version 2" in said("models promote cli@2 live --if-better-on new.csv")
    assert "cli@live is version 2" in said("models promote cli@1 live --if-better-on new.csv", 1)
    assert "cli@live is version 1" in said("models rollback cli@live")
    assert re.search("rollback 1 .* promote 2 .* set 1", said("models history cli@live"))
    assert "rows 0" in said("drift cli") and "rate drifted" in said("drift cli later.csv")
    dataset = json.loads(said("datasets upload new.csv --json"))["id"]
    assert len(pd.read_parquet(said(f"datasets download {dataset}"))) == 200
    assert said(f"predict cli {dataset} --keep id").startswith('"id","prediction"')
