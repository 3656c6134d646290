"""What has been published so far, for comparing the next export with."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing

from duecast.config import Settings
from duecast.core.archive import without_user
from duecast.core.calendar import Calendar
from duecast.core.events import Event, FraudReported
from duecast.core.packed_list import PackedList
from duecast.errors import InvalidEventError
from duecast.schemas import ACCOUNT_INPUTS, EXPORTS
from duecast.schemas.codec import Codec
from duecast.schemas.records import ExportPublished
from duecast.streams.kafka import Topics
from duecast.streams.publisher import KafkaPublisher
from duecast.streams.reader import TopicReader, read_topic


def published_events(settings: Settings) -> dict[str, PackedList]:
    """By user, in order of arrival, repeats and all. No worker need have read them."""
    events = defaultdict[str, PackedList](PackedList)
    sources = [_in_topics(settings)]
    if Topics(settings).have_lost_records(ACCOUNT_INPUTS):
        sources.insert(0, _in_store(settings))
    for source in sources:
        for event in source:
            events[event.user_id].append(without_user(event))
    return events


def last_exports(settings: Settings) -> dict[str, ExportPublished]:
    codec, exports = Codec(settings), dict[str, ExportPublished]()
    for message in read_topic(settings, EXPORTS, drain=True):
        if (value := message.value()) is None:
            exports.pop((message.key() or b"").decode(errors="replace"), None)
            continue
        export = codec.decode(EXPORTS, value, ExportPublished)
        if export.exported_at >= exports.get(export.user_id, export).exported_at:
            exports[export.user_id] = export
    return exports


def note_exports(settings: Settings, exports: Iterable[ExportPublished]) -> None:
    publisher = KafkaPublisher(settings, Codec(settings))
    publisher.publish(EXPORTS, list(exports))
    publisher.confirm()


def _in_topics(settings: Settings) -> Iterator[Event]:
    codec = Codec(settings)
    with closing(TopicReader(settings, ACCOUNT_INPUTS)) as reader:
        reader.find_ends()
        for message in reader.until_ends():
            topic = (message.topic() or "").removeprefix(settings.topic_prefix)
            try:
                event = codec.decode_event(topic, message.value())
            except InvalidEventError:  # as the worker finds too
                continue
            assert not isinstance(event, FraudReported)
            yield event


def _in_store(settings: Settings) -> Iterator[Event]:
    from duecast.state.accounts import account_from, full_history
    from duecast.state.cassandra import CassandraStore

    calendar = Calendar(settings.zone)
    with closing(CassandraStore(settings)) as store:
        for user_id, stored in store.scan():
            yield from full_history(store, account_from(store, user_id, stored, calendar))[0]
