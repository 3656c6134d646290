from threading import current_thread
from types import SimpleNamespace

import pytest

from duecast.errors import UnavailableError
from duecast.inference import pointer
from duecast.inference.pointer import CachedPointer, Pointer
from duecast.models.delay.info import DELAY
from tests.support.servers import wait_for


def test_a_pointer_in_use_is_read_ahead_and_an_old_one_is_never_given(monkeypatch):
    world, readers = SimpleNamespace(now=0.0, serving="a"), []
    clock = SimpleNamespace(monotonic=lambda: world.now, sleep=lambda _: None)
    monkeypatch.setattr(pointer, "time", clock)

    def fact(_):
        readers.append(current_thread())
        if not world.serving:
            raise UnavailableError("no answer")
        return Pointer(world.serving).to_text()

    cached = CachedPointer(SimpleNamespace(fact=fact), DELAY)
    world.now, world.serving = 0.6, "b"
    wait_for(lambda: cached.current().serving == "b")
    assert [each is current_thread() for each in readers] == [True, False]
    world.now, world.serving = 1.7, "c"
    assert cached.current().serving == "c"
    world.now, world.serving = 2.8, None
    with pytest.raises(UnavailableError):
        cached.current()
