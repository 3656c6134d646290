"""A Confluent Schema Registry, with its failures sorted into never valid and retry later."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx2
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from duecast.errors import DuecastError, InvalidEventError, UnavailableError

NOT_FOUND = (40401, 40402, 40403)  # subject, version, schema. A bare 404 may be a wrong URL
REFUSED = (401, 403, 409, 422)  # not allowed, incompatible, or read-only mode
INVALID_SECONDS = 5


class Registry:
    def __init__(self, options: dict[str, str], timeout_seconds: float) -> None:
        self._invalid: dict[int, tuple[float, str]] = {}  # by id: until when, and why
        try:
            self._client = SchemaRegistryClient({"timeout": timeout_seconds, **options})
        except (ValueError, TypeError) as error:
            raise DuecastError(f"DUECAST_REGISTRY_OPTIONS is not valid: {error}") from None

    def avro_schema(self, schema_id: int) -> Any:
        """With all that it refers to. None for a JSON Schema, whose records need none."""
        if schema_id in self._invalid and time.monotonic() < self._invalid[schema_id][0]:
            raise InvalidEventError(self._invalid[schema_id][1])
        try:
            return self._avro_schema(schema_id)
        except InvalidEventError as error:  # a flood of such records must not flood the registry
            self._invalid[schema_id] = time.monotonic() + INVALID_SECONDS, str(error)
            raise

    def id_of(self, subject: str, schema: Any) -> int:
        """Registers it only if it is not there, so that an account that may only read will do."""
        ours = Schema(json.dumps(schema), "AVRO")
        with _outages():
            try:
                return int(self._client.lookup_schema(subject, ours).schema_id or 0)
            except SchemaRegistryError as error:
                if error.error_code not in NOT_FOUND:
                    raise
            try:
                return int(self._client.register_schema(subject, ours))
            except SchemaRegistryError as error:
                if error.http_status_code not in REFUSED:
                    raise
                raise DuecastError(
                    f"the registry refuses our schema for {subject} ({error.error_message}): "
                    "have its .avsc file registered there"
                ) from None

    def _avro_schema(self, schema_id: int) -> Any:
        try:
            with _outages(missing=f"the registry has no schema {schema_id}, or none that it names"):
                found = self._client.get_schema(schema_id)
                if found.schema_type == "JSON":
                    return None
                if found.schema_type != "AVRO":
                    raise InvalidEventError(f"schema {schema_id} is neither Avro nor JSON Schema")
                named: dict[str, Any] = {}
                self._gather(found, named)
            return _inlined(json.loads(found.schema_str or ""), named)
        except (ValueError, RecursionError) as error:
            raise InvalidEventError(f"schema {schema_id} cannot be read: {error}") from None

    def _gather(self, schema: Schema, named: dict[str, Any]) -> None:
        for each in schema.references or ():
            if each.name not in named:
                found = self._client.get_version(
                    each.subject or "", each.version or "latest"
                ).schema
                named[each.name or ""] = json.loads(found.schema_str or "")
                self._gather(found, named)


def _inlined(schema: Any, named: dict[str, Any], namespace: str = "") -> Any:
    """Each of `named` is defined where it is first used, and taken out of them."""
    if isinstance(schema, list):
        return [_inlined(each, named, namespace) for each in schema]
    if isinstance(schema, str):
        found = named.pop(schema, None) or named.pop(f"{namespace}.{schema}", None)
        return _inlined(found, named) if found else schema
    if not isinstance(schema, dict):
        return schema
    namespace = schema.get("namespace") or schema.get("name", "").rpartition(".")[0] or namespace
    inner = (key for key in ("type", "fields", "items", "values") if key in schema)
    return schema | {key: _inlined(schema[key], named, namespace) for key in inner}


@contextmanager
def _outages(missing: str | None = None) -> Iterator[None]:
    try:
        yield
    except (SchemaRegistryError, httpx2.HTTPError) as error:
        if missing and getattr(error, "error_code", None) in NOT_FOUND:
            raise InvalidEventError(missing) from None
        raise UnavailableError(f"the schema registry did not answer: {error}") from None
