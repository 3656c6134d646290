"""Metrics and probes, on threads of their own, so that a busy worker still answers."""

import errno
import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from threading import Thread
from wsgiref.simple_server import WSGIRequestHandler
from wsgiref.types import StartResponse, WSGIEnvironment

import msgspec
from prometheus_client.exposition import ThreadingWSGIServer, make_wsgi_app

from duecast.config import Settings
from duecast.streams.metrics import Health


class _Handler(WSGIRequestHandler):
    timeout = 10  # seconds; a silent client must not keep its thread

    def log_message(self, format: str, *args: object) -> None:
        """Probes come every few seconds."""


@contextmanager
def serving_probes(settings: Settings, health: Health) -> Iterator[int]:
    """Gives the port."""
    show_metrics = make_wsgi_app()

    def answer(request: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        path = request["PATH_INFO"].rstrip("/")
        if path == "/metrics":
            return show_metrics(request, start)  # type: ignore[no-any-return]
        states = {
            "/health": {"healthy": health.healthy},
            "/ready": {"ready": health.ready},
            "/live": {"alive": health.alive},
        }
        if path not in states:
            start("404 Not Found", [])
            return []
        status = "200 OK" if all(states[path].values()) else "503 Service Unavailable"
        start(status, [("Content-Type", "application/json")])
        return [msgspec.json.encode(states[path])]

    with _listen(settings) as server:
        server.set_app(answer)
        Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def _listen(settings: Settings) -> ThreadingWSGIServer:
    class Server(ThreadingWSGIServer):
        address_family = socket.AF_INET6 if ":" in settings.http_host else socket.AF_INET

    try:
        return Server((settings.http_host, settings.http_port), _Handler)
    except OSError as error:
        if error.errno != errno.EADDRINUSE or "http_port" in settings.model_fields_set:
            raise
        # No port was asked for, so a second worker on the machine takes a free one.
        return Server((settings.http_host, 0), _Handler)
