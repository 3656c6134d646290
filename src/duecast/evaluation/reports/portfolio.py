"""The portfolio's report."""

from datetime import date
from typing import Any

import polars as pl
from matplotlib.axes import Axes

from duecast.evaluation.reports.charts import BLUE, GREY, chart
from duecast.evaluation.reports.page import counted, money, render
from duecast.portfolio.tables import LARGEST, Portfolio

SHOWN_USERS, CHARTED_CURRENCIES = 20, 12


def summary(book: Portfolio, day: date) -> list[str]:
    if book.totals.is_empty():
        return [f"Nothing was owed at the end of {day}."]
    sentences = []
    for total in book.totals.to_dicts():
        currency, users = total["currency"], counted(total["users"], "user")
        cash = book.cash.filter(currency=currency)["expected"]
        owed, overdue, loss, soon, later = (
            money(float(amount), currency)
            for amount in (
                total["open_amount"],
                total["overdue_amount"],
                total["expected_loss"],
                cash[:4].sum(),
                cash.sum(),
            )
        )
        sentences += [
            f"At the end of {day}, {users} owed {owed}, of which {overdue} was past due.",
            f"Of all that is owed, {soon} should come in within 4 weeks, and {later} within 13. "
            f"The expected loss is {loss}.",
        ]
    return sentences


def portfolio_page(
    book: Portfolio, day: date, ledger_name: str, model_version: str, loss_given_default: float
) -> str:
    def section(place: int, total: dict[str, Any]) -> dict[str, Any]:
        aging, cash, worklist = (
            table.filter(currency=total["currency"])
            for table in (book.aging, book.cash, book.worklist)
        )
        is_charted = place < CHARTED_CURRENCIES and cash["high"].sum() > 0
        return total | {
            "aging": aging.to_dicts(),
            "cash": cash.to_dicts(),
            "worklist": worklist.head(SHOWN_USERS).to_dicts(),
            "chart": _cash_chart(cash) if is_charted else None,
        }

    return render(
        "portfolio.html.jinja",
        ledger_name=ledger_name,
        summary=summary(book, day),
        sections=[section(*each) for each in enumerate(book.totals.to_dicts())],
        largest=LARGEST,
        model_version=model_version,
        loss_given_default=loss_given_default,
    )


def _cash_chart(cash: pl.DataFrame) -> str:
    def draw(axes: Axes) -> None:
        weeks = range(len(cash))
        axes.bar(weeks, cash["expected"], color=BLUE)
        axes.vlines(weeks, cash["low"], cash["high"], color=GREY, linewidth=2)
        axes.set_xticks(weeks, [f"{day.day} {day:%b}" for day in cash["week_start"]])
        axes.yaxis.set_major_formatter("{x:,.0f}")

    return chart(draw, "Week starting", "Receipts", inches=(9, 3))
