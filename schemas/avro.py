"""Reads Avro that was written with one of our own flat schemas, at twice the general speed.

Most of fastavro's time goes to logical types, so it reads the plain values and we convert them.
"""

import json
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from io import BytesIO
from typing import Any

import fastavro
from fastavro.schema import to_parsing_canonical_form

_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)


class OwnSchemaReader:
    def __init__(self, schema: dict[str, Any]) -> None:
        self._plain = fastavro.parse_schema(json.loads(to_parsing_canonical_form(schema)))
        converters = ((field["name"], _converter(field["type"])) for field in schema["fields"])
        self._converters = [(name, convert) for name, convert in converters if convert]

    def read(self, body: BytesIO) -> dict[str, Any]:
        record: Any = fastavro.schemaless_reader(body, self._plain, None)
        for name, convert in self._converters:
            if (value := record[name]) is not None:
                record[name] = convert(value)
        return record  # type: ignore[no-any-return]


def _converter(avro: Any) -> Callable[[Any], Any] | None:
    match avro:
        case ["null", inner]:
            return _converter(inner)
        case {"logicalType": "timestamp-micros"}:
            return lambda micros: _EPOCH + _MICROSECOND * micros
        case {"logicalType": "decimal", "scale": scale}:
            step = Decimal(10) ** -scale
            return lambda digits: step * int.from_bytes(digits, signed=True)
    return None
