"""Sends one request again and again, with wrk."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

SCRIPT = """
wrk.method = "POST"
wrk.body = io.open(%s, "rb"):read("*a")
function done(summary, latency)
  local e = summary.errors
  local failures = e.connect + e.read + e.write + e.status + e.timeout
  io.write(string.format("\\n[%%d, %%d, %%d, %%d, %%d, %%d]\\n", summary.requests, summary.duration,
    latency:percentile(50), latency:percentile(99), latency.max, failures))
end
"""


@dataclass(frozen=True)
class Call:
    url: str
    body: bytes
    headers: dict[str, str] = field(default_factory=lambda: {"Content-Type": "application/json"})

    def once(self) -> httpx.Response:
        response = httpx.post(self.url, content=self.body, headers=self.headers, timeout=120, trust_env=False)
        return response.raise_for_status()


@dataclass
class Load:
    per_second: float = 0
    median_ms: float = 0
    p99_ms: float = 0
    longest_ms: float = 0


@contextmanager
def under_load(call: Call, connections: int, seconds: int) -> Iterator[Load]:
    """The figures are filled in when the block ends. One failed request fails the run."""
    call.once()
    with TemporaryDirectory() as folder:
        body, script, load = Path(folder, "body"), Path(folder, "post.lua"), Load()
        body.write_bytes(call.body)
        script.write_text(SCRIPT % json.dumps(str(body)))
        headers = [f"-H{name}: {value}" for name, value in call.headers.items()]
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=60s", f"-s{script}"]
        with subprocess.Popen([*command, *headers, call.url], stdout=subprocess.PIPE, text=True) as wrk:
            yield load
            output = wrk.communicate()[0]
    requests, microseconds, *latencies, failures = json.loads(output.splitlines()[-1])
    if failures:
        raise RuntimeError(f"{failures} of {requests} requests to {call.url} failed.")
    load.per_second = requests / microseconds * 1e6
    load.median_ms, load.p99_ms, load.longest_ms = (latency / 1000 for latency in latencies)


def measure(call: Call, connections: int, seconds: int) -> Load:
    with under_load(call, connections, seconds) as load:
        pass
    if not load.per_second:
        raise RuntimeError(f"No request to {call.url} was answered in {seconds} s.")
    return load
