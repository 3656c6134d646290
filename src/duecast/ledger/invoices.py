"""A ledger file's rows as debts, with what the file says was cleared of each, and as movements."""

from typing import NamedTuple

import polars as pl

from duecast.core.debt import LARGEST_RESIDUE_E4
from duecast.core.units import ONE_E4
from duecast.errors import DuecastError
from duecast.ledger.derived_ids import with_derived_ids
from duecast.ledger.faults import name_rows
from duecast.ledger.headers import refuse_lookalikes, telling_headers
from duecast.ledger.lines import join_lines
from duecast.ledger.meanings import (
    UNKNOWN,
    ask_about_statuses,
    ask_about_types,
    kinds_of,
    states_of,
)
from duecast.ledger.movements import MONEY_KINDS, check_movements, movements_in, needs_amount
from duecast.ledger.sheet import Sheet
from duecast.ledger.table import MONEY, SCHEMA
from duecast.ledger.totals import in_words
from duecast.ledger.vocabulary import key_of

MOST_BALANCES_OVER = 0.2  # of rows. With more, the column is no debt's own balance
_CREDIT_NOTE_ID = r"(?i)^(cn|cm|cr|cred|rinv|gs|av)[^a-z]|credit"
_SAID_OF_A_DEBT = (
    *(
        "row",
        "stands",
        "state",
        "cleared",
        "balance",
        "amount_paid",
        "amount_credited",
        "amount_written_off",
        "loan_id",
        "clearing_id",
    ),
    *("voided_at", "written_off_at", "disputed_at", "revision", "recorded_at"),
)
_STATES = {"status", "payment_status", "paid", "balance", "amount_paid"}

_AMOUNT, _BALANCE, _PAID = pl.col("amount"), pl.col("balance"), pl.col("amount_paid")
_KIND, _STATE, _SETTLED = pl.col("kind"), pl.col("state"), pl.col("settled_at")
_ID = pl.col("transaction_id")
_IS_DEBT, _ZERO = _KIND == "invoice", pl.lit(0, MONEY)


class Invoices(NamedTuple):
    debts: pl.DataFrame  # with `cleared`, `state` and `stands`
    movements: pl.DataFrame
    voided: pl.DataFrame  # the users and ids of debts that were left out as void


def read_invoices(sheet: Sheet) -> Invoices:
    sheet.table = sheet.table.with_columns(kind=kinds_of(sheet, "type"), state=states_of(sheet))
    _settle_signs(sheet)
    _refuse_missed_columns(sheet)
    sheet.leave_out(sheet.where(_KIND == "ignore"), "documents that are no debt")
    is_void = _leave_out_void(sheet)
    has_ids = sheet.table["transaction_id"].count() > 0
    could_be_debt = _KIND.is_in(["invoice", UNKNOWN]).fill_null(True) & (_AMOUNT > 0).fill_null(
        True
    )
    always = pl.lit(True)
    sheet.check_values(
        {"user_id": always, "created_at": always, "amount": needs_amount()}
        | {"transaction_id": could_be_debt & has_ids}
    )
    if "terms" in sheet.headers:
        _due_by_terms(sheet)
    _settle_unknown_types(sheet)
    join_lines(sheet)
    is_zero = sheet.where((_AMOUNT == 0) & needs_amount())
    sheet.leave_out(is_zero, "amounts of zero")
    voided = sheet.table.filter(is_void | is_zero, _KIND.fill_null("invoice") == "invoice")
    _check_balances(sheet)
    _settle_kinds(sheet)
    _settle_cleared(sheet)
    check_movements(sheet, _as_movements(sheet))

    table = sheet.valid_rows(_at_stake)
    debts = table.filter(_IS_DEBT)
    if debts.is_empty():
        raise DuecastError("no row is a debt")
    if not has_ids:
        debts = with_derived_ids(debts, sheet)
    revision = pl.col("revision").fill_null(0)
    newest = revision == revision.max().over("user_id", "transaction_id")
    debts = debts.with_columns(revision, stands=newest if "revision" in sheet.headers else True)
    debts = debts.select(*SCHEMA, *_SAID_OF_A_DEBT)
    ids = voided.select("user_id", "transaction_id").drop_nulls()
    return Invoices(_with_limits(debts), movements_in(sheet), ids.join(debts, ids.columns, "anti"))


