"""Our own stack built the plain way: Faust topics, and one event at a time from load to save."""

import faust

from duecast.config import load_settings
from duecast.engine.embedded import EmbeddedEngine
from duecast.engine.engine import PartitionEvents
from duecast.inference.triton import TritonClient, TritonPredictor
from duecast.schemas import REPAYMENTS, TRANSACTIONS
from duecast.schemas.codec import Codec
from duecast.state.cassandra import CassandraStore
from duecast.streams.publisher import KafkaPublisher


def main() -> None:
    settings = load_settings()
    codec, prefix = Codec(settings), settings.topic_prefix
    predictor, publisher = TritonPredictor(TritonClient(settings)), KafkaPublisher(settings, codec)
    engine = EmbeddedEngine(CassandraStore(settings), predictor, publisher, settings, replay=False)
    engine.claim(range(settings.partitions))
    app = faust.App(settings.group, broker=f"kafka://{settings.kafka_servers}", web_enabled=False)
    inputs = app.topic(prefix + TRANSACTIONS, prefix + REPAYMENTS, value_serializer="raw")

    @app.agent(inputs)
    async def score(stream: faust.Stream[bytes]) -> None:
        async for record in stream.events():
            message = record.message
            event = codec.decode_event(message.topic.removeprefix(prefix), message.value)
            engine.process([PartitionEvents(message.partition, [event])])
            publisher.confirm()
            engine.save()

    faust.Worker(app, loglevel="ERROR", quiet=True).execute_from_commandline()


if __name__ == "__main__":
    main()
