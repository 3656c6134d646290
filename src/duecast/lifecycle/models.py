"""Changing the models in use: load and try the new one, move the pointer, unload the dropped."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from duecast.config import Settings
from duecast.core.calendar import Calendar
from duecast.deploy.stack import Stack, default_home
from duecast.errors import DuecastError, UnavailableError
from duecast.inference.pointer import REREAD_SECONDS, Pointer, read_pointer
from duecast.inference.repository import Backend, add_to_repository
from duecast.inference.triton import TritonClient, TritonPredictor, served_info
from duecast.lifecycle.lease import lease
from duecast.lifecycle.score_check import SCORE_MEASURES, compare_scores, sample_book
from duecast.models.delay.info import DELAY
from duecast.models.folder import read_info
from duecast.models.fraud.info import FRAUD
from duecast.models.kind import ModelKind
from duecast.models.kinds import KINDS, kind_of
from duecast.state.cassandra import CassandraStore

Kind = ModelKind[Any]
Change = Callable[[Pointer | None], Pointer | None]


class Listed(Struct):
    version: str
    role: str | None  # serving, shadow, previous or fraud
    loaded: bool


@dataclass(frozen=True)
class Models:
    store: CassandraStore
    triton: TritonClient
    local_repository: Path | None  # if this Triton is the local stack's
    repository: Path | None = None
    backend: Backend = "python"

    def listed(self) -> list[Listed]:
        ready, pointer = self.triton.ready_models(), self._in_use(DELAY)
        roles = {}
        if pointer:
            roles = {pointer.serving: "serving", pointer.previous: "previous"}
            roles[pointer.shadow] = "shadow"
        others = sorted(DELAY.versions_in(self.triton.known_models()) - roles.keys())
        listed = [
            Listed(each, roles.get(each), DELAY.triton_name(each) in ready)
            for each in (*roles, *others)
            if each
        ]
        if fraud := self._in_use(FRAUD):
            listed.append(Listed(fraud.serving, "fraud", FRAUD.triton_name(fraud.serving) in ready))
        return listed

    def promote(self, model: str, force: bool = False) -> Pointer | None:
        """`model` is a model folder, or a version in Triton's repository.

        Without `force`, one whose score is worse than the serving model's is refused.
        """
        kind, version, folder = self._find(model)

        def promoted(now: Pointer | None) -> Pointer:
            return now.promoted(version) if now else Pointer(version)

        return self._change(kind, promoted, version, folder, kind is DELAY and not force)

    def shadow(self, model: str | None) -> Pointer | None:
        kind, version, folder = self._find(model) if model else (DELAY, None, None)
        if kind is not DELAY:
            raise DuecastError(f"{model} is a {kind.name} model: only a delay model can shadow")

        def with_shadow(now: Pointer | None) -> Pointer:
            if now is None:
                raise DuecastError("no model is serving: run `duecast model promote` first")
            if version == now.serving:
                raise DuecastError(f"model {version} is serving, so it cannot be the shadow")
            return replace(now, shadow=version)

        return self._change(kind, with_shadow, version, folder)

    def rollback(self, kind: Kind = DELAY) -> Pointer | None:
        """To the previous model or, for a kind that the worker can do without, to none."""

        def back(now: Pointer | None) -> Pointer | None:
            if now and now.previous:
                self._make_ready(kind, now.previous, None)
                # With no previous, two people who both roll back do not undo each other.
                return replace(now.promoted(now.previous), previous=None)
            if kind.required:
                raise DuecastError("there is no previous model to roll back to")
            if now is None:
                raise DuecastError(f"no {kind.name} model is serving")
            return None

        return self._change(kind, back)

    def _change(
        self,
        kind: Kind,
        change: Change,
        version: str | None = None,
        folder: Path | None = None,
        contested: bool = False,
    ) -> Pointer | None:
        """`version` is the model that the change brings into use."""
        with lease(self.store):
            stored, before = self.store.fact(kind.pointer_fact), self._in_use(kind)
            after = change(before)
            if before and not stored:  # or workers could not tell it from the model loaded next
                stored = self._store_pointer(kind, before, stored)
            if version:
                self._make_ready(
                    kind, version, folder, before.serving if contested and before else None
                )
            self._store_pointer(kind, after, stored)
            dropped = (before.versions if before else set()) - (after.versions if after else set())
            if before and before.serving in dropped:
                time.sleep(2 * REREAD_SECONDS)  # until the workers have moved on
            for each in dropped:
                self._retire(kind.triton_name(each))
        return after

    def _in_use(self, kind: Kind) -> Pointer | None:
        if (pointer := read_pointer(self.store, kind)) or not kind.required:
            return pointer
        loaded = kind.versions_in(self.triton.ready_models())
        return Pointer(loaded.pop()) if len(loaded) == 1 else None

    def _store_pointer(self, kind: Kind, pointer: Pointer | None, expected: str | None) -> str:
        text = pointer.to_text() if pointer else ""
        update = "UPDATE facts SET value = ? WHERE name = ? IF value = ?"
        if not self.store.query(update, text, kind.pointer_fact, expected)[0][0]:
            raise DuecastError("another command changed the models meanwhile: try again")
        return text

    def _find(self, model: str) -> tuple[Kind, str, Path | None]:
        """Its kind, its version and, if it names one, its folder."""
        if (folder := Path(model)).is_dir():
            kind = kind_of(folder)
            return kind, read_info(folder, kind).model_version, folder
        known = self.triton.known_models()
        for kind in KINDS.values():
            if kind.triton_name(model) in known:
                return kind, model, None
        raise DuecastError(f"{model} is neither a model folder nor a version that Triton has")

    def _make_ready(
        self, kind: Kind, version: str, folder: Path | None, incumbent: str | None = None
    ) -> None:
        """Load the model and try it, or refuse it and leave all as it was."""
        name = kind.triton_name(version)
        info = read_info(folder, kind) if folder else None
        was_loaded = name in self.triton.ready_models()
        placed = self._place(folder, name) if folder and not was_loaded else None
        try:
            if not was_loaded:
                self.triton.load(name)
            if info is None and kind is FRAUD:
                info = served_info(self.store, self.triton, kind, version)
            kind.try_out(TritonPredictor(self.triton, version, kind).predict, info)
            if incumbent and incumbent != version:
                self._contest(version, incumbent)
        except DuecastError as error:
            if placed:
                shutil.rmtree(placed)  # or Triton's next start would trip over it
            if not was_loaded:
                self.triton.unload(name)
            cause = str(error).splitlines()[0]
            raise DuecastError(f"model {name} was refused ({cause}): nothing changed") from None
        if folder:
            self.store.set_fact(name, msgspec.json.encode(info).decode())

    def _contest(self, version: str, incumbent: str) -> None:
        if DELAY.triton_name(incumbent) not in self.triton.ready_models():
            return  # any score is better than none
        calendar = Calendar(ZoneInfo(self.store.fact("zone") or "UTC"))
        cases = sample_book(self.store, calendar, self.store.slowest_day()).newest_answered()
        scorecards = (TritonPredictor(self.triton, each).scorecard for each in (version, incumbent))
        if (found := compare_scores(cases, *scorecards)).worse:
            gini, brier = (
                f"{found.challenger[name].value:.3f} against {found.incumbent[name].value:.3f}"
                for name in SCORE_MEASURES
            )
            raise DuecastError(
                f"on the stored accounts its score is worse than the serving one: Gini {gini}, "
                f"Brier score {brier}; --force promotes it anyway"
            )

    def _place(self, folder: Path, name: str) -> Path | None:
        """Returns its folder in the repository, if that is new."""
        if repository := self.repository or self.local_repository:
            is_new = not (repository / name).exists()
            add_to_repository(folder, repository, self.backend)
            return repository / name if is_new else None
        if name not in self.triton.known_models():
            raise DuecastError("Triton is not the local stack's: name its folder with --repository")
        return None

    def _retire(self, name: str) -> None:
        try:
            self.triton.unload(name)
        except UnavailableError as error:
            raise DuecastError(f"the change is made, but {name} stays loaded: {error}") from None
        if self.local_repository:  # whose Triton loads all that it holds at each start
            shutil.rmtree(self.local_repository / name, ignore_errors=True)


@contextmanager
def open_models(
    settings: Settings, repository: Path | None = None, backend: Backend = "python"
) -> Iterator[Models]:
    local = Stack(default_home()).triton
    is_local = local.status().address == settings.triton_url.replace("localhost", "127.0.0.1")
    with closing(CassandraStore(settings)) as store, closing(TritonClient(settings)) as triton:
        yield Models(store, triton, local.repository if is_local else None, repository, backend)