def _settle_signs(sheet: Sheet) -> None:
    """Credits may have a column of their own, or a mark beside the amount."""
    if "credit" in sheet.headers:
        net = _AMOUNT.fill_null(0) - pl.col("credit").fill_null(0).abs()
        amount = pl.when(pl.coalesce("amount", "credit").is_not_null()).then(net)
        sheet.table = sheet.table.with_columns(amount=amount)
    if "side" in sheet.headers:
        side = pl.col("side").str.to_lowercase()
        is_credit = side.is_in(["c", "cr", "credit", "h"])
        sheet.refuse(
            "side",
            ~is_credit & ~side.is_in(["d", "dr", "debit", "s"]),
            "is neither debit nor credit",
        )
        sheet.table = sheet.table.with_columns(
            amount=pl.when(is_credit).then(-_AMOUNT.abs()).otherwise(_AMOUNT)
        )


def _due_by_terms(sheet: Sheet) -> None:
    terms = pl.col("terms").str.to_lowercase().str.replace("^(due )?(up)?on receipt$|^cod$", "0")
    days = terms.str.extract(r"(?:^|net ?)(\d{1,4})(?: ?days?)?$").cast(pl.Int64)
    sheet.refuse(
        "terms", terms.is_not_null() & days.is_null(), "is not a number of days, as in Net 30"
    )
    zone = sheet.options.zone.key
    local = pl.col("created_at").dt.convert_time_zone(zone).dt.offset_by(pl.format("{}d", days))
    sheet.table = sheet.table.with_columns(due_at=local.dt.convert_time_zone("UTC"))


def _refuse_missed_columns(sheet: Sheet) -> None:
    absent = {"due_at", "settled_at", "credit_limit", "currency"} - {
        *sheet.headers,
        *sheet.options.columns,
    }
    absent -= {"due_at"} if "terms" in sheet.headers else set()
    has_payments = sheet.options.payments or sheet.where((_KIND == "payment") | (_AMOUNT < 0)).any()
    states = bool(has_payments or sheet.headers.keys() & _STATES)
    if absent and not sheet.system.name:
        refuse_lookalikes(sorted(absent), sheet.dated_columns(), states)
    unread = [] if sheet.system.name else telling_headers(header for header, _ in sheet.unused)
    if unread and not sheet.options.columns:
        sheet.report(
            f"not read, although they may bear on what is owed: {', '.join(map(repr, unread))}"
        )
    if "settled_at" in absent and not states:
        sheet.report("there is no settled_at column, so every transaction counts as unpaid")


def _leave_out_void(sheet: Sheet) -> pl.Series:
    """A debt that was voided on a known day stays, since it was owed until then."""
    voided_at, is_money = pl.col("voided_at"), _KIND.is_in(MONEY_KINDS).fill_null(_AMOUNT < 0)
    is_void = (_STATE == "void") | voided_at.is_not_null() | (is_money & (_STATE == "bounced"))
    was_owed = (voided_at > pl.col("created_at")) & (_AMOUNT > 0) & ~is_money & _ID.is_not_null()
    is_versioned = pl.col("revision").is_not_null() & _ID.is_not_null()
    sheet.table = sheet.table.with_columns(
        state=pl.when(is_void).then(pl.lit("void")).otherwise(_STATE)
    )
    which = sheet.where(is_void & ~was_owed.fill_null(False) & ~is_versioned)
    sheet.leave_out(which, "void documents and drafts")
    return which


def _settle_unknown_types(sheet: Sheet) -> None:
    """A column of types in which no word is known may be about products."""
    if not sheet.where(_KIND == UNKNOWN).any():
        return
    has_terms = (pl.col("due_at") > pl.col("created_at")).fill_null(False)
    looks_paid = (_SETTLED.is_not_null() | (_BALANCE == 0) | (_STATE == "paid")).fill_null(False)
    is_harmless = has_terms & looks_paid
    if not sheet.where(_KIND != UNKNOWN).any() and not sheet.system.name:
        is_loose = key_of(sheet.headers["type"]) in ("type", "kind", "loantype")
        is_harmless = (
            pl.lit(True)
            if sheet.table["type"].n_unique() == 1
            else has_terms & (looks_paid | is_loose)
        )
    ask_about_types(sheet, "type", ~(is_harmless & (_AMOUNT > 0)) & (_AMOUNT != 0))
    sheet.table = sheet.table.with_columns(_KIND.replace(UNKNOWN, "invoice"))


