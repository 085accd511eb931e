"""The HTTP server around the application: starting, listening and stopping."""

import asyncio
import ctypes
import gc
import logging
import os
import platform
import signal
import socket
import sys

import uvicorn
from prometheus_client import disable_created_metrics
from threadpoolctl import threadpool_limits

from nearwise_service.api.app import create_app
from nearwise_service.demo import segments
from nearwise_service.runtime.registry import Runtime
from nearwise_service.settings import Settings, url_of
from nearwise_service.warmup import warm_up

logger = logging.getLogger("nearwise")

GRACE_SECONDS = 20
LISTENER_GRACE_SECONDS = 1
SWITCH_SECONDS = 0.0005
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # From malloc.h.
LARGE_BLOCK_BYTES = 1 << 20
YOUNG_OBJECTS = 10_000
# Longer than a proxy's usual 60, so that the proxy is the one to close an idle connection.
KEEP_ALIVE_SECONDS = 75


class Server(uvicorn.Server):
    """Uvicorn, which here says where it listens and ends event streams when it stops."""

    def __init__(self, settings: Settings) -> None:
        app = create_app(settings)
        self._settings = settings
        self._runtime: Runtime = app.state.runtime
        self._runtime.open_store()  # A refusal here is one line, and in the lifespan a traceback.
        logger.info("The store is %s", self._runtime.store.database)
        config = uvicorn.Config(
            app,
            host=settings.host,
            port=settings.port,
            lifespan="on",
            ws="none",
            log_config=None,
            access_log=settings.access_log,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=GRACE_SECONDS,
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if not self.started:
            return
        host, port = self.servers[0].sockets[0].getsockname()[:2]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        url = url_of(host, port)
        logger.info("Ready. The dashboard is at %s/ and the routes at %s/docs", url, url)
        if self._settings.demo:
            print(segments.invitation(url, keyed=self._settings.api_key is not None), flush=True)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._runtime.stop_watchers()
        asyncio.get_running_loop().call_later(LISTENER_GRACE_SECONDS, self._drop_listeners)
        await super().shutdown(sockets)

    def _drop_listeners(self) -> None:
        """An event stream cannot end while its client reads nothing. It can resume elsewhere."""
        for connection in list(self.server_state.connections):
            scope = getattr(connection, "scope", None) or {}
            if getattr(scope.get("route"), "is_sse_stream", False):
                connection.transport.abort()


def serve(settings: Settings) -> None:
    """Run the service in this process until a signal stops it."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.INFO)
    logging.getLogger("uvicorn.error").setLevel(logging.WARNING)
    disable_created_metrics()  # type: ignore[no-untyped-call]
    server = Server(settings)
    listener = _listen(settings.host, settings.port)
    # Uvicorn raises the signal again once it has stopped; a clean stop should exit with 0.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: sys.exit(0))
    logger.info("Starting. The first start on a machine compiles kernels, for up to a minute.")
    # Resources already work in parallel, and BLAS's own threads would spin against them.
    threadpool_limits(1, "blas")
    # A query gives up the GIL at each kernel, and by default waits 5 ms to have it back.
    sys.setswitchinterval(SWITCH_SECONDS)
    _give_back_large_blocks()
    warm_up()
    # Starting leaves a million objects, which each full collection would walk. The requests in
    # progress hold a few thousand, which by default would be walked several times each.
    gc.freeze()
    gc.set_threshold(YOUNG_OBJECTS)
    server.run([listener])


def _give_back_large_blocks() -> None:
    """By default glibc keeps freed blocks of up to 32 MB, in each thread's own heap."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES)
        mallopt(M_TRIM_THRESHOLD, 4 * LARGE_BLOCK_BYTES)


def _listen(host: str, port: int) -> socket.socket:
    """Take the port first, so that a clash is reported before the slow part of starting."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        if os.name == "posix":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise OSError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. "
            "Choose another with --host or --port."
        ) from None
    return listener
