"""Headers by which duecast speaks to itself through the input topics."""

from confluent_kafka import Message

ERASED = "duecast-erased"  # with no value: the key's user was erased
CLOSES = "duecast-closes"  # with no value: this dead letter of the key's user is closed
FORWARDED = "duecast-forwarded"  # it came from a partition that is not its user's


def headers_of(message: Message) -> dict[str, bytes]:
    return dict(message.headers() or ())  # type: ignore[arg-type]


def key_of(message: Message) -> str:
    return (message.key() or b"").decode(errors="replace")


def is_erasure(message: Message) -> bool:
    return message.value() is None and ERASED in headers_of(message)