def _check_balances(sheet: Sheet) -> None:
    """A running balance, a customer's balance or the amount again says nothing of a debt."""
    if "balance" not in sheet.headers:
        return
    rows = sheet.table.filter(sheet.where(_BALANCE.is_not_null()))
    signed = pl.when(_KIND.is_in(MONEY_KINDS)).then(-_AMOUNT.abs()).otherwise(_AMOUNT)
    is_paid = (_SETTLED.is_not_null() | (_STATE == "paid")).fill_null(False)
    runs, over, repeats = rows.select(
        runs=(signed.cum_sum().over("user_id") == _BALANCE).all() & (_BALANCE != _AMOUNT).any(),
        over=(_BALANCE.abs() > _AMOUNT.abs()).mean() > MOST_BALANCES_OVER,
        repeats=(_BALANCE == _AMOUNT).all()
        & is_paid.any()
        & (sheet.table["balance"].null_count() == 0),
    ).row(0)
    if (runs or over or repeats or rows.is_empty()) and "balance" not in sheet.options.columns:
        header = sheet.headers.pop("balance")
        has_payments = sheet.options.payments or sheet.where(signed < 0).any()
        if not (has_payments or runs or sheet.headers.keys() & {*_STATES, "settled_at"}):
            raise DuecastError(
                f"{header!r} does not hold what is unpaid of each amount, and nothing else says "
                "what was paid: give the payments with --payments"
            )
        sheet.report(f"{header!r} is not read, as it does not hold what is unpaid of each amount")
        sheet.table = sheet.table.with_columns(balance=pl.lit(None, MONEY))
    elif not sheet.where(_BALANCE == 0).any():  # so it is left blank when nothing is owed
        is_blank = _STATE.is_null() & _PAID.is_null()
        sheet.table = sheet.table.with_columns(_BALANCE.fill_null(pl.when(is_blank).then(_ZERO)))


def _settle_kinds(sheet: Sheet) -> None:
    """By type where there is one, and else by sign."""
    is_debit = _KIND.fill_null("invoice").eq("invoice") & (_AMOUNT > 0)
    untyped = _KIND.is_null() & (_AMOUNT < 0)
    kind = pl.when(is_debit).then(pl.lit("invoice")).when(_IS_DEBT).then(pl.lit("credit_note"))
    has_states = sheet.where(
        is_debit & (_SETTLED.is_not_null() | _BALANCE.is_not_null() | (_STATE == "paid"))
    ).any()
    if (negative := sheet.where(untyped)).any():
        # Where debts have their own dates of payment, a payment's row has the same date.
        days = pl.when(is_debit).then(_SETTLED).dt.date().drop_nulls().implode()
        on_such_days = sheet.where(
            untyped & pl.col("created_at").dt.date().is_in(days).over("user_id")
        )
        are_payments = not has_states or 2 * on_such_days.sum() >= negative.sum()
        are_payments &= not sheet.options.payments
        is_payment = ~_ID.str.contains(_CREDIT_NOTE_ID).fill_null(False) & are_payments
        by_sign = pl.when(is_payment).then(pl.lit("payment")).otherwise(pl.lit("credit_note"))
        kind = kind.when(untyped).then(by_sign)
        for name, rows in (
            ("payments", untyped & is_payment),
            ("credit notes", untyped & ~is_payment),
        ):
            if (which := sheet.where(rows)).any():
                numbers = name_rows(sheet.rows.filter(which))
                sheet.report(f"negative amounts count as {name} in {numbers}")
    if has_states and sheet.where(_KIND.is_in([*MONEY_KINDS, "reversal"])).any():
        # In a list of open items, a bounce or a residual is an item of its own.
        is_opposite = (_AMOUNT > 0) & (_AMOUNT < 0).any().over("kind") & _KIND.is_in(MONEY_KINDS)
        is_item = is_opposite | ((_KIND == "reversal") & pl.col("reverses").is_null())
        is_item &= _ID.is_not_null()
        kind = kind.when(is_item).then(pl.lit("invoice"))
    sheet.table = sheet.table.with_columns(kind=kind.otherwise(_KIND))
    sheet.table = sheet.table.with_columns(pl.when(_IS_DEBT).then(_AMOUNT.abs()).otherwise(_AMOUNT))


