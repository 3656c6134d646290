"""Records to bytes and back, as Avro single objects, Schema Registry frames or JSON."""

import json
from collections.abc import Callable, Sequence
from datetime import datetime
from decimal import Decimal
from functools import partial
from io import BytesIO
from typing import TYPE_CHECKING, Any

import fastavro
import msgspec
from fastavro.schema import fingerprint, to_parsing_canonical_form

from duecast.config import Settings, revealed
from duecast.core.events import FraudReported, Input, RepaymentSettled, TransactionCreated
from duecast.errors import DuecastError, InvalidEventError
from duecast.schemas import (
    FRAUD_REPORTS,
    REPAYMENTS,
    TOPICS,
    TRANSACTIONS,
    earlier_schemas,
    record_type,
    schema_of,
)
from duecast.schemas.avro import OwnSchemaReader
from duecast.schemas.records import (
    FraudReportFields,
    RepaymentFields,
    TransactionFields,
)

if TYPE_CHECKING:
    from duecast.schemas.registry import Registry

MAX_RECORD_BYTES = 64 * 1024
SINGLE_OBJECT, SINGLE_OBJECT_HEADER_BYTES = b"\xc3\x01", 10
REGISTRY_FRAME, REGISTRY_HEADER_BYTES = b"\x00", 5
_INPUT_TYPES: dict[str, tuple[type, type[Input]]] = {
    TRANSACTIONS: (TransactionFields, TransactionCreated),
    REPAYMENTS: (RepaymentFields, RepaymentSettled),
    FRAUD_REPORTS: (FraudReportFields, FraudReported),
}
_to_json = msgspec.json.Encoder().encode


class Codec:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._registry: Registry | None = None
        if settings.registry_options:
            from duecast.schemas import registry

            options = revealed(settings.registry_options)
            self._registry = registry.Registry(options, settings.timeout_seconds)
        elif settings.output_form == "registry":
            raise DuecastError("DUECAST_OUTPUT_FORM=registry needs DUECAST_REGISTRY_OPTIONS")

        self._schemas = {topic: fastavro.parse_schema(schema_of(topic)) for topic in TOPICS}
        self._own_readers = {
            topic: OwnSchemaReader(schema_of(topic), event_type)
            for topic, (_, event_type) in _INPUT_TYPES.items()
        }
        self._headers: dict[str, bytes] = {}
        self._writers: dict[bytes, Any] = {}  # by header
        for path in settings.writer_schemas.glob("*.avsc") if settings.writer_schemas else ():
            try:
                schema = fastavro.parse_schema(json.loads(path.read_bytes()))
            except Exception as error:
                raise DuecastError(f"{path} is not an Avro schema: {error}") from None
            self._writers[single_object_header(schema)] = schema
        for schema in (*map(fastavro.parse_schema, earlier_schemas()), *self._schemas.values()):
            self._writers[single_object_header(schema)] = schema

    def encode(self, topic: str, records: Sequence[object]) -> list[bytes]:
        """Each record is a struct or a dict with the fields of the topic's schema."""
        if self._settings.output_form == "json":
            return list(map(_to_json, records))
        header, schema, encoded = self._header(topic), self._schemas[topic], []
        for record in msgspec.to_builtins(records, builtin_types=(datetime, Decimal, bytes)):
            buffer = BytesIO()
            fastavro.schemaless_writer(buffer, schema, record)
            encoded.append(header + buffer.getvalue())
        return encoded

    def decode_event(self, topic: str, value: bytes | None) -> Input:
        """Raises InvalidEventError for any bytes that are not a valid event."""
        if not value:
            raise InvalidEventError("the record is empty")
        if len(value) > MAX_RECORD_BYTES:
            raise InvalidEventError(f"the record is over {MAX_RECORD_BYTES:,} bytes")
        if self._writer(topic, value) is self._schemas[topic]:
            event: Input = _read_avro(topic, value, self._own_readers[topic].read)
            event.check()
        else:
            event = self.decode(topic, value, _INPUT_TYPES[topic][0]).to_event()
        return event

    def decode(self, topic: str, value: bytes, into: Any = None) -> Any:
        into, writer, ours = (
            into or record_type(topic),
            self._writer(topic, value),
            self._schemas[topic],
        )
        try:
            if writer is None:
                return msgspec.json.decode(value, type=into)
            read = partial(
                fastavro.schemaless_reader,
                writer_schema=writer,
                reader_schema=None if writer is ours else ours,
            )
            return msgspec.convert(_read_avro(topic, value, read), into)
        except msgspec.ValidationError as error:
            raise InvalidEventError(str(error)) from None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InvalidEventError(f"the record is neither Avro nor JSON: {error}") from None

    def _writer(self, topic: str, value: bytes) -> Any:
        """The schema that the record names, or None if it is not Avro."""
        if value.startswith(SINGLE_OBJECT):
            size = SINGLE_OBJECT_HEADER_BYTES
        elif value.startswith(REGISTRY_FRAME):
            size = REGISTRY_HEADER_BYTES
        else:
            return None
        if len(value) < size:
            raise InvalidEventError("the record is cut short")
        return self._writers.get(value[:size]) or self._look_up(topic, value[:size])

    def _look_up(self, topic: str, header: bytes) -> Any:
        if header.startswith(SINGLE_OBJECT):
            raise InvalidEventError(
                f"the schema with fingerprint {header[2:].hex()} is not in DUECAST_WRITER_SCHEMAS"
            )
        if self._registry is None:
            raise InvalidEventError("the record names a registry, and none is configured")
        schema = self._registry.schema(int.from_bytes(header[1:]))
        try:
            is_ours = schema == schema_of(topic)
            writer = self._schemas[topic] if is_ours else fastavro.parse_schema(schema)
        except Exception as error:
            raise InvalidEventError(f"the record's schema cannot be read: {error}") from None
        self._writers[header] = writer
        return writer

    def _header(self, topic: str) -> bytes:
        if topic not in self._headers:
            if self._registry and self._settings.output_form == "registry":
                subject = f"{self._settings.topic_prefix}{topic}-value"
                schema_id = self._registry.register(subject, schema_of(topic))
                self._headers[topic] = REGISTRY_FRAME + schema_id.to_bytes(4)
            else:
                self._headers[topic] = single_object_header(self._schemas[topic])
        return self._headers[topic]


def single_object_header(schema: Any) -> bytes:
    canonical = to_parsing_canonical_form(schema)
    return SINGLE_OBJECT + bytes.fromhex(fingerprint(canonical, "CRC-64-AVRO"))


def _read_avro(topic: str, value: bytes, read: Callable[[BytesIO], Any]) -> Any:
    body = BytesIO(value[SINGLE_OBJECT_HEADER_BYTES if value[0] else REGISTRY_HEADER_BYTES :])
    try:
        record = read(body)
    except Exception as error:  # damaged bytes can raise nearly anything
        reason = f"{type(error).__name__}: {str(error)[:200]}"
        raise InvalidEventError(f"the record does not fit {topic}'s schema: {reason}") from None
    if body.read(1):
        raise InvalidEventError("the record has bytes after its last field")
    return record
