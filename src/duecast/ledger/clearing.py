"""Joins what a ledger says was cleared with the payments that it has, so that none counts twice."""

from collections import defaultdict
from collections.abc import Callable
from datetime import timedelta
from zoneinfo import ZoneInfo

import polars as pl

from duecast.core.debt import MAX_DELAY_DAYS
from duecast.ledger.faults import name_rows
from duecast.ledger.matching import Claim, Money, match
from duecast.ledger.movements import MONEY_KINDS, MOVEMENTS
from duecast.ledger.table import (
    ALLOCATIONS,
    CREDITED_SUFFIX,
    DISPUTE_SUFFIX,
    LOST_SUFFIX,
    MONEY,
    PAID_SUFFIX,
    ROW_ORDER,
    SCHEMA,
    from_e4,
    with_event_columns,
)
from duecast.ledger.totals import in_words

ALLOCATIONS_PER_EVENT = 200  # so that one with the longest ids fits in a record

Report = Callable[[str], None]
_KEY = ["user_id", "transaction_id"]
_EVENT = ["user_id", "event_id", "revision"]
_AMOUNT, _CLEARED, _KIND, _STATE = map(pl.col, ("amount", "cleared", "kind", "state"))
_CREATED, _SETTLED, _ID = map(pl.col, ("created_at", "settled_at", "transaction_id"))
_ZERO = pl.lit(0, MONEY)


def ledger_of(
    debts: pl.DataFrame,
    movements: pl.DataFrame,
    zone: ZoneInfo,
    report: Report,
    report_movements: Report,
) -> pl.DataFrame:
    """In `table.SCHEMA` where that says it all, and else in `table.EVENT_SCHEMA`."""
    debts = debts.with_columns(
        settled_at=_not_before(_SETTLED, _CREATED, zone),
        cleared=pl.when("stands").then(_CLEARED).otherwise(_ZERO),
        loan_amount=_loan_amount() if debts["loan_id"].count() else pl.lit(None, MONEY),
        has_credit=False,
    )
    if len(movements):
        debts, movements = _matched(debts, movements, zone, report_movements)
        debts = debts.with_columns(
            has_credit=pl.col("user_id").is_in(_with_credit(debts, movements))
        )
    by_its_row = (
        (_CLEARED == _AMOUNT) & _SETTLED.is_not_null() & ~pl.col("has_credit")
    )  # "in full" would hide the credit
    by_its_row &= ~(pl.col("amount_paid").is_between(0, _AMOUNT, "none")).fill_null(False)
    last = pl.concat([debts["created_at"], debts["settled_at"], movements["at"]]).max()
    implied = _implied(
        debts.filter(~by_its_row, "stands"),
        pl.lit(last),
        report,
        bool((movements["kind"] == "payment").any()),
    )
    debts = debts.with_columns(settled_at=pl.when(by_its_row).then(_SETTLED)).sort(ROW_ORDER)
    is_void = _STATE.eq_missing("void")
    says_more = (
        is_void
        | (pl.col("revision") > 0)
        | pl.any_horizontal(pl.col("recorded_at", "loan_amount").is_not_null())
    )
    if not (len(movements) or len(implied) or debts.select(says_more.any()).item()):
        return debts.select(*SCHEMA)
    was_owed = pl.col("voided_at").is_not_null()
    voids = debts.filter(is_void, was_owed).with_columns(
        void=True, revision=pl.col("revision") + 1, recorded_at="voided_at"
    )
    parts = debts.with_columns(void=is_void & ~was_owed), voids, _events(movements), implied
    return pl.concat(map(with_event_columns, parts))


def _not_before(paid: pl.Expr, created: pl.Expr, zone: ZoneInfo) -> pl.Expr:
    """A payment dated on the day of creation, with no time of day, did not come first."""
    day_start = (
        pl.when(paid < created).then(created).dt.convert_time_zone(zone.key).dt.truncate("1d")
    )
    return pl.when(paid == day_start.dt.convert_time_zone("UTC")).then(created).otherwise(paid)