def _settle_cleared(sheet: Sheet) -> None:
    """How much of each debt the file says is no longer owed."""
    by_balance, by_paid = (
        _AMOUNT - pl.min_horizontal(_BALANCE, _AMOUNT),
        pl.min_horizontal(_PAID.abs(), _AMOUNT),
    )
    before_write_off = (
        pl.when(_PAID.is_not_null()).then(by_paid).when(_BALANCE > 0).then(by_balance)
    )
    is_lost = (_STATE == "written_off") | pl.col("written_off_at").is_not_null()
    lost, credited = (
        pl.col(name).abs().fill_null(0) for name in ("amount_written_off", "amount_credited")
    )
    is_lost &= _STATE.ne_missing("void")
    sheet.table = sheet.table.with_columns(
        state=pl.when(is_lost).then(pl.lit("written_off")).otherwise(_STATE)
    ).with_columns(
        cleared=pl.when(_STATE == "void").then(_ZERO)
        .when(_STATE == "written_off").then(before_write_off.otherwise(_ZERO))
        .when(_BALANCE.is_not_null()).then(by_balance)
        .when(_STATE == "paid").then(_AMOUNT)
        .when(_PAID.is_not_null()).then(by_paid)
        .when(_STATE.is_in(["unpaid", "bounced", "partial"]) | _SETTLED.is_null()).then(_ZERO)
        .otherwise(_AMOUNT)
    )  # fmt: skip
    if sheet.headers.keys() & {"amount_credited", "amount_written_off"}:
        cleared = pl.col("cleared") + pl.when(_BALANCE.is_null()).then(credited).otherwise(_ZERO)
        most = pl.when(_BALANCE.is_null()).then(_AMOUNT).otherwise("cleared") - lost
        in_part = pl.max_horizontal(pl.min_horizontal(cleared, most), _ZERO)
        is_told = (lost + credited > 0) & ~_STATE.is_in(["void", "written_off"]).fill_null(False)
        sheet.table = sheet.table.with_columns(
            cleared=pl.when(is_told).then(in_part).otherwise("cleared")
        )
    ask_about_statuses(sheet, ~_IS_DEBT | (pl.col("cleared") < _AMOUNT) | _SETTLED.is_null())
    owes = _BALANCE > LARGEST_RESIDUE_E4 // ONE_E4
    sheet.refuse(
        "balance", _IS_DEBT & (_STATE == "paid") & owes, "is owed, but the status says paid"
    )
    if not (sheet.options.payments or sheet.where(_KIND == "payment").any()):
        how_much = _IS_DEBT & (_STATE == "partial") & _BALANCE.is_null() & _PAID.is_null()
        sheet.refuse("amount", how_much, "is partly paid, and no column says how much")
    if "balance" in sheet.headers:
        unsaid = pl.all_horizontal(
            pl.col("balance", "amount_paid", "state", "settled_at").is_null()
        )
        sheet.refuse("balance", _IS_DEBT & unsaid, "is missing")


def _as_movements(sheet: Sheet) -> dict[str, pl.Expr]:
    """A row's own number may be that of the debt which it pays."""
    debt_ids = pl.when(_IS_DEBT).then(pl.coalesce("loan_id", _ID)).drop_nulls().implode()
    is_a_debts = _ID.is_in(debt_ids).over("user_id").fill_null(False)
    is_applied = _SETTLED.is_not_null() | (_STATE == "paid")
    return {
        "at": pl.col("created_at"),
        "event_id": pl.when(~is_a_debts).then(_ID),
        "named": pl.coalesce("applies_to", pl.when(is_a_debts).then(_ID)),
        "is_applied": (is_applied | (_BALANCE.abs() < _AMOUNT.abs())).fill_null(False),
        "unapplied": pl.when(pl.col("clearing_id").is_not_null())
        .then(_ZERO)
        .otherwise(_BALANCE.abs()),
    }


def _with_limits(debts: pl.DataFrame) -> pl.DataFrame:
    """Many systems write 0 where no limit was ever set."""
    limit = pl.col("credit_limit")
    if not (debts["credit_limit"] == 0).any():
        return debts
    return debts.with_columns(pl.when((limit > 0).any().over("user_id")).then(limit))


def _at_stake(invalid: pl.DataFrame) -> str | None:
    is_debt = _IS_DEBT.fill_null(True)
    unpaid = invalid.filter(is_debt & (pl.col("cleared") < _AMOUNT).fill_null(_SETTLED.is_null()))
    unpaid = unpaid.with_columns(_AMOUNT - pl.col("cleared").fill_null(0))
    parts = ((unpaid, "unpaid"), (invalid.filter(~is_debt), "paid or credited"))
    return " and ".join(f"{in_words(rows)} {what}" for rows, what in parts if len(rows)) or None
