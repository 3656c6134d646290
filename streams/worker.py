"""The Faust app. confluent-kafka feeds its agent, because Faust's own consumer can lose events."""

import asyncio
import errno
import gc
import signal
import socket
import sys
import time
from collections.abc import AsyncIterable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

import faust
import structlog
from faust.app.base import BootStrategy
from faust.web import Request, Response, View
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from duecast.config import Settings
from duecast.errors import UnavailableError
from duecast.streams import metrics
from duecast.streams.session import Batch, Session

RETRY_SECONDS = 1.0
IN_THREAD_SECONDS = 0.1  # a change of thread costs as much as scoring ten events
Result = TypeVar("Result")

log = structlog.get_logger()


class WithoutKafka(BootStrategy):
    enable_kafka = False


class App(faust.App):
    async def on_first_start(self) -> None:
        """Faust would make folders for tables in the working directory, which may be read-only."""


class Worker:
    def __init__(self, settings: Settings, replay: bool, drain: bool) -> None:
        self._settings, self._replay, self._drain = settings, replay, drain
        self._health = metrics.Health(settings.stall_seconds)
        self._thread = ThreadPoolExecutor(1)  # leaves the event loop free to answer probes
        self._stopping = asyncio.Event()
        self._app = App(
            settings.group,
            web_bind=settings.http_host,
            web_port=settings.http_port,
            web_in_thread=False,
        )
        self._app.boot_strategy = WithoutKafka(self._app, enable_web=True)
        self._batches = self._app.channel()
        self._app.agent(self._batches, name="score")(self._score)
        self._add_pages()

    async def run(self) -> None:
        for stop_signal in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(stop_signal, self._stopping.set)
        await self._app.start()
        self._app.flow_control.resume()
        log.info("listening", host=self._settings.http_host, port=self._app.conf.web_port)
        try:
            # A wrong address should fail at once; a server that has once answered is waited for.
            session: Session | None = await self._in_thread(self._connect)
            while not self._stopping.is_set():
                try:
                    await self._feed(session or await self._in_thread(self._connect))
                except UnavailableError as error:
                    metrics.OUTAGES.inc()
                    log.warning("starting again from the committed offsets", reason=str(error))
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._stopping.wait(), RETRY_SECONDS)
                session = None
        finally:
            await self._app.stop()

    async def _feed(self, session: Session) -> None:
        try:
            batch: Batch | None = {}
            while batch is not None:
                following = asyncio.get_running_loop().create_future()
                await self._batches.send(value=(session, batch, following))
                batch = await following
            self._stopping.set()
            await self._in_thread(session.finish)
        finally:
            await self._in_thread(session.close)

    async def _score(
        self, batches: AsyncIterable[tuple[Session, Batch, asyncio.Future[Batch | None]]]
    ) -> None:
        async for session, batch, following in batches:
            try:
                following.set_result(await self._in_thread(self._turn, session, batch))
            except Exception as error:  # the feeder must hear of it, or it would wait for ever
                following.set_exception(error)

    def _turn(self, session: Session, batch: Batch) -> Batch | None:
        """Process a batch and those close behind it. Returns the next, or None to stop."""
        ends_at = time.monotonic() + IN_THREAD_SECONDS
        while True:
            session.process(batch)
            if self._drain and not batch and session.drained():
                log.info("drained")
                return None
            if self._stopping.is_set():
                return None
            batch = session.next_batch()
            if time.monotonic() >= ends_at:
                return batch

    def _connect(self) -> Session:
        return Session(self._settings, self._health, self._replay)

    async def _in_thread(self, work: Callable[..., Result], *arguments: Any) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)

    def _add_pages(self) -> None:
        health = self._health

        async def show_metrics(view: View, _: Request) -> Response:
            return view.bytes(generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

        async def show_health(view: View, _: Request) -> Response:
            return view.json({"healthy": health.healthy}, status=200 if health.healthy else 503)

        async def show_ready(view: View, _: Request) -> Response:
            return view.json({"ready": health.ready}, status=200 if health.ready else 503)

        self._app.page("/metrics")(show_metrics)
        self._app.page("/health")(show_health)
        self._app.page("/ready")(show_ready)


def run_worker(settings: Settings, replay: bool, drain: bool) -> None:
    gc.set_threshold(2_000_000)  # a backstop: the session collects at better moments
    # Once glibc has freed a block this large, it keeps smaller ones instead of mapping them anew.
    bytes(30 << 20)
    sys.setswitchinterval(0.001)  # scoring must not wait long for the saving threads

    async def main() -> None:
        try:
            await Worker(settings, replay, drain).run()
        except OSError as error:
            if error.errno != errno.EADDRINUSE or "http_port" in settings.model_fields_set:
                raise
            # No port was asked for, so a second worker on the machine takes a free one.
            with socket.create_server((settings.http_host, 0)) as probe:
                elsewhere = settings.model_copy(update={"http_port": probe.getsockname()[1]})
            await Worker(elsewhere, replay, drain).run()

    asyncio.run(main())
