"""`./run compose ARGUMENTS` is `docker compose ARGUMENTS` for compose.yaml, by Docker or else by Podman."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import rattler
from platformdirs import user_cache_path

HERE = Path(__file__).parent


def succeeds(*command: str) -> bool:
    return bool(shutil.which(command[0])) and subprocess.run(command, capture_output=True).returncode == 0


def choose_engine() -> str:
    if succeeds("docker", "info"):
        return "docker"
    if not shutil.which("podman"):
        sys.exit("No Docker engine answers, and Podman is not installed. Install one of them.")
    if not has_systemd():
        os.environ.setdefault("CONTAINERS_CONF", str(HERE / "podman.conf"))
    return "podman"


def has_systemd() -> bool:
    return Path("/run/systemd/system").is_dir()


def compose_program() -> list[str]:
    """Docker's own Compose, which drives Podman too. It comes from conda-forge if it is not installed."""
    if succeeds("docker", "compose", "version"):
        return ["docker", "compose"]
    program = user_cache_path("cellsvm") / "compose" / "bin" / "docker-compose"

    async def install() -> None:
        platform = rattler.VirtualPackage.detect()
        packages = await rattler.solve(["conda-forge"], ["docker-compose"], virtual_packages=platform)
        await rattler.install(packages, program.parents[1], show_progress=False)

    if not program.exists():
        asyncio.run(install())
    return [str(program)]


def build_image(engine: str, tag: str, context: Path, arguments: dict[str, str]) -> None:
    flags = [f"--build-arg={name}={value}" for name, value in arguments.items()]
    if engine == "podman":  # whose own format would drop parts of a Dockerfile
        flags += ["--format=docker", "--layers", "--network=host"]
    subprocess.run(
        [engine, "build", f"--file={context}/docker/Dockerfile", f"--tag={tag}", *flags, context], check=True
    )


def build(engine: str, options: list[str], folder: Path) -> None:
    """Builds each service's image, under the name that Compose looks for. Its own builder needs Docker."""
    described = subprocess.run(
        [*compose_program(), *options, "config", "--format=json"], cwd=folder, stdout=subprocess.PIPE
    )
    if described.returncode:
        sys.exit(described.returncode)
    project = json.loads(described.stdout)
    for name, service in project["services"].items():
        if recipe := service.get("build"):
            tag = f"docker.io/library/{project['name']}-{name}"
            build_image(engine, tag, Path(recipe["context"]), recipe.get("args", {}))


@contextmanager
def reachable(engine: str) -> Iterator[None]:
    """Lets Compose reach Podman as if it were Docker."""
    if engine == "docker":
        yield
        return
    with tempfile.TemporaryDirectory() as private:
        socket, ended = Path(private, "podman.sock"), threading.Event()
        command = ["podman", "system", "service", "--time=0", f"unix://{socket}"]
        service = subprocess.Popen(
            command, cwd=private, stderr=subprocess.DEVNULL
        )  # Compose reports its errors
        os.environ["DOCKER_HOST"] = f"unix://{socket}"
        try:
            while not socket.exists() and service.poll() is None:
                time.sleep(0.02)
            if not has_systemd():
                threading.Thread(target=_check_health, args=[ended], daemon=True).start()
            yield
        finally:
            ended.set()
            service.terminate()
            service.wait()


def _check_health(ended: threading.Event) -> None:
    """Podman leaves this to systemd's timers. It is enough for Compose that each container gets healthy."""
    ours = ["podman", "ps", "--quiet", "--filter=label=com.docker.compose.project"]
    while not ended.wait(0.5):
        waiting = [*ours, "--filter=health=starting", "--filter=health=unhealthy"]
        for container in subprocess.run(waiting, capture_output=True, text=True).stdout.split():
            succeeds("podman", "healthcheck", "run", container)


def main(arguments: list[str]) -> int:
    engine = choose_engine()
    verb = next((word for word in arguments if word in ("build", "up")), None)
    if engine == "podman" and verb:
        build(engine, arguments[: arguments.index(verb)], HERE)
        if verb == "build":
            return 0
        arguments = [word for word in arguments if word != "--build"]
    with reachable(engine):
        return subprocess.run([*compose_program(), *arguments], cwd=HERE).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
