"""The peer: Quix Streams, RocksDB state with a changelog, and compiled trees in the process.

`python worker.py BROKER TOPIC_PREFIX GROUP TREES.so STATE_FOLDER backlog|live`
"""

import ctypes
import gc
import json
import sys
from io import BytesIO
from pathlib import Path

import fastavro
import numpy as np
from fastavro.schema import to_parsing_canonical_form
from features import CAP_DAYS, CURVE, apply, new_account, rows
from quixstreams import Application, State
from quixstreams.models.serializers import Deserializer

HEADER_BYTES = 10
# duecast changes these by itself as the load changes. The peer is restarted with each.
LINGER_MS = {"backlog": 250, "live": 1}


class FromAvro(Deserializer):
    """Times and money stay integers, as in duecast's own reader."""

    def __init__(self, topic: str) -> None:
        super().__init__()
        path = Path(__file__).parents[2] / "schemas" / f"{topic}.avsc"
        plain = to_parsing_canonical_form(json.loads(path.read_text()))
        self.schema = fastavro.parse_schema(json.loads(plain))

    def __call__(self, value: bytes, ctx: object) -> dict:
        return fastavro.schemaless_reader(BytesIO(value[HEADER_BYTES:]), self.schema, None)


def curve_of(library: str):
    """Calls the trees' C function itself: tl2cgen's own wrapper costs more than they do."""
    predict, table, answers = (
        ctypes.CDLL(library).predict,
        np.empty((len(CURVE), 16)),
        np.empty(len(CURVE)),
    )
    calls = [
        (ctypes.c_void_p(table[n].ctypes.data), ctypes.c_void_p(answers[n:].ctypes.data))
        for n in range(len(CURVE))
    ]

    def mean_delay() -> float:
        answers[:] = 0
        for row, answer in calls:
            predict(row, 0, answer)
        return sum(answers.tolist()) / len(CURVE)

    return table, mean_delay


def main(broker: str, prefix: str, group: str, library: str, state_folder: str, load: str) -> None:
    table, mean_delay = curve_of(library)

    def score(event: dict, state: State) -> dict:
        account = state.get("account") or new_account()
        now = apply(account, event)
        state.set("account", account)
        actual, owed, days_past_due = rows(account, now, CURVE, table)
        potential = max(mean_delay() / CAP_DAYS, 0.0)
        return {
            "user_id": event["user_id"],
            "sequence": account["sequence"],
            "as_of_us": event.get("created_at") or event["settled_at"],
            "score": round(1000 * ((2 - min(potential + actual, 1)) ** 10 - 1) / 1023),
            "potential_risk": potential,
            "actual_risk": actual,
            "open_amount": owed,
            "days_past_due": days_past_due,
        }

    app = Application(
        broker_address=broker,
        consumer_group=group,
        auto_offset_reset="earliest",
        state_dir=state_folder,
        commit_interval=60,  # as duecast under a backlog
        consumer_poll_timeout=0.01,  # its default of a second would be most of its latency
        loglevel="WARNING",
        consumer_extra_config={
            "fetch.queue.backoff.ms": 10,
            "fetch.wait.max.ms": 10,
            "fetch.min.bytes": 32 * 1024,
            "socket.nagle.disable": True,
            "session.timeout.ms": 6000,
            "heartbeat.interval.ms": 1000,
        },
        producer_extra_config={
            "linger.ms": LINGER_MS[load],
            "compression.type": "lz4",
            "socket.nagle.disable": True,
        },
    )
    transactions, repayments = (
        app.dataframe(app.topic(prefix + topic, value_deserializer=FromAvro(topic)))
        for topic in ("transaction-created", "repayment-settled")
    )
    scores = app.topic(f"{prefix}score-updated", value_serializer="json")
    transactions.concat(repayments).apply(score, stateful=True).to_topic(scores)
    gc.freeze()
    gc.set_threshold(2_000_000)
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
