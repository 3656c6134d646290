"""Records to bytes and back, as Avro single objects, Schema Registry frames or JSON."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from io import BytesIO
from typing import TYPE_CHECKING, Any

import fastavro
import msgspec
from fastavro.schema import fingerprint, to_parsing_canonical_form

from duecast.config import Settings, revealed
from duecast.core.events import (
    AccountAmended,
    FraudReported,
    Input,
    RepaymentSettled,
    TransactionCreated,
)
from duecast.errors import DuecastError, InvalidEventError
from duecast.schemas import (
    AMENDMENTS,
    FRAUD_REPORTS,
    REPAYMENTS,
    TOPICS,
    TRANSACTIONS,
    earlier_schemas,
    record_type,
    schema_of,
)
from duecast.schemas.avro import OwnSchemaReader, logical_types
from duecast.schemas.lookalikes import refuse_lookalikes
from duecast.schemas.records import (
    AmendmentFields,
    FraudReportFields,
    RepaymentObject,
    TransactionFields,
)

if TYPE_CHECKING:
    from duecast.schemas.registry import Registry

MAX_RECORD_BYTES = 64 * 1024
SINGLE_OBJECT, SINGLE_OBJECT_HEADER_BYTES = b"\xc3\x01", 10
REGISTRY_FRAME, REGISTRY_HEADER_BYTES = b"\x00", 5
_INPUT_TYPES: dict[str, tuple[type, type[Input]]] = {
    TRANSACTIONS: (TransactionFields, TransactionCreated),
    REPAYMENTS: (RepaymentObject, RepaymentSettled),
    AMENDMENTS: (AmendmentFields, AccountAmended),
    FRAUD_REPORTS: (FraudReportFields, FraudReported),
}
_from_json = msgspec.json.Decoder(float_hook=str).decode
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
        self._own_readers: dict[tuple[str, bytes], OwnSchemaReader] = {}  # by topic and header
        self._headers: dict[str, bytes] = {}
        self._writers: dict[bytes, Any] = {}  # by header
        self._json_headers: set[bytes] = set()  # of a registry's JSON Schemas
        self._meanings: dict[bytes, dict[str, str]] = {}  # by header, each with a schema's name
        for path in (
            sorted(settings.writer_schemas.glob("*.avsc")) if settings.writer_schemas else ()
        ):
            try:
                fastavro.parse_schema(schema := json.loads(path.read_bytes()))
            except Exception as error:
                raise DuecastError(f"{path} is not an Avro schema: {error}") from None
            self._note_fingerprint(schema, path.name)
        for schema in (*earlier_schemas(), *map(schema_of, TOPICS)):
            self._note_fingerprint(schema, f"duecast's own {schema['name']}")

    def encode(self, topic: str, records: Sequence[object]) -> list[bytes]:
        """Each record is a struct or a dict with the fields of the topic's schema."""
        if self._settings.output_form == "json":
            return list(map(_to_json, records))
        header, schema, encoded = self._header(topic), self._schemas[topic], []
        for record in msgspec.to_builtins(records, builtin_types=(date, datetime, Decimal, bytes)):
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
        if reader := self._own_readers.get((topic, self._header_of(value))):
            event: Input = _read_avro(topic, value, reader.read)
            event.check()
        else:
            fields = self.decode(topic, value, _INPUT_TYPES[topic][0])
            refuse_lookalikes(topic, self._as_written(topic, value))
            event = fields.to_event()
        return event

    def decode(self, topic: str, value: bytes, into: Any = None) -> Any:
        into, ours = into or record_type(topic), self._schemas[topic]
        writer = self._writers.get(self._header_of(value))
        try:
            if writer is None:
                return msgspec.json.decode(self._unframed(value), type=into)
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

    def salvage(self, topic: str, value: bytes | None) -> dict[str, Any]:
        """The fields of a refused record, if they can be read at all."""
        with suppress(InvalidEventError):
            if value and isinstance(fields := self._as_written(topic, value), dict):
                return fields
        return {}

    def _as_written(self, topic: str, value: bytes) -> Any:
        """With the fields that our schema lacks."""
        if writer := self._writers.get(self._header_of(value)):
            return _read_avro(
                topic, value, partial(fastavro.schemaless_reader, writer_schema=writer)
            )
        try:
            return _from_json(self._unframed(value))
        except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
            raise InvalidEventError(f"the record is neither Avro nor JSON: {error}") from None

    def _header_of(self, value: bytes) -> bytes:
        """It is among the `_writers` afterwards, or empty if the record is not Avro."""
        if value.startswith(SINGLE_OBJECT):
            size = SINGLE_OBJECT_HEADER_BYTES
        elif value.startswith(REGISTRY_FRAME):
            size = REGISTRY_HEADER_BYTES
        else:
            return b""
        if len(value) < size:
            raise InvalidEventError("the record is cut short")
        if (header := value[:size]) not in self._writers and header not in self._json_headers:
            self._look_up(header)
        return header

    def _unframed(self, value: bytes) -> bytes:
        is_framed = value[:REGISTRY_HEADER_BYTES] in self._json_headers
        return value[REGISTRY_HEADER_BYTES:] if is_framed else value

    def _note_fingerprint(self, schema: Any, name: str) -> None:
        """A fingerprint leaves out logical types, so it may stand for two scales of money."""
        header = single_object_header(schema)
        meanings = self._meanings.setdefault(header, {})
        meanings[repr(logical_types(schema))] = name
        if len(meanings) == 1:
            self._learn(header, schema)
        else:
            self._writers.pop(header, None)
            self._own_readers = {at: r for at, r in self._own_readers.items() if at[1] != header}

    def _learn(self, header: bytes, schema: Any) -> None:
        ours = (self._schemas[topic] for topic in TOPICS if schema == schema_of(topic))
        self._writers[header] = next(ours, None) or fastavro.parse_schema(schema)
        for topic, (_, event_type) in _INPUT_TYPES.items():
            # Those of earlier releases lack only fields at the end.
            is_own = schema == schema_of(topic) or schema in earlier_schemas()
            if is_own and schema["name"] == schema_of(topic)["name"]:
                self._own_readers[topic, header] = OwnSchemaReader(schema, event_type)

    def _look_up(self, header: bytes) -> None:
        if rivals := self._meanings.get(header):
            raise InvalidEventError(
                f"its fingerprint is that of {' and of '.join(rivals.values())}, which differ in a "
                "decimal's scale or a time's unit: give each its own namespace"
            )
        if header.startswith(SINGLE_OBJECT):
            raise InvalidEventError(
                f"the schema with fingerprint {header[2:].hex()} is not in DUECAST_WRITER_SCHEMAS"
            )
        if self._registry is None:
            raise InvalidEventError("the record names a registry, and none is configured")
        if (schema_id := int.from_bytes(header[1:], signed=True)) < 0:
            raise InvalidEventError(f"no registry has a schema {schema_id}")
        if (schema := self._registry.avro_schema(schema_id)) is None:
            self._json_headers.add(header)
            return
        try:
            self._learn(header, schema)
        except Exception as error:
            raise InvalidEventError(f"the record's schema cannot be read: {error}") from None

    def _header(self, topic: str) -> bytes:
        if topic not in self._headers:
            if self._registry and self._settings.output_form == "registry":
                subject = f"{self._settings.topic_prefix}{topic}-value"
                schema_id = self._registry.id_of(subject, schema_of(topic))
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
