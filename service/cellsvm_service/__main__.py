"""The API process as `cellsvm serve` starts it, given the descriptor of a socket that is listening."""

import gc
import math
import socket
import sys

import uvicorn

from cellsvm_service.app import create_app
from cellsvm_service.edge.connections import BoundedProtocol
from cellsvm_service.tensors.decoding import warm_up_decoding
from cellsvm_worker.compiling import warm_up_in_turn
from cellsvm_worker.monitoring.logs import start_logging
from cellsvm_worker.settings import Settings

SWITCH_SECONDS = 0.0002  # how long a batch's thread may keep the GIL from a one-row request
# So that a proxy never writes to a closed connection: Traefik keeps one 90 s, Caddy 120, and Google's 600.
KEEP_ALIVE_SECONDS = 620


class Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        app.state.service.watch.release_waiters()
        await super().shutdown(sockets)


settings = Settings()
start_logging("api", settings)
app = create_app(settings)
warm_up_in_turn(training=False)
warm_up_decoding()
sys.setswitchinterval(SWITCH_SECONDS)
gc.freeze()  # or each large JSON batch makes the collector walk all that was imported
config = uvicorn.Config(
    app.build_middleware_stack(),  # what FastAPI puts around it would only slow each request
    log_config=None,
    access_log=False,
    server_header=False,
    http=BoundedProtocol,
    ws="none",
    timeout_keep_alive=KEEP_ALIVE_SECONDS,
    timeout_graceful_shutdown=math.ceil(settings.drain_seconds),
)
Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
