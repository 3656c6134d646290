from types import SimpleNamespace

import pytest

from duecast.streams import pace


@pytest.mark.parametrize(
    ("events", "changed", "seconds"),
    [
        (1, 1, [*range(1, 161)]),
        (9, 5000, [*range(5, 161, 5)]),
        (900, 40_000, [40, 80, 120, 160]),
        (900, 90_000, [60, 120]),
        (5000, 5000, [5, 65, 100, 160]),
    ],
    ids=["quiet", "busy", "heavy", "heaviest", "backlog"],
)
def test_checkpoints_thin_out_with_the_load(monkeypatch, events, changed, seconds):
    now, taken = 0, []
    monkeypatch.setattr(pace, "time", SimpleNamespace(monotonic=lambda: now))
    paced = pace.Pace()
    for now in range(1, 161):
        paced.note_batch(events, turn=now // 100)
        if paced.checkpoint_is_due(changed):
            paced.note_checkpoint()
            taken.append(now)
    assert taken == seconds
