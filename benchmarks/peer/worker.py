"""The peer: Quix Streams, RocksDB state with a changelog, and LightGBM in the process.

`python worker.py BROKER TOPIC_PREFIX GROUP MODEL.txt STATE_FOLDER`
"""

import json
import sys
from io import BytesIO
from pathlib import Path

import fastavro
import lightgbm
from features import CAP_DAYS, CURVE, apply, new_account, rows
from quixstreams import Application, State
from quixstreams.models.serializers import Deserializer

HEADER_BYTES = 10


class FromAvro(Deserializer):
    def __init__(self, topic: str) -> None:
        super().__init__()
        path = Path(__file__).parents[2] / "schemas" / f"{topic}.avsc"
        self.schema = fastavro.parse_schema(json.loads(path.read_text()))

    def __call__(self, value: bytes, ctx: object) -> dict:
        return fastavro.schemaless_reader(BytesIO(value[HEADER_BYTES:]), self.schema, None)


def main(broker: str, prefix: str, group: str, model: str, state_folder: str) -> None:
    trees = lightgbm.Booster(model_file=model)

    def score(event: dict, state: State) -> dict:
        account = state.get("account") or new_account()
        now = apply(account, event)
        state.set("account", account)
        table, actual = rows(account, now, CURVE)
        potential = max(sum(trees.predict(table, num_threads=1).tolist()) / 8 / CAP_DAYS, 0.0)
        return {
            "user_id": event["user_id"],
            "sequence": account["sequence"],
            "as_of": (event.get("created_at") or event["settled_at"]).isoformat(),
            "score": round(1000 * ((2 - min(potential + actual, 1)) ** 10 - 1) / 1023),
            "potential_risk": potential,
            "actual_risk": actual,
            "open_amount": float(table[0, 7]),
            "days_past_due": int(table[0, 9]),
        }

    app = Application(
        broker_address=broker,
        consumer_group=group,
        auto_offset_reset="earliest",
        state_dir=state_folder,
        commit_interval=60,  # as duecast under a backlog
        consumer_poll_timeout=0.01,  # its default of a second would be most of its latency
        loglevel="WARNING",
        consumer_extra_config={"fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 100},
        producer_extra_config={"linger.ms": 5, "compression.type": "lz4"},
    )
    transactions, repayments = (
        app.dataframe(app.topic(prefix + topic, value_deserializer=FromAvro(topic)))
        for topic in ("transaction-created", "repayment-settled")
    )
    scores = app.topic(f"{prefix}score-updated", value_serializer="json")
    transactions.concat(repayments).apply(score, stateful=True).to_topic(scores)
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
