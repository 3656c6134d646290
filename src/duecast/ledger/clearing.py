"""Joins what a ledger says was cleared with the payments that it has, so that none counts twice."""

from collections import defaultdict
from collections.abc import Callable
from zoneinfo import ZoneInfo

import polars as pl

from duecast.ledger.allocations import movement_events
from duecast.ledger.faults import name_rows
from duecast.ledger.implied import implied_events
from duecast.ledger.matching import Claim, Money, match
from duecast.ledger.movements import MONEY_KINDS
from duecast.ledger.table import (
    MONEY,
    ROW_ORDER,
    SCHEMA,
    from_e4,
    with_event_columns,
)
from duecast.ledger.totals import in_words

Report = Callable[[str], None]
_KEY = ["user_id", "transaction_id"]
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
    by_its_row &= pl.col("amount_credited").fill_null(0) == 0
    by_its_row &= ~(pl.col("amount_paid").is_between(0, _AMOUNT, "none")).fill_null(False)
    last = pl.concat([debts["created_at"], debts["settled_at"], movements["at"]]).max()
    implied = implied_events(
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
    parts = debts.with_columns(void=is_void & ~was_owed), voids, movement_events(movements), implied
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
