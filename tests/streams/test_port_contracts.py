"""What `engine.ports.Predictor` and `Publisher` promise, in process and on the real servers."""

from collections import defaultdict
from contextlib import closing

import msgspec
import numpy as np
import pytest
import torch

from duecast.core.profile import CreditProfile
from duecast.core.tokenizer import delay_row
from duecast.engine.embedded import CallbackPublisher
from duecast.engine.outputs import ScoreUpdate
from duecast.errors import UnavailableError
from duecast.inference.export import load_model
from duecast.inference.local import LocalPredictor
from duecast.inference.triton import TritonClient, TritonPredictor
from duecast.models.delay.inputs import stack_delay_rows
from duecast.schemas.codec import Codec
from duecast.streams.kafka import Topics
from duecast.streams.publisher import KafkaPublisher
from tests.support.engine import Harness
from tests.support.events import UTC_CALENDAR, draw, repay

pytestmark = pytest.mark.servers


def row_after(transactions):
    book = CreditProfile()
    for n in range(transactions):
        book.apply(draw(f"t{n}", 40 * n, 10 + n), UTC_CALENDAR)
        if n % 5:
            book.apply(repay(f"t{n}", 40 * n + 20 + n % 19), UTC_CALENDAR)
    debt = book.open(draw("next", 40 * transactions), UTC_CALENDAR)
    return delay_row(book, debt.created_local_us, debt)


def test_eager_torchscript_and_triton_agree(deployment, small_model):
    empty, short, full = map(row_after, (0, 5, 100))
    batches = [stack_delay_rows(views) for views in ([empty], [short, empty, full], [full])]
    local = LocalPredictor(small_model)
    with torch.no_grad():
        model = load_model(small_model)
        eager = [model(*map(torch.from_numpy, batch)).numpy() for batch in batches]
    with closing(TritonClient(deployment.settings)) as client:
        remote = TritonPredictor(client)
        assert remote.model_version == local.model_version
        for answers in (
            local.predict(batches),
            remote.predict(batches),
            remote.predict(batches[:1]),
        ):
            for answer, expected in zip(answers, eager, strict=False):
                np.testing.assert_allclose(answer, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("kind", ["callback", "kafka"])
def test_confirmed_records_arrive_whole_and_in_order(deployment, kind):
    run, received = Harness(), defaultdict(list)
    run.send(draw("a", 0), repay("a", 50))
    if kind == "kafka":
        Topics(deployment.settings).ensure()
        publisher, read = (
            KafkaPublisher(deployment.settings, Codec(deployment.settings)),
            deployment.read,
        )
    else:
        publisher, read = (
            CallbackPublisher(lambda topic, records: received[topic].extend(records)),
            received.get,
        )
    publisher.publish("score-updated", msgspec.convert(run.scores, list[ScoreUpdate]))
    publisher.forget("u")
    if kind == "kafka":
        publisher.confirm()
    assert read("score-updated") == [*run.scores, {"user_id": "u", "erased": True}]


def test_live_records_do_not_overtake_a_backlog(deployment):
    Topics(deployment.settings).ensure()
    run = Harness()
    run.send(*(draw(f"t{n}", n) for n in range(6)))
    publisher = KafkaPublisher(deployment.settings, Codec(deployment.settings))
    for index, update in enumerate(msgspec.convert(run.scores, list[ScoreUpdate])):
        publisher.send_in_bulk(index % 2 == 0)
        publisher.publish("score-updated", [update])
    publisher.confirm()
    assert deployment.read("score-updated") == run.scores


def test_a_record_that_kafka_does_not_take_is_never_confirmed(deployment):
    deployment.options["timeout_seconds"] = 1
    publisher = KafkaPublisher(deployment.settings, Codec(deployment.settings))
    publisher.send("score-updated", [("u", b"the topic does not exist")])
    with pytest.raises(UnavailableError, match="did not take every record"):
        publisher.confirm()
