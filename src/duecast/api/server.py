"""Runs the API and the console."""

import gc
import socket
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

import uvicorn
from fastapi import FastAPI

from duecast.api.access import allowed_hosts, url_host
from duecast.api.app import make_app
from duecast.api.follow import following
from duecast.config import Settings
from duecast.core.calendar import Calendar
from duecast.decisions.service import open_desk
from duecast.queries.output_index import FILE_NAME, OutputIndex
from duecast.queries.service import open_queries

MAX_CONNECTIONS = 512  # any more are answered with 503


def run_server(
    settings: Settings,
    host: str,
    port: int,
    store: Path | None,
    model: Path | None,
    published_file: Path | None,
    follow: bool,
    announce: Callable[[str], None],
) -> None:
    hosts = allowed_hosts(host, settings.api_token)
    if store and not published_file and (store.parent / FILE_NAME).exists():
        published_file = store.parent / FILE_NAME
    with ExitStack() as resources:
        queries = resources.enter_context(open_queries(settings, store, model))
        desk = resources.enter_context(open_desk(settings, queries))
        index = OutputIndex(Calendar(settings.zone), published_file, read_only=bool(store))
        resources.enter_context(closing(index))
        if follow and not store:
            resources.enter_context(following(settings, index, queries.store))
        listener = resources.enter_context(listen(host, port))
        server = http_server(
            make_app(queries, desk, index, hosts, settings.api_token, settings.decision_token)
        )
        gc.freeze()  # or each full collection walks all that was imported, and stalls requests
        announce(f"http://{url_host(host)}:{listener.getsockname()[1]}/")
        server.run([listener])


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family)
    # Connections inherit it. asyncio skips this socket, and each answer would wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def http_server(app: FastAPI) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        http="h11",  # it bounds the size of a request's line and headers
        ws="none",
        proxy_headers=False,
        log_config=None,
        access_log=False,  # URLs hold users' ids
        server_header=False,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=10,
    )
    return uvicorn.Server(config)
