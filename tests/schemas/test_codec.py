import json
import tracemalloc
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from threading import Thread

import fastavro
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import asdict, replace

from duecast.config import Settings
from duecast.core.events import TransactionCreated
from duecast.core.units import e4_of, micros_of
from duecast.errors import InvalidEventError, UnavailableError
from duecast.schemas import AMENDMENTS, REPAYMENTS, TRANSACTIONS, earlier_schemas, schema_of
from duecast.schemas.avro import OwnSchemaReader
from duecast.schemas.codec import Codec, single_object_header
from duecast.schemas.records import record_of
from tests.support.engine import Harness
from tests.support.events import amend, draw, pay, repay, reverse, revised

CODEC = Codec(Settings(output_form="avro"))
DRAWN = draw("t", 0.123456, "12345678901234.5678", attributes={"terminal": "ü"})
EVENTS = [
    (TRANSACTIONS, DRAWN),
    (REPAYMENTS, repay("t", 1)),
    (REPAYMENTS, reverse(repay("t", 1), 2)),
    (
        TRANSACTIONS,
        revised(DRAWN, void=True, recorded_at_us=DRAWN.at_us + 5, loan_amount_e4=10**18),
    ),
    (REPAYMENTS, pay(1, 9, currency="EUR", allocations={"t": Decimal("2.5")}, undated=True)),
    (AMENDMENTS, amend("extension", "t", 1, due=40)),
    (AMENDMENTS, amend("limit", None, 1, 0, currency="EUR")),
]
[AVRO] = CODEC.encode(TRANSACTIONS, [asdict(record_of(DRAWN))])
NEWER = {
    **schema_of(TRANSACTIONS),
    "fields": [
        {"name": "channel", "type": "string", "default": ""},
        *schema_of(TRANSACTIONS)["fields"],
    ],
}


class RegistryHandler(BaseHTTPRequestHandler):
    """A Schema Registry that can fail. tests/clusters has a real one."""

    def do_POST(self):
        schema = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "/versions" not in self.path:
            return self.answer(404, {"error_code": 40401, "message": "Subject not found"})
        self.server.schemas.append(schema)
        return self.answer(200, {"id": len(self.server.schemas)})

    def do_GET(self):
        number = int(self.path.split("?")[0].rsplit("/", 1)[1])
        if self.server.down:
            self.answer(503, {"error_code": 50003, "message": "no leader"})
        elif 0 < number <= len(self.server.schemas):
            self.answer(200, self.server.schemas[number - 1])
        else:
            self.answer(404, {"error_code": 40403, "message": "Schema not found"})

    def answer(self, status, body):
        self.server.authorization = self.headers["Authorization"]
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@pytest.fixture
def registry():
    with ThreadingHTTPServer(("127.0.0.1", 0), RegistryHandler) as server:
        server.schemas, server.down = [], False
        url = f"http://127.0.0.1:{server.server_port}"
        server.options = {"url": url, "basic.auth.user.info": "a:b"}
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def written_with(schema, record):
    body = BytesIO()
    fastavro.schemaless_writer(body, schema, record)
    return body.getvalue()


@pytest.mark.parametrize(
    ("form", "start"), [("avro", b"\xc3\x01"), ("registry", b"\0"), ("json", b"{")]
)
def test_every_form_is_read_back_exactly(registry, form, start):
    writer = Codec(Settings(output_form=form, registry_options=registry.options))
    reader = Codec(Settings(registry_options=registry.options))
    for topic, event in EVENTS:
        [value] = writer.encode(topic, [asdict(record_of(event))])
        assert value.startswith(start)
        assert reader.decode_event(topic, value) == event


def test_the_fingerprint_is_the_one_in_avros_specification():
    assert single_object_header("int")[2:] == (8247732601305521295).to_bytes(8, "little")


@pytest.mark.parametrize("form", ["avro", "json"])
def test_every_output_fits_its_schema_with_no_field_left_over(form):
    run, codec = Harness(), Codec(Settings(output_form=form))
    run.send(draw("a", 0), draw("b", 1, currency="USD"), repay("a", 50))
    for topic, records in run.outputs.items():
        assert records
        assert [codec.decode(topic, value) for value in codec.encode(topic, records)] == records


def test_json_money_never_passes_through_a_float():
    text = b'{"transaction_id":"t","user_id":"u","created_at":"2024-01-01T02:00:00+02:00",'
    event = CODEC.decode_event(
        TRANSACTIONS, text + b'"amount":99999999999999.99,"currency":"EUR","x":1}'
    )
    assert event.amount_e4 == 99999999999999_9900


def test_a_producer_on_a_newer_compatible_schema(registry, tmp_path):
    body = written_with(NEWER, {**asdict(record_of(DRAWN)), "channel": "web"})
    registry.schemas.append({"schema": json.dumps(NEWER)})
    (tmp_path / "newer.avsc").write_text(json.dumps(NEWER))
    codec = Codec(Settings(registry_options=registry.options, writer_schemas=tmp_path))
    for header in (b"\0\0\0\0\x01", single_object_header(NEWER)):
        assert codec.decode_event(TRANSACTIONS, header + body) == DRAWN
    assert registry.authorization == "Basic YTpi"


