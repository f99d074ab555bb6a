import pytest

ROW = [[5, 3, 1, 0]]


@pytest.fixture(scope="module")
def model_file(server, iris_model):
    return server.http.get(f"/models/{iris_model}/file").content


def upload(server, model_file, name):
    response = server.http.post("/models", content=model_file, params={"name": name})
    assert response.status_code == 201, response.text
    return response.json()["id"]


def test_an_alias_is_set_moved_listed_and_deleted(server, model_file, refused):
    first, second = (upload(server, model_file, "Aliased") for _ in range(2))
    for version, model in ((1, first), (2, second), (1, first)):
        moved = server.http.put("/models/Aliased/aliases/Live", json={"version": version}).json()
        assert moved["model"] == server.predict("Aliased@Live", ROW).json()["model"] == model
    assert server.http.get("/models/Aliased/aliases").json()["items"] == [moved]
    listed = {"name": "Aliased", "version": 2, "model": second, "aliases": {"Live": 1}}
    assert listed in server.http.get("/names").json()["items"]
    refused(server.predict("Aliased@live", ROW), 404, "name@alias")

    refused(server.http.delete(f"/models/{first}"), 409, "Aliased@Live")
    assert server.http.delete("/models/Aliased/aliases/Live").status_code == 204
    refused(server.http.delete("/models/Aliased/aliases/Live"), 404)
    refused(server.predict("Aliased@Live", ROW), 404)
    assert server.http.get("/models/Aliased/aliases").json()["items"] == []
    assert server.http.delete(f"/models/{first}").status_code == 204


@pytest.mark.parametrize(
    ("path", "version", "status", "word"),
    [
        ("iris/aliases/live", 99, 404, "iris@99"),
        ("nobody/aliases/live", 1, 404, "nobody"),
        ("iris@1/aliases/live", 1, 404, "not an id or a version"),
        ("iris/aliases/7", 1, 422, "digits alone"),
        ("iris/aliases/a.b", 1, 422, "an alias"),
        ("iris/aliases/live", 0, 422, "version"),
    ],
)
def test_a_bad_alias_is_refused_with_its_cause(server, iris_model, refused, path, version, status, word):
    refused(server.http.put(f"/models/{path}", json={"version": version}), status, word)


def test_names_and_versions_come_in_pages_without_what_was_deleted(server, model_file):
    def walk(path):
        page = {"next": ""}
        while page["next"] is not None:
            page = server.http.get(path, params={"limit": 1, "after": page["next"]}).json()
            yield from page["items"]

    for name in ("paged", "paged", "paged", "paged-gone"):
        upload(server, model_file, name)
    for ref in ("paged@2", "paged-gone"):
        server.http.delete(f"/models/{ref}")
    assert [model["version"] for model in walk("/models/paged/versions")] == [3, 1]
    names = [item["name"] for item in walk("/names")]
    assert names == sorted(set(names))
    assert "paged" in names
    assert "paged-gone" not in names


def test_the_input_schema_says_what_to_send_and_nothing_about_the_training_rows(server, iris, iris_model):
    assert server.http.get("/models/iris/schema").json() == {
        "model": iris_model,
        "scenario": "classification",
        "inputs": [{"name": name, "kind": "number", "used": True} for name in iris.columns[:4]],
        "classes": ["setosa", "versicolor", "virginica"],
        "levels": None,
        "outputs": ["probabilities", "scores", "sets"],
    }
