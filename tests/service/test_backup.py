import os
import re
import subprocess
from pathlib import Path

MANUAL = (Path(__file__).parents[2] / "docs" / "operations.md").read_text()
BACK_UP, RESTORE = re.findall(r"```sh\n(.*?)```", MANUAL.partition("## Backup and restore")[2], re.S)


def test_the_manuals_steps_bring_everything_back(start_server, iris, tmp_path):
    def run(steps):
        environment = os.environ | {"DATA": str(server.data_dir)}
        subprocess.run(["sh", "-ec", steps], cwd=tmp_path, env=environment, check=True)

    def state():
        rows = iris.iloc[::10, :4].to_dict("records")
        answers = [server.predict("iris@live", rows, outputs="probabilities"), server.job(done["id"])]
        return answers[0].raise_for_status().json(), answers[1], server.http.get("/datasets").json()

    server = start_server("--drain-seconds", "0")
    done = server.train(iris, target="species", name="iris")
    server.http.put("/models/iris/aliases/live", json={"version": 1}).raise_for_status()
    with server.holding("model-files/") as held:
        unfinished = server.post_train(iris, target="species", name="iris").json()
        before = state()
        held().kill()
        server.stop()

    run(BACK_UP)
    server.data_dir.rename(tmp_path / "lost")
    run(RESTORE)

    server.start()
    assert state() == before
    assert server.job(unfinished["id"], wait=100)["status"] == "succeeded"
    assert server.http.get("/models/iris").json()["version"] == 2
