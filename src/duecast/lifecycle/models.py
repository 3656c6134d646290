"""Changing the models in use: load and try the new one, move the pointer, unload the dropped."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from duecast.config import Settings
from duecast.deploy.stack import Stack, default_home
from duecast.errors import DuecastError, UnavailableError
from duecast.fraud.promoted import read_fraud_pointer
from duecast.inference.repository import Backend, triton_name
from duecast.inference.serving import POINTER_FACT, Pointer, pointer_from, read_pointer
from duecast.inference.triton import TritonClient, TritonPredictor
from duecast.lifecycle.export import LAYOUT_DIGEST, LAYOUT_PARAMETER, export_model
from duecast.lifecycle.lease import lease
from duecast.lifecycle.warm_up import warm_up
from duecast.model.folder import read_info
from duecast.state.cassandra import CassandraStore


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
        loaded, pointer = _versions(self.triton.ready_models()), self._in_use()
        roles = {}
        if pointer:
            roles = {pointer.serving: "serving", pointer.previous: "previous"}
            roles[pointer.shadow] = "shadow"
        others = sorted(_versions(self.triton.known_models()) - roles.keys())
        listed = [
            Listed(each, roles.get(each), each in loaded) for each in (*roles, *others) if each
        ]
        if fraud := read_fraud_pointer(self.store):
            ready = triton_name(fraud.serving, "fraud") in self.triton.ready_models()
            listed.append(Listed(fraud.serving, "fraud", ready))
        return listed

    def promote(self, model: str) -> Pointer:
        """`model` is a model folder, or a version in Triton's repository."""
        version = self._version_of(model)
        return self._change(lambda now: now.promoted(version) if now else Pointer(version), model)

    def shadow(self, model: str | None) -> Pointer:
        version = self._version_of(model) if model else None

        def with_shadow(now: Pointer | None) -> Pointer:
            if now is None:
                raise DuecastError("no model is serving: run `duecast model promote` first")
            if version == now.serving:
                raise DuecastError(f"model {version} is serving, so it cannot be the shadow")
            return replace(now, shadow=version)

        return self._change(with_shadow, model)

    def rollback(self) -> Pointer:
        def back(now: Pointer | None) -> Pointer:
            if now is None or now.previous is None:
                raise DuecastError("there is no previous model to roll back to")
            self._make_ready(now.previous, None)
            # With no previous, two people who both roll back do not undo each other.
            return replace(now.promoted(now.previous), previous=None)

        return self._change(back, None)

    def _change(self, change: Callable[[Pointer | None], Pointer], model: str | None) -> Pointer:
        with lease(self.store):
            stored = self.store.fact(POINTER_FACT)
            before = pointer_from(stored) if stored else self._in_use()
            after = change(before)
            if before and not stored:  # or workers could not tell it from the model loaded next
                stored = self._store_pointer(before, None)
            if model:
                self._make_ready(self._version_of(model), Path(model))
            self._store_pointer(after, stored)
            for dropped in before.versions - after.versions if before else ():
                self.retire(triton_name(dropped))
        return after

    def _in_use(self) -> Pointer | None:
        if pointer := read_pointer(self.store):
            return pointer
        loaded = _versions(self.triton.ready_models())
        return Pointer(loaded.pop()) if len(loaded) == 1 else None

    def _store_pointer(self, pointer: Pointer, expected: str | None) -> str:
        update = "UPDATE facts SET value = ? WHERE name = ? IF value = ?"
        if not self.store.query(update, pointer.to_text(), POINTER_FACT, expected)[0][0]:
            raise DuecastError("another command changed the models meanwhile: try again")
        return pointer.to_text()

    def _version_of(self, model: str) -> str:
        if Path(model).is_dir():
            return read_info(Path(model)).model_version
        if model not in _versions(self.triton.known_models()):
            raise DuecastError(f"{model} is neither a model folder nor a version that Triton has")
        return model

    def _make_ready(self, version: str, folder: Path | None) -> None:
        name = triton_name(version)
        self.load_and_try(name, folder, lambda: warm_up(TritonPredictor(self.triton, version)))

    def load_and_try(self, name: str, folder: Path | None, try_out: Callable[[], object]) -> None:
        was_loaded, placed = name in self.triton.ready_models(), None
        if not was_loaded and folder and folder.is_dir():
            placed = self._place(folder, name)
        try:
            if not was_loaded:
                self.triton.load(name)
            if self.triton.parameters(name).get(LAYOUT_PARAMETER, LAYOUT_DIGEST) != LAYOUT_DIGEST:
                raise DuecastError("it takes other inputs than this version of duecast gives")
            try_out()
        except DuecastError as error:
            if placed:
                shutil.rmtree(placed)  # or Triton's next start would trip over it
            if not was_loaded:
                self.triton.unload(name)
            cause = str(error).splitlines()[0]
            raise DuecastError(f"model {name} was refused ({cause}): nothing changed") from None

    def _place(self, folder: Path, name: str) -> Path | None:
        """Returns its folder in the repository, if that is new."""
        if repository := self.repository or self.local_repository:
            is_new = not (repository / name).exists()
            export_model(folder, repository, self.backend)
            return repository / name if is_new else None
        if name not in self.triton.known_models():
            raise DuecastError("Triton is not the local stack's: name its folder with --repository")
        return None

    def retire(self, name: str) -> None:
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


def _versions(names: list[str]) -> set[str]:
    prefix = triton_name("")
    return {name.removeprefix(prefix) for name in names if name.startswith(prefix)}
