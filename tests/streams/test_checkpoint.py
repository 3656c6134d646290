"""Each way that confirm, save and commit can fail, and what is left when it does."""

from concurrent.futures import Future
from types import SimpleNamespace

import pytest

from duecast.errors import UnavailableError
from duecast.state.accounts import load_account
from duecast.streams.checkpoint import Checkpoints
from tests.support.engine import Harness
from tests.support.events import UTC_CALENDAR, conflict, draw

OFFSETS, LATER_OFFSETS = {("input", 0): 1}, {("input", 0): 2}


class Rig:
    """Records the steps that succeed. The save runs when the test says so."""

    def __init__(self):
        self.run, self.steps, self.failing, self.commits = Harness(), [], None, []
        publisher = SimpleNamespace(confirm=lambda: self._step("confirm"))
        self.checkpoints = Checkpoints(publisher, self.run.engine, self, self, self._commit)
        self.run.send(draw("a", 0))
        self.checkpoints.processed = OFFSETS

    def submit(self, work, changes):
        self._saving = Future(), work, changes
        return self._saving[0]

    def let_the_save_run(self):
        future, work, changes = self._saving
        try:
            future.set_result(work(changes))
        except UnavailableError as error:
            future.set_exception(error)

    def save(self, changes):
        self._step("save", lambda: self.run.store.save(changes))

    def checkpoint(self):
        self.checkpoints.start()
        self.let_the_save_run()
        self.checkpoints.finish()

    def stored_events(self):
        account = load_account(self.run.store, "u", UTC_CALENDAR)
        return account.record.event_count if account else 0

    def _commit(self, offsets):
        self._step("commit", lambda: self.commits.append(offsets))

    def _step(self, name, work=lambda: None):
        if name == self.failing:
            raise UnavailableError(f"{name} failed")
        work()
        self.steps.append(name)


@pytest.fixture
def rig():
    return Rig()


def test_outputs_are_confirmed_then_accounts_saved_then_offsets_committed(rig):
    rig.checkpoint()
    assert (rig.steps, rig.commits) == (["confirm", "save", "commit"], [OFFSETS])
    assert rig.stored_events() == 1


def test_when_an_output_is_not_delivered_nothing_is_saved_or_committed(rig):
    rig.failing = "confirm"
    with pytest.raises(UnavailableError, match="confirm failed"):
        rig.checkpoint()
    assert (rig.steps, rig.stored_events()) == ([], 0)


def test_when_the_save_fails_nothing_is_committed(rig):
    rig.failing = "save"
    with pytest.raises(UnavailableError, match="save failed"):
        rig.checkpoint()
    assert rig.steps == ["confirm"]


def test_when_another_worker_has_taken_over_nothing_is_committed(rig):
    rig.run.store.claim([0])
    with pytest.raises(UnavailableError, match="another owner"):
        rig.checkpoint()
    assert (rig.commits, rig.stored_events()) == ([], 0)


def test_when_the_commit_is_refused_work_goes_on_and_the_next_checkpoint_commits(rig):
    rig.failing = "commit"
    rig.checkpoint()
    assert (rig.checkpoints.committed, rig.stored_events()) == ({}, 1)
    rig.failing = None
    rig.checkpoint()
    assert rig.commits == [rig.checkpoints.committed] == [OFFSETS]


def test_while_the_save_is_slow_nothing_is_committed(rig):
    rig.checkpoints.start()
    rig.checkpoints.finish(wait=False)
    assert (rig.steps, rig.checkpoints.under_way) == (["confirm"], True)


def test_a_batch_scored_during_the_save_is_not_committed_with_it(rig):
    rig.checkpoints.start()
    rig.run.send(draw("b", 1))
    rig.checkpoints.processed = LATER_OFFSETS
    rig.let_the_save_run()
    rig.checkpoints.finish(wait=False)
    assert (rig.commits, rig.stored_events()) == ([OFFSETS], 1)
    rig.checkpoint()
    assert (rig.commits[1:], rig.stored_events()) == ([LATER_OFFSETS], 2)


def test_alarms_and_archived_events_on_their_way_to_the_store_still_count(rig):
    rig.run.send(*(draw(f"t{n}", n / 1000, terms=99, user="v") for n in range(300)))
    rig.checkpoints.start()
    assert rig.run.send(draw("t0", 0, 5, user="v")) == [conflict("transaction_id 't0'")]
    rig.run.advance(31)
    assert rig.run.latest()["days_past_due"] == 1
