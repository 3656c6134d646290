"""A Confluent Schema Registry, with its failures sorted into never valid and retry later."""

import json
from typing import Any

import httpx2
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from duecast.errors import DuecastError, InvalidEventError, UnavailableError

SCHEMA_NOT_FOUND = 40403  # a bare 404 could as well be a wrong URL
INCOMPATIBLE = 409


class Registry:
    def __init__(self, options: dict[str, str], timeout_seconds: float) -> None:
        try:
            self._client = SchemaRegistryClient({"timeout": timeout_seconds, **options})
        except (ValueError, TypeError) as error:
            raise DuecastError(f"DUECAST_REGISTRY_OPTIONS is not valid: {error}") from None

    def schema(self, schema_id: int) -> Any:
        try:
            found = self._client.get_schema(schema_id)
        except (SchemaRegistryError, httpx2.HTTPError) as error:
            if getattr(error, "error_code", None) == SCHEMA_NOT_FOUND:
                raise InvalidEventError(f"the registry has no schema {schema_id}") from None
            raise UnavailableError(f"the schema registry did not answer: {error}") from None
        if found.schema_type != "AVRO":
            raise InvalidEventError(f"schema {schema_id} is not Avro")
        return json.loads(found.schema_str or "")

    def register(self, subject: str, schema: Any) -> int:
        try:
            return int(self._client.register_schema(subject, Schema(json.dumps(schema), "AVRO")))
        except (SchemaRegistryError, httpx2.HTTPError) as error:
            if getattr(error, "http_status_code", None) == INCOMPATIBLE:
                raise DuecastError(f"the registry refuses our schema for {subject}") from None
            raise UnavailableError(f"the schema registry did not answer: {error}") from None