def _loan_amount() -> pl.Expr:
    counted = pl.when(pl.col("stands") & _STATE.ne_missing("void")).then(_AMOUNT)
    whole = counted.sum().over("user_id", "loan_id", "created_at", "currency")
    return pl.when(pl.col("loan_id").is_not_null(), whole > _AMOUNT).then(whole)


def _matched(
    debts: pl.DataFrame, movements: pl.DataFrame, zone: ZoneInfo, report: Report
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """`cleared` becomes what no movement explains, and movements name the debts that they clear."""

    def day(name: str) -> pl.Expr:
        return pl.col(name).dt.convert_time_zone(zone.key).dt.date().to_physical()

    counts = _KIND.is_in(MONEY_KINDS) & ~pl.col("void")
    if movements["revision"].max():
        counts &= pl.col("revision") == pl.col("revision").max().over("user_id", "event_id")
    undone = movements.filter(_KIND == "reversal", ~pl.col("void"))
    undone = undone.select("user_id", event_id="reverses", bounced=True).unique()
    movements = movements.join(undone, ["user_id", "event_id"], "left", maintain_order="left")
    movements = movements.with_row_index().with_columns(
        pl.col("bounced").fill_null(False), counts=counts, day=day("at")
    )
    _report_strays(debts, movements, report)
    has_states = bool((debts["cleared"] > 0).any())
    if not (has_states or debts["loan_id"].count()):
        return debts, movements

    money = movements.filter("counts", ~pl.col("bounced"))
    named = money.group_by("user_id", transaction_id="named").agg(paid=_AMOUNT.sum())
    paid = pl.col("paid").fill_null(0)
    debts = debts.join(named, _KEY, "left").with_columns(
        cleared=pl.max_horizontal(_CLEARED - paid, _ZERO),
        open=pl.max_horizontal(_AMOUNT - pl.max_horizontal(_CLEARED, paid), _ZERO),
    )
    loans = debts.drop_nulls("loan_id").select("user_id", named="loan_id").unique()
    loans = loans.join(debts.select("user_id", named=_ID), ["user_id", "named"], "anti")
    unnamed = pl.concat(
        [money.filter(pl.col("named").is_null()), money.join(loans, ["user_id", "named"], "semi")]
    )
    if len(unnamed):
        has_payments = bool((money["kind"] == "payment").any())
        is_loose = ~pl.col("is_applied") & (_KIND != "payment") & (not has_payments)
        debts, parts = _allocated(debts, unnamed.with_columns(is_loose=is_loose), day, has_states)
        dropped = unnamed.join(parts.group_by("index").agg(kept=_AMOUNT.sum()), "index", "left")
        dropped = dropped.with_columns(_AMOUNT - pl.col("kept").fill_null(0)).filter(_AMOUNT > 0)
        if len(dropped):
            rows = name_rows(dropped["row"].sort())
            report(
                f"left out {in_words(dropped)} that cleared debts which are not listed, in {rows}"
            )
        split = unnamed.drop("named", "amount").join(parts, "index").select(movements.columns)
        movements = pl.concat([movements.join(unnamed, "index", "anti"), split])

    # A date of payment may be that of one which bounced afterwards.
    bounced = movements.filter("counts", "bounced").select(
        "user_id", "day", of="named", bounced=_AMOUNT
    )
    by_date = debts.filter(
        _CLEARED > 0, pl.col("balance").is_null(), pl.col("amount_paid").is_null()
    )
    fits = by_date.with_columns(day=day("settled_at")).join(bounced, ["user_id", "day"])
    fits = (
        fits.filter(pl.col("of").is_null() | (pl.col("of") == _ID))
        .group_by(_KEY)
        .agg(pl.sum("bounced"))
    )
    debts = debts.join(fits, _KEY, "left")
    return debts.with_columns(
        cleared=pl.max_horizontal(_CLEARED - pl.col("bounced").fill_null(0), _ZERO)
    ), movements


def _with_credit(debts: pl.DataFrame, movements: pl.DataFrame) -> list[str]:
    """The users of whom some money is for no debt, or more than its debt."""
    paid = movements.filter("counts", ~pl.col("bounced")).group_by(
        "user_id", transaction_id="named"
    )
    sums = paid.agg(paid=_AMOUNT.sum()).join(debts.select(*_KEY, "amount"), _KEY, "left")
    return sums.filter(pl.col("paid") > _AMOUNT.fill_null(0))["user_id"].unique().to_list()


def _allocated(
    debts: pl.DataFrame, money: pl.DataFrame, day: Callable[[str], pl.Expr], has_states: bool
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The debts with less `cleared`, and for each `index` of the money its parts."""
    debts = debts.with_row_index("place")
    theirs = debts.filter("stands", _STATE.ne_missing("void")).join(money, "user_id", "semi")
    theirs = theirs.sort(pl.col("due_at").fill_null(_CREATED), "created_at", "transaction_id")
    days, amounts = (day("created_at"), day("settled_at")), pl.col("cleared", "open").to_physical()
    columns = theirs.select("transaction_id", "loan_id", "clearing_id", *days, amounts)
    claims = list(map(Claim, *(column.to_list() for column in columns)))
    money = money.sort("at", "index")
    sizes = pl.col("amount", "unapplied").to_physical()
    columns = money.select("index", "named", "clearing_id", "day", sizes, "is_loose")
    payments = list(map(Money, *(column.to_list() for column in columns)))

    groups = defaultdict[tuple[str, str], tuple[list[Claim], list[Money]]](lambda: ([], []))
    for key, claim in zip(theirs.select("user_id", "currency").rows(), claims, strict=True):
        groups[key][0].append(claim)
    for key, payment in zip(money.select("user_id", "currency").rows(), payments, strict=True):
        groups[key][1].append(payment)
    for own_claims, own_money in groups.values():
        match(own_claims, own_money, has_states)

    parts = [(each.index, *part) for each in payments for part in each.parts_e4.items()]
    parts += [(each.index, "", each.left_e4) for each in payments if each.left_e4]
    schema = {"index": pl.UInt32(), "named": pl.String(), "amount": pl.UInt64()}
    table = pl.DataFrame(parts, pl.Schema(schema), orient="row")
    left = pl.DataFrame(
        {
            "place": theirs["place"],
            "left": pl.Series([each.cleared_e4 for each in claims], dtype=pl.UInt64),
        }
    )
    debts = debts.join(left, "place", "left").with_columns(
        cleared=from_e4("left").fill_null(_CLEARED)
    )
    return debts, table.with_columns(pl.col("named").replace("", None), amount=from_e4("amount"))


def _report_strays(debts: pl.DataFrame, movements: pl.DataFrame, report: Report) -> None:
    strays = movements.drop_nulls("named").join(
        debts.select("user_id", named=_ID), ["user_id", "named"], "anti"
    )
    strays = strays.join(debts.select("user_id", named="loan_id"), ["user_id", "named"], "anti")
    if len(strays):
        report(
            f"{in_words(strays)} is for debts that the ledger does not list, such as "
            f"{strays['named'][0]!r}, and counts as paid on account: "
            + name_rows(strays["row"].unique().sort())
        )
    strangers = movements.join(debts, "user_id", "anti")
    if len(strangers):
        report(
            f"{in_words(strangers)} is from users who have no debt in the ledger, such as "
            f"{strangers['user_id'][0]!r}: {name_rows(strangers['row'].unique().sort())}"
        )


def _implied(
    debts: pl.DataFrame, last: pl.Expr, report: Report, has_payments: bool
) -> pl.DataFrame:
    """The repayments and disputes that only a debt's own row tells of."""
    stated = pl.col("amount_paid")
    partly_credited = pl.when(
        stated > 0, pl.col("balance").is_not_null() | (_STATE == "paid"), stated < _AMOUNT
    )
    paid = partly_credited.then(pl.min_horizontal(stated, _CLEARED)).otherwise(_CLEARED)
    debts = debts.filter(
        (_CLEARED > 0)
        | _STATE.is_in(["written_off", "disputed"])
        | pl.col("disputed_at").is_not_null()
    )
    due = pl.max_horizontal("due_at", "created_at")
    lost_at = pl.coalesce("written_off_at", pl.when(_CLEARED == 0).then(_SETTLED))
    cases = (
        (paid > 0, "payment", PAID_SUFFIX, paid, _SETTLED, _CREATED),
        (paid < _CLEARED, "credit_note", CREDITED_SUFFIX, _CLEARED - paid, _SETTLED, _CREATED),
        (
            _STATE == "written_off",
            "write_off",
            LOST_SUFFIX,
            None,
            lost_at,
            due + timedelta(MAX_DELAY_DAYS),
        ),
        ((_STATE == "disputed"), "dispute", DISPUTE_SUFFIX, None, pl.col("disputed_at"), due),
    )
    rows = pl.concat(
        debts.filter(applies).select(
            *_KEY,
            "row",
            "currency",
            "recorded_at",
            kind=pl.lit(kind),
            event_id=_ID + suffix,
            amount=pl.lit(None, MONEY) if amount is None else amount.cast(MONEY),
            settled_at=at.fill_null(pl.min_horizontal(guess, last)),
            undated=at.is_null(),
        )
        for applies, kind, suffix, amount, at, guess in cases
    )
    payments = rows.filter(_KIND == "payment").sort("row")
    if len(undated := payments.filter("undated")):
        report(
            f"{in_words(undated)} was paid on no stated day, which counts neither for nor against "
            f"the payer: {name_rows(undated['row'])}"
        )
    if has_payments and len(dated := payments.filter(~pl.col("undated"))):
        report(
            f"{in_words(dated)} was paid by its date alone, as no payment row has it: "
            + name_rows(dated["row"])
        )
    if len(guessed := rows.filter(_KIND == "write_off", "undated").sort("row")):
        report(
            f"write-offs with no date count from {MAX_DELAY_DAYS} days past due, or from the "
            f"ledger's last day: {name_rows(guessed['row'])}"
        )
    return rows


def _events(movements: pl.DataFrame) -> pl.DataFrame:
    """A row for each payment, however many debts it names."""
    rows = movements.select(*MOVEMENTS).rename({"named": "transaction_id", "at": "settled_at"})
    is_part = rows.select(_EVENT).is_duplicated()
    if not is_part.any():
        return rows
    parts = (
        rows.filter(is_part)
        .group_by(*_EVENT, "transaction_id")
        .agg(pl.exclude("amount").first(), _AMOUNT.sum())
    )
    parts = parts.sort(*_EVENT, "transaction_id", nulls_last=True)
    batch = pl.int_range(pl.len()).over(_EVENT) // ALLOCATIONS_PER_EVENT
    allocation = pl.struct("transaction_id", amount_e4=_AMOUNT.to_physical().cast(pl.UInt64))
    whole = (
        parts.with_columns(batch=batch)
        .group_by(*_EVENT, "batch")
        .agg(
            pl.exclude("amount", "transaction_id").first(),
            _AMOUNT.sum(),
            allocations=allocation.filter(_ID.is_not_null()).cast(ALLOCATIONS.inner),
        )
    )
    suffix = (
        pl.when(pl.col("batch") > 0)
        .then("/" + pl.col("batch").cast(pl.String))
        .otherwise(pl.lit(""))
    )
    further = whole.filter(pl.col("batch") > 0).select("user_id", "batch", reverses="event_id")
    more_reversals = rows.join(further, ["user_id", "reverses"]).with_columns(
        pl.col("event_id", "reverses") + suffix
    )
    every = rows.filter(~is_part), whole.with_columns(pl.col("event_id") + suffix), more_reversals
    return pl.concat(map(with_event_columns, every)).sort("settled_at", *_EVENT)