def test_an_unknown_schema_is_invalid_but_a_registry_outage_is_not(registry):
    codec = Codec(Settings(registry_options=registry.options))
    with pytest.raises(InvalidEventError, match="no schema 7"):
        codec.decode_event(TRANSACTIONS, b"\0\0\0\0\x07abc")
    registry.down = True
    with pytest.raises(InvalidEventError, match="no registry has a schema"):
        codec.decode_event(TRANSACTIONS, b"\0\x80\0\0\0abc")
    with pytest.raises(UnavailableError):
        codec.decode_event(TRANSACTIONS, b"\0\0\0\0\x08abc")


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (None, "empty"),
        (b"hello", "neither Avro nor JSON"),
        (b'{"transaction_id": "t"}', "missing required field `user_id`"),
        (b'{"x":' + b"[" * 60_000, "neither Avro nor JSON"),
        (b" " * 70_000, "over 65,536 bytes"),
        (AVRO + b"junk", "after its last field"),
        (AVRO[:-3], "does not fit"),
        (AVRO[:5], "cut short"),
        (b"\xc3\x01" + bytes(20), "DUECAST_WRITER_SCHEMAS"),
        (b"\0\0\0\0\x01abc", "none is configured"),
        (CODEC.encode(REPAYMENTS, [asdict(record_of(repay("t", 1)))])[0], "does not fit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_records_are_refused_with_a_reason(value, reason):
    with pytest.raises(InvalidEventError, match=reason):
        CODEC.decode_event(TRANSACTIONS, value)


[JSON] = Codec(Settings(output_form="json")).encode(TRANSACTIONS, [asdict(record_of(DRAWN))])
HUGE_LENGTHS = st.sampled_from([b"\xfe" + b"\xff" * n + b"\x01" for n in (3, 4, 8, 30)])


@settings(max_examples=1500)
@given(
    st.sampled_from([AVRO, JSON]),
    st.integers(0, len(JSON)),
    st.binary(max_size=40) | HUGE_LENGTHS | st.sampled_from([b"e999999999", b"\\ud800"]),
    st.integers(0, 12),
)
def test_the_decoder_neither_crashes_nor_allocates_on_any_bytes(valid, start, noise, replaced):
    tracemalloc.start()
    try:
        with suppress(InvalidEventError):
            CODEC.decode_event(TRANSACTIONS, valid[:start] + noise + valid[start + replaced :])
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


@given(
    st.decimals(-(10**20), 10**20, places=4),
    st.datetimes(timezones=st.just(UTC)),
    st.booleans(),
)
def test_our_own_schema_is_read_as_fastavro_reads_it(amount, time, optional):
    schema = schema_of(TRANSACTIONS)
    record = asdict(record_of(DRAWN)) | {"amount": amount, "created_at": time}
    body = written_with(schema, record | ({} if optional else {"due_at": None}))
    general = fastavro.schemaless_reader(BytesIO(body), schema)
    event = OwnSchemaReader(schema, TransactionCreated).read(BytesIO(body))
    assert (event.at_us, event.amount_e4) == (micros_of(time), e4_of(general["amount"]))
    assert event.due_at_us == (general["due_at"] and micros_of(general["due_at"]))
    assert replace(event, at_us=DRAWN.at_us, amount_e4=DRAWN.amount_e4) == replace(
        DRAWN, due_at_us=event.due_at_us
    )


@pytest.mark.parametrize("form", ["avro", "json"])
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"amount": Decimal(10**15)}, "amount must be a number below"),
        ({"amount": Decimal(-5)}, "amount -5 is not positive"),
        ({"created_at": datetime.fromtimestamp(1700, UTC)}, "created_at 1970-01-01 is outside"),
        ({"currency": "euro"}, "three-letter"),
    ],
)
def test_an_event_is_checked_whatever_its_form(form, change, reason):
    [value] = Codec(Settings(output_form=form)).encode(
        TRANSACTIONS, [asdict(record_of(DRAWN)) | change]
    )
    with pytest.raises(InvalidEventError, match=reason):
        CODEC.decode_event(TRANSACTIONS, value)


def test_a_score_that_0_1_0_wrote_in_avro_is_read_with_no_chance():
    run = Harness()
    run.send(draw("a", 0))
    earlier, body = earlier_schema("ScoreUpdated"), BytesIO()
    fastavro.schemaless_writer(body, earlier, run.latest())
    read = Codec(Settings()).decode(
        "score-updated", single_object_header(earlier) + body.getvalue()
    )
    assert read == run.latest() | dict.fromkeys(
        ["p_delinquent", "trust_scf_score", "credit_balance"]
    )


def earlier_schema(name):
    return fastavro.parse_schema(next(each for each in earlier_schemas() if each["name"] == name))


