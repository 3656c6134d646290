"""Reads an event that was written with one of our own schemas, at twice the general speed.

Avro holds times and money as the integers that an event wants, so no logical type is converted.
"""

import json
from io import BytesIO
from typing import Any

import fastavro
from fastavro.schema import to_parsing_canonical_form

from duecast.core.events import Input


class OwnSchemaReader:
    def __init__(self, schema: dict[str, Any], event_type: type[Input]) -> None:
        plain = json.loads(to_parsing_canonical_form(schema))
        self._plain, self._event_type = fastavro.parse_schema(plain), event_type
        self._amounts = [
            field["name"]
            for field in plain["fields"]
            if field["type"] in ("bytes", ["null", "bytes"])
        ]

    def read(self, body: BytesIO) -> Input:
        """The event is not checked yet."""
        record: Any = fastavro.schemaless_reader(body, self._plain, None)
        for name in self._amounts:
            if (digits := record[name]) is not None:
                record[name] = int.from_bytes(digits, signed=True)
        if allocations := record.get("allocations"):
            for key, digits in allocations.items():
                allocations[key] = int.from_bytes(digits, signed=True)
        return self._event_type(*record.values())


def logical_types(schema: Any) -> list[tuple[Any, Any]]:
    """With each decimal's scale, in the order of the fields."""
    if isinstance(schema, list):
        return [found for each in schema for found in logical_types(each)]
    if not isinstance(schema, dict):
        return []
    kind = schema.get("logicalType")
    inner = [schema.get(name) for name in ("type", "fields", "items", "values")]
    return [(kind, schema.get("scale", 0))] * bool(kind) + logical_types(inner)
