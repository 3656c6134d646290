"""The Faust app: an agent for each of the engine's stages, and timers for what falls between.

confluent-kafka feeds the agents, because Faust's own consumer can lose events. The stages block
the event loop, since a change of thread costs as much as scoring ten events.
"""

import asyncio
import gc
import logging
import signal
import sys
from collections.abc import AsyncIterable, Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from inspect import isawaitable

import faust
import structlog
from faust.app.base import BootStrategy

from duecast.config import Settings
from duecast.engine.decide import Predicted
from duecast.engine.steps import Applied
from duecast.errors import DuecastError, UnavailableError
from duecast.streams import metrics
from duecast.streams.probes import serving_probes
from duecast.streams.servers import connect
from duecast.streams.session import Session

RETRY_SECONDS = 1.0
CLOCK_SECONDS = CHECKPOINT_SECONDS = 0.1  # how often each is asked whether it is due
LAG_SECONDS = 2.0
COLLECTION_SECONDS, FULL_COLLECTION_SECONDS = 5.0, 3600.0

log = structlog.get_logger()


class WithoutKafka(BootStrategy):
    enable_kafka = False


class App(faust.App):
    logger = logging.getLogger("faust")

    async def on_first_start(self) -> None:
        """Faust would make folders for tables in the working directory, which may be read-only."""


@dataclass(frozen=True)
class Job:
    """A batch or a tick of the clock. It goes round the agents once for each of its parts."""

    session: Session
    parts: Iterator[Applied]
    done: asyncio.Future[None]

    @contextmanager
    def ending_on_failure(self) -> Iterator[None]:
        """Faust would restart the agent and go on with the next job."""
        try:
            yield
        except Exception as error:
            self.done.set_exception(error)


class Worker:
    def __init__(
        self, settings: Settings, health: metrics.Health, replay: bool, drain: bool
    ) -> None:
        self._settings, self._health, self._replay, self._drain = settings, health, replay, drain
        self._stopping, self._between_jobs = asyncio.Event(), asyncio.Lock()
        self._session: Session | None = None
        self._timer_failure: Exception | None = None
        self._has_connected = False

        app = self._app = App(settings.group, web_enabled=False)
        app.boot_strategy = WithoutKafka(app)
        self._to_apply, self._to_predict, self._to_publish = (app.channel() for _ in range(3))
        app.agent(self._to_apply, name="apply")(self._apply)
        app.agent(self._to_predict, name="predict")(self._predict)
        app.agent(self._to_publish, name="publish")(self._publish)
        self._every(CLOCK_SECONDS, lambda now: self._run(now, now.keep_time()))
        self._every(CHECKPOINT_SECONDS, Session.checkpoint_if_due)
        self._every(LAG_SECONDS, Session.report_lag)
        # Little is alive between jobs. Only the full collection walks the whole cache.
        self._every(COLLECTION_SECONDS, lambda _: gc.collect(1))
        self._every(FULL_COLLECTION_SECONDS, lambda _: gc.collect())

    async def run(self) -> None:
        for stop_signal in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(stop_signal, self._stopping.set)
        await self._app.start()
        self._app.flow_control.resume()
        try:
            while not self._stopping.is_set():
                self._health.note_life()
                try:
                    await self._run_session()
                except UnavailableError as error:
                    if not self._has_connected:  # a wrong address should fail at once
                        raise
                    metrics.OUTAGES.inc()
                    log.warning("starting again from the saved offsets", reason=str(error))
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._stopping.wait(), RETRY_SECONDS)
        finally:
            await self._app.stop()
        if self._drain:
            raise DuecastError("stopped before all input was read: run it again to go on")

    async def _run_session(self) -> None:
        with (
            connect(self._settings) as servers,
            closing(
                Session(self._settings, servers, self._health, self._replay, self._drain)
            ) as session,
        ):
            log.info("connected", model_version=servers.delay_model.model_version)
            self._session, self._timer_failure, self._has_connected = session, None, True
            try:
                while await self._feed(session):
                    pass
            finally:
                self._session = None

    async def _feed(self, session: Session) -> bool:
        """Take one batch through the agents. Returns whether to go on."""
        async with self._between_jobs:
            if self._timer_failure:
                raise self._timer_failure
            if self._stopping.is_set():
                session.finish()
                return False
            self._health.note_life()
            batch = session.fetch()
            await self._run(session, session.apply(batch))
            if batch.events and session.is_live:
                gc.collect(0)  # the Cassandra driver leaves cycles
            if session.is_drained and session.finish():
                log.info("drained")
                self._drain = False
                self._stopping.set()
                return False
            return True

    async def _run(self, session: Session, parts: Iterator[Applied]) -> None:
        job = Job(session, parts, asyncio.get_running_loop().create_future())
        await self._to_apply.send(value=job)
        await job.done

    async def _apply(self, jobs: AsyncIterable[Job]) -> None:
        async for job in jobs:
            with job.ending_on_failure():
                if (applied := next(job.parts, None)) is None:
                    job.done.set_result(None)
                else:
                    await self._to_predict.send(value=(job, applied))

    async def _predict(self, parts: AsyncIterable[tuple[Job, Applied]]) -> None:
        async for job, applied in parts:
            with job.ending_on_failure():
                await self._to_publish.send(value=(job, job.session.predict(applied)))

    async def _publish(self, parts: AsyncIterable[tuple[Job, Predicted]]) -> None:
        async for job, predicted in parts:
            with job.ending_on_failure():
                job.session.publish(predicted)
                self._health.note_life()
                await self._to_apply.send(value=job)

    def _every(self, seconds: float, chore: Callable[[Session], object]) -> None:
        """A timer that waits for the job in hand. Its failure ends the session."""

        async def on_timer() -> None:
            async with self._between_jobs:
                try:
                    if self._session and isawaitable(rest := chore(self._session)):
                        await rest
                except Exception as error:
                    self._session, self._timer_failure = None, error

        self._app.timer(seconds, traced=False)(on_timer)


def run_worker(settings: Settings, replay: bool, drain: bool) -> None:
    gc.set_threshold(2_000_000)  # a backstop: the worker collects at better moments
    gc.freeze()  # what was imported need never be walked
    # Once glibc has freed a block this large, it keeps smaller ones instead of mapping them anew.
    bytes(30 << 20)
    sys.setswitchinterval(0.001)  # scoring must not wait long for the saving threads
    health = metrics.Health(settings.stall_seconds)

    async def main() -> None:
        await Worker(settings, health, replay, drain).run()

    with serving_probes(settings, health) as port:
        log.info("listening", host=settings.http_host, port=port)
        asyncio.run(main())
