"""The rows of a file that are no debts: payments, credit notes, write-offs and amendments."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import polars as pl

from duecast.core.events import AMENDMENT_KINDS, NO_CURRENCY
from duecast.errors import DuecastError
from duecast.ledger.lines import leave_out_repeats
from duecast.ledger.meanings import ask_about_statuses, ask_about_types, kinds_of, states_of
from duecast.ledger.sheet import Sheet
from duecast.ledger.table import DERIVED_PREFIX, MONEY, TIME
from duecast.ledger.totals import in_words

MONEY_KINDS = ("payment", "credit_note", "write_off")
# A payment for several debts has a row for each, with one `event_id`.
MOVEMENTS = pl.Schema(
    {
        "row": pl.Int64(),
        "user_id": pl.String(),
        "event_id": pl.String(),
        "kind": pl.String(),
        "at": TIME,
        "amount": MONEY,
        "currency": pl.String(),
        "named": pl.String(),  # a debt or a loan
        "reverses": pl.String(),
        "due_at": TIME,
        "revision": pl.Int64(),
        "void": pl.Boolean(),
        "recorded_at": TIME,
        "clearing_id": pl.String(),
        "is_applied": pl.Boolean(),  # the file says that it cleared something
        "unapplied": MONEY,  # how much of it has cleared nothing, where the file says
    }
)
_KIND, _AMOUNT, _ID = pl.col("kind"), pl.col("amount"), pl.col("event_id")
_IS_MOVEMENT = _KIND != "invoice"


def needs_amount() -> pl.Expr:
    is_named_reversal = (_KIND == "reversal") & pl.col("reverses").is_not_null()
    return ~(_KIND.is_in(AMENDMENT_KINDS) | is_named_reversal).fill_null(False)


def read_repayments(sheet: Sheet, debts: pl.DataFrame) -> pl.DataFrame:
    """From a file of payments."""
    kinds = kinds_of(sheet, "kind").fill_null("payment")
    sheet.table = sheet.table.with_columns(kind=kinds, state=states_of(sheet))
    sheet.leave_out(sheet.where(_KIND == "ignore"), "documents that are no payment")
    sheet.leave_out(sheet.where(_KIND == "invoice"), "invoices, which are read from the ledger")
    is_void = pl.col("state").is_in(["void", "bounced", "unpaid"])
    sheet.leave_out(
        sheet.where(is_void & pl.col("revision").is_null()), "void and bounced payments"
    )
    sheet.check_values({"user_id": pl.lit(True), "paid_at": pl.lit(True), "amount": needs_amount()})
    ask_about_types(sheet, "kind", pl.lit(True))
    ask_about_statuses(sheet, pl.lit(True))
    sheet.leave_out(sheet.where((_AMOUNT == 0) & needs_amount()), "amounts of zero")
    leave_out_repeats(sheet, "payment_id")
    _check_payers(sheet, debts)
    _settle_currencies(sheet, debts)
    names = {"at": "paid_at", "event_id": "payment_id", "named": "transaction_id"}
    check_movements(sheet, {name: pl.col(source) for name, source in names.items()})
    sheet.valid_rows(lambda invalid: f"{in_words(invalid)} paid or credited")
    return movements_in(sheet)


def check_movements(sheet: Sheet, columns: Mapping[str, pl.Expr]) -> None:
    """Adds the columns of `MOVEMENTS` to the table, and finds what each reversal reverses."""
    if not sheet.where(_IS_MOVEMENT).any():
        return
    table = sheet.table.with_columns(**columns, row=sheet.rows, is_live=sheet.where(_IS_MOVEMENT))
    table = table.with_columns(void=pl.col("state").is_in(["void", "bounced"]).fill_null(False))
    # Systems differ in the sign of a payment. One with the rarer sign is money going back.
    sign = _AMOUNT.sign().cast(pl.Int64)
    votes = (sign * pl.col("is_live")).sum().over("kind")
    usual = pl.when(votes == 0).then(1 if "paid_at" in table else -1).otherwise(votes.sign())
    goes_back = (sign == -usual) & (_KIND == "payment")
    table = table.with_columns(
        kind=pl.when(goes_back).then(pl.lit("reversal")).otherwise(_KIND),
        amount=pl.when(_IS_MOVEMENT & (_KIND != "limit")).then(_AMOUNT.abs()).otherwise(_AMOUNT),
    )
    sheet.table = _with_own_ids(table).drop("is_live")
    named, due, dated_by = pl.col("named"), pl.col("due_at"), sheet.dated_by
    of_a_debt = _KIND.is_in(AMENDMENT_KINDS) & (_KIND != "limit")
    sheet.refuse(dated_by, of_a_debt & named.is_null(), "is of an amendment that names no debt")
    sheet.refuse(
        dated_by, (_KIND == "extension") & due.is_null(), "is of an extension with no due_at"
    )
    sheet.refuse("amount", (_KIND == "limit") & (_AMOUNT < 0), "is a negative limit")
    if sheet.where(_KIND == "reversal").any():
        _find_reversed(sheet)


def movements_in(sheet: Sheet) -> pl.DataFrame:
    if "event_id" not in sheet.table:
        return pl.DataFrame(schema=MOVEMENTS)
    rows = sheet.table.filter(sheet.where(_IS_MOVEMENT))
    absent = {name: pl.lit(None, kind) for name, kind in MOVEMENTS.items() if name not in rows}
    rows = rows.with_columns(**absent).with_columns(
        pl.col("revision").fill_null(0),
        pl.col("is_applied").fill_null(False),
        amount=pl.when(
            _KIND.is_in([*MONEY_KINDS, "limit"]) | ((_KIND == "dispute") & (_AMOUNT > 0))
        ).then(_AMOUNT),
        due_at=pl.when(_KIND == "extension").then("due_at"),
        named=pl.when(~_KIND.is_in(["limit", "reversal"])).then("named"),
        reverses=pl.when(_KIND == "reversal").then("reverses"),
    )
    if "kept" not in rows:
        return rows.select(*MOVEMENTS)
    # Money that goes back in part reverses its payment, and the rest is paid again as it was.
    rests = rows.drop_nulls("kept").with_columns(
        event_id=_ID + "/rest",
        kind="kept_kind",
        at="kept_at",
        amount="kept",
        named="kept_named",
        reverses=pl.lit(None, pl.String),
        recorded_at=pl.max_horizontal("at", "recorded_at"),
    )
    return pl.concat([rows, rests]).select(*MOVEMENTS)


def _check_payers(sheet: Sheet, debts: pl.DataFrame) -> None:
    """Payments that miss their payer would put that user in default."""
    is_stranger = sheet.where(~pl.col("user_id").is_in(debts["user_id"].unique().implode()))
    if sheet.table.is_empty():
        sheet.report("there are no payments under the header")
    elif is_stranger.all():
        theirs, ours = sheet.table["user_id"][0], debts["user_id"][0]
        raise DuecastError(
            f"no payment is from a user of the ledger: its ids look like {theirs!r}, and the "
            f"ledger's like {ours!r}"
        )
    elif is_stranger.any():
        is_listed = pl.col("transaction_id").is_in(debts["transaction_id"].implode())
        sheet.refuse(
            "user_id", is_listed & is_stranger, "is not the user of the debt that it names"
        )


def _settle_currencies(sheet: Sheet, debts: pl.DataFrame) -> None:
    """A payment that states none is in its debt's, or in the one currency of its user's debts."""
    stated = pl.col("currency").replace(NO_CURRENCY, None)
    if "currency" in sheet.headers:
        stated = pl.when(sheet.cells["currency"].is_not_null()).then(stated)
    currencies = debts["currency"].unique()
    if len(currencies) == 1 and sheet.table.select(stated.n_unique()).item() == 1:
        is_moot = currencies[0] == NO_CURRENCY or sheet.table.select(stated.count()).item() == 0
        if is_moot or (sheet.table["currency"] == currencies[0]).all():
            sheet.table = sheet.table.with_columns(currency=pl.lit(currencies[0]))
            return
    of_debt = debts.select("user_id", "transaction_id", of_debt="currency").unique(
        ["user_id", "transaction_id"]
    )
    of_user = debts.group_by("user_id").agg(
        of_user=pl.col("currency").first(), count=pl.col("currency").n_unique()
    )
    sheet.table = sheet.table.join(
        of_debt, ["user_id", "transaction_id"], "left", maintain_order="left"
    ).join(of_user, "user_id", "left", maintain_order="left")
    own = pl.col("of_debt")
    sheet.refuse("amount", stated != own, "is not in its debt's currency: convert it")
    is_unclear = stated.is_null() & own.is_null() & (pl.col("count") > 1) & (_KIND != "reversal")
    sheet.refuse("amount", is_unclear, "has no currency, and the user's debts have several")
    sheet.table = sheet.table.with_columns(currency=pl.coalesce(stated, own, "of_user", "currency"))


def _with_own_ids(table: pl.DataFrame) -> pl.DataFrame:
    """Ids that a later export gives again. A reference such as "cash" is no id."""
    at, owner = pl.col("at"), ("user_id", "event_id", "revision", "is_live")
    given = table["event_id"].drop_nulls()
    if given.n_unique() < len(given):
        is_reversal, payment = _KIND == "reversal", pl.struct(at, _KIND, "currency")
        # A reversal may bear the id of what it reverses.
        uses = pl.when(is_reversal).then(payment.n_unique().over(owner))
        is_reused = uses.otherwise(payment.filter(~is_reversal).n_unique().over(owner)) > 1
        table = table.with_columns(
            event_id=pl.when(~is_reused).then(_ID), reference=pl.when(is_reused).then(_ID)
        )
    if table.filter("is_live")["event_id"].null_count():
        amount = _AMOUNT.to_physical().fill_null(0)
        key = pl.format("{}{}-{}-{}", pl.lit(DERIVED_PREFIX), _KIND, at.dt.epoch("us"), amount)
        twin = pl.int_range(pl.len()).over(
            "user_id", "kind", "at", "amount", "is_live", _ID.is_null(), order_by="named"
        )
        table = table.with_columns(event_id=_ID.fill_null(pl.format("{}-{}", key, twin)))
    return table


def _find_reversed(sheet: Sheet) -> None:
    """One that names no payment reverses the last that fits it: of its amount, or else larger."""
    table = sheet.table
    if "reference" not in table:
        table = table.with_columns(reference=pl.lit(None, pl.String))
    live = table.filter(sheet.where(_KIND.is_in([*MONEY_KINDS, "reversal"]) & ~pl.col("void")))
    rows = (
        live.filter((_KIND == "reversal").any().over("user_id"))
        .filter(
            pl.col("revision").fill_null(0)
            == pl.col("revision").fill_null(0).max().over("user_id", "event_id")
        )
        .group_by("user_id", "event_id")
        .agg(
            pl.col("row", "kind", "at", "reverses", "reference").first(),
            amount=pl.when(_AMOUNT.count() > 0).then(_AMOUNT.sum()),
            names=pl.col("named"),
        )
        .sort("at", _KIND == "reversal", "row")
    )
    paid, found = defaultdict[str, list[dict[str, Any]]](list), []
    for row in rows.iter_rows(named=True):
        if row["kind"] != "reversal":
            paid[row["user_id"]].append(row)
        elif target := _last_that_fits(row, paid[row["user_id"]]):
            paid[row["user_id"]].remove(target)
            kept = target["amount"] - min(row["amount"] or target["amount"], target["amount"])
            named = target["names"][0] if len(target["names"]) == 1 else None
            found.append(
                (
                    row["user_id"],
                    row["event_id"],
                    target["event_id"],
                    kept or None,
                    target["kind"],
                    target["at"],
                    named,
                )
            )
            if kept:
                paid[row["user_id"]].append(
                    target | {"event_id": row["event_id"] + "/rest", "amount": kept}
                )
    texts = dict.fromkeys(("user_id", "event_id", "target"), pl.String())
    kept_columns = {
        "kept": MONEY,
        "kept_kind": pl.String(),
        "kept_at": TIME,
        "kept_named": pl.String(),
    }
    matches = pl.DataFrame(found, pl.Schema({**texts, **kept_columns}), orient="row")
    table = table.join(matches, ["user_id", "event_id"], "left", maintain_order="left")
    sheet.table = table.with_columns(reverses=pl.coalesce("target", "reverses"))
    is_stray = (_KIND == "reversal") & pl.col("reverses").is_null()
    sheet.refuse("amount", is_stray, "goes back to the payer, and no earlier payment fits it")
    is_first = pl.struct("user_id", "event_id", "revision").is_first_distinct()
    sheet.faults.spent |= sheet.where((_KIND == "reversal") & ~is_first)


def _last_that_fits(reversal: dict[str, Any], paid: list[dict[str, Any]]) -> dict[str, Any] | None:
    if wanted := reversal["reverses"] or reversal["reference"]:
        paid = [each for each in paid if wanted in (each["event_id"], each["reference"])]
    if not reversal["amount"]:
        return paid[-1] if paid else None
    large_enough = [each for each in reversed(paid) if each["amount"] >= reversal["amount"]]
    return min(
        large_enough,
        key=lambda each: (
            any(name and name not in each["names"] for name in reversal["names"]),
            each["amount"] != reversal["amount"],
            each["kind"] == "write_off",
        ),
        default=None,
    )
