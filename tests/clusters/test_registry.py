import json
from contextlib import contextmanager
from datetime import UTC, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from threading import Thread

import fastavro
import httpx2
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient

from duecast.config import Settings
from duecast.errors import DuecastError, InvalidEventError, UnavailableError
from duecast.schemas import REPAYMENTS, TRANSACTIONS, schema_of
from duecast.schemas.codec import Codec
from duecast.schemas.records import record_of
from tests.clusters import apicurio
from tests.support.events import draw, repay

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with apicurio.running(tmp_path_factory.mktemp("registry")) as url:
        yield url


def framed(url, subject, schema, body):
    return (
        b"\0"
        + SchemaRegistryClient({"url": url}).register_schema(subject, schema).to_bytes(4)
        + body
    )


def test_a_schema_with_references(url):
    country = {"type": "enum", "name": "Country", "namespace": "bank", "symbols": ["PT", "BR"]}
    place = {"type": "record", "name": "Place", "namespace": "bank"}
    place["fields"] = [{"name": "country", "type": "Country"}]
    ours = schema_of(TRANSACTIONS)
    extra = [{"name": name, "type": ["null", "bank.Place"]} for name in ("origin", "destination")]
    theirs, named = ours | {"fields": extra + ours["fields"]}, {}
    parsed = [fastavro.parse_schema(each, named) for each in (country, place, theirs)][-1]
    fields = {"transaction_id": "a", "user_id": "u", "amount": Decimal(5), "currency": "EUR"}
    fields |= {"created_at": datetime(2024, 1, 1, tzinfo=UTC), "destination": None}
    fastavro.schemaless_writer(body := BytesIO(), parsed, fields | {"origin": {"country": "BR"}})

    framed(url, "country", Schema(json.dumps(country), "AVRO"), b"")
    framed(
        url,
        "place",
        Schema(json.dumps(place), "AVRO", [SchemaReference("bank.Country", "country", 1)]),
        b"",
    )
    schema = Schema(json.dumps(theirs), "AVRO", [SchemaReference("bank.Place", "place", 1)])
    value = framed(url, "drawn", schema, body.getvalue())
    event = Codec(Settings(registry_options={"url": url})).decode_event(TRANSACTIONS, value)
    assert event == draw("a", 0, 5, terms=None, limit=None)


def test_json_schema_framing_and_an_unknown_id(url):
    codec, schema = (
        Codec(Settings(registry_options={"url": url})),
        Schema('{"$schema": "http://json-schema.org/draft-07/schema#"}', "JSON"),
    )
    [body] = codec.encode(REPAYMENTS, [record_of(repay("a", 3, 20))])
    assert codec.decode_event(REPAYMENTS, framed(url, "paid", schema, body)) == repay("a", 3, 20)
    misnamed = framed(url, "paid", schema, body.replace(b'"amount"', b'"amount_paid"'))
    with pytest.raises(InvalidEventError, match="amount_paid"):
        codec.decode_event(REPAYMENTS, misnamed)
    with pytest.raises(InvalidEventError, match="no schema"):
        codec.decode_event(REPAYMENTS, b"\0\x7f\xff\xff\xff" + body)


@contextmanager
def read_only(url):
    """Apicurio leaves accounts to an identity server, so a proxy refuses what would write."""

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            status, answer = 403, b'{"error_code": 40301, "message": "denied"}'
            if self.command == "GET" or "/versions" not in self.path:
                headers = {
                    name: self.headers[name]
                    for name in ("Content-Type", "Accept")
                    if name in self.headers
                }
                real = httpx2.request(self.command, url + self.path, content=body, headers=headers)
                status, answer = real.status_code, real.content
            self.send_response(status)
            self.end_headers()
            self.wfile.write(answer)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_an_account_that_may_only_read(url):
    def encode(url):
        codec = Codec(Settings(registry_options={"url": url}, output_form="registry"))
        return codec.encode(REPAYMENTS, [record_of(repay("a", 3))])

    with read_only(url) as guarded:
        with pytest.raises(DuecastError, match="registered there") as refusal:
            encode(guarded)
        assert not isinstance(refusal.value, UnavailableError)
        assert encode(url) == encode(guarded)