@pytest.mark.parametrize(("topic", "event"), EVENTS[:3])
def test_producers_and_consumers_of_0_1_0_keep_working(topic, event):
    earlier, body, record = (
        earlier_schema(schema_of(topic)["name"]),
        BytesIO(),
        asdict(record_of(event)),
    )
    fastavro.schemaless_writer(body, earlier, record)
    assert CODEC.decode_event(topic, single_object_header(earlier) + body.getvalue()) == event

    [ours] = CODEC.encode(topic, [record])
    read = fastavro.schemaless_reader(BytesIO(ours[10:]), schema_of(topic), earlier)
    assert read.items() <= record.items()


@pytest.mark.parametrize("debt", ["", '"transaction_id": null,', '"transaction_id": "",'])
def test_json_may_name_no_debt(debt):
    text = f'{{"repayment_id": "p", {debt} "user_id": "u", "settled_at": "2024-01-02T00:00:00Z"'
    assert CODEC.decode_event(REPAYMENTS, f'{text}, "amount": 5}}'.encode()) == pay(1, 5, "p")
    with pytest.raises(InvalidEventError, match="needs a transaction_id, an amount or both"):
        CODEC.decode_event(REPAYMENTS, f"{text}}}".encode())


WRITTEN = {
    TRANSACTIONS: {
        "transaction_id": "t",
        "created_at": "2024-01-01T00:00:00Z",
        "amount": 5,
        "currency": "EUR",
    },
    REPAYMENTS: {"repayment_id": "r", "settled_at": "2024-01-01T00:00:00Z"},
}


def decode_json(topic, extra):
    return CODEC.decode_event(
        topic, json.dumps({"user_id": "u", **WRITTEN[topic], **extra}).encode()
    )


@pytest.mark.parametrize(
    ("topic", "extra", "field"),
    [
        (REPAYMENTS, {"transaction_id": "t", "amount_paid": 5}, "amount"),
        (REPAYMENTS, {"transaction_id": "t", "type": "Write-Off"}, "kind or void"),
        (REPAYMENTS, {"transaction_id": "t", "status": "failed"}, "kind or void"),
        (REPAYMENTS, {"amount": 5, "invoiceId": "t"}, "transaction_id"),
        (TRANSACTIONS, {"due_date": "2024-02-01"}, "due_at"),
        (TRANSACTIONS, {"dueAt": "2024-02-01", "due_at": None}, "due_at"),
        (TRANSACTIONS, {"Revision": 2}, "revision"),
        (TRANSACTIONS, {"__deleted": "true"}, "void"),
        (TRANSACTIONS, {"__op": "d"}, "void"),
        (TRANSACTIONS, {"type": "credit_note"}, "void"),
    ],
)
def test_an_extra_field_that_changes_the_meaning_is_refused(topic, extra, field):
    with pytest.raises(InvalidEventError, match=f"is not read, .* say it with {field}$"):
        decode_json(topic, extra)


@pytest.mark.parametrize(
    ("topic", "extra"),
    [
        (REPAYMENTS, {"amount": 5, "amount_cents": 500, "type": "card", "status": "ok"}),
        (REPAYMENTS, {"amount": 5, "kind": "write_off", "type": "write_off", "invoice": None}),
        (TRANSACTIONS, {"__deleted": False, "__op": "c", "note": "void", "version": 3}),
        (TRANSACTIONS, {"due_at": "2024-02-01T00:00:00Z", "terms": 31}),
    ],
)
def test_a_harmless_extra_field_is_welcome(topic, extra):
    assert decode_json(topic, extra).amount_e4 == 50_000


def test_an_avro_field_that_changes_the_meaning_is_refused_too(tmp_path):
    ours = schema_of(TRANSACTIONS)
    schema = {**ours, "fields": [*ours["fields"], {"name": "is_deleted", "type": "boolean"}]}
    (tmp_path / "theirs.avsc").write_text(json.dumps(schema))
    body = written_with(schema, {**asdict(record_of(DRAWN)), "is_deleted": True})
    with pytest.raises(InvalidEventError, match="'is_deleted' is not read"):
        Codec(Settings(writer_schemas=tmp_path)).decode_event(
            TRANSACTIONS, single_object_header(schema) + body
        )


def with_scale(scale):
    return json.loads(
        json.dumps(schema_of(TRANSACTIONS)).replace('"scale": 4', f'"scale": {scale}')
    )


def test_money_of_another_scale_is_read_right_or_refused(registry, tmp_path):
    cents = with_scale(2)
    fields = {"transaction_id": "t", "user_id": "u", "currency": "EUR", "amount": Decimal("12.50")}
    body = written_with(cents, fields | {"created_at": datetime(2024, 1, 1, tzinfo=UTC)})
    renamed = cents | {"namespace": "bank"}
    registry.schemas.append({"schema": json.dumps(cents)})
    for name, schema in (("cents", cents), ("renamed", renamed)):
        (tmp_path / f"{name}.avsc").write_text(json.dumps(schema))
    codec = Codec(Settings(registry_options=registry.options, writer_schemas=tmp_path))
    for header in (b"\0\0\0\0\1", single_object_header(renamed)):
        assert codec.decode_event(TRANSACTIONS, header + body).amount_e4 == 125_000
    with pytest.raises(InvalidEventError, match=r"cents\.avsc.*scale"):
        codec.decode_event(TRANSACTIONS, single_object_header(cents) + body)
