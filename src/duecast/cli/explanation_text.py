"""An explanation, for a terminal."""

from rich import box
from rich.console import Console
from rich.table import Column, Table

from duecast.queries.answers import Explanation


def print_explanation(answer: Explanation) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    clock = "today" if answer.clock == "today" else "the book's own clock"
    owed = {answer.currency: answer.open_amount, **answer.other_open_amounts}
    console.print(f"User {_plain(answer.user_id)}: score {answer.score}, {answer.status}")
    console.print(f"Chance of delinquency: {answer.p_delinquent:.1%}.")
    console.print(f"As of {answer.as_of} ({clock}), by model {answer.model_version}.")
    credits = {answer.currency: answer.credit_balance, **answer.other_credit_balances}
    for label, amounts in (
        ("Open", owed),
        ("Credit balance", {k: e for k, e in credits.items() if e}),
    ):
        if listed := ", ".join(f"{amount:,.2f} {name}" for name, amount in amounts.items()):
            console.print(f"{label}: {listed}.")

    reasons = _table("Reasons", "Reason", "Points")
    for reason in answer.reasons:
        reasons.add_row(_plain(reason.text), f"-{reason.points}")

    curve = _table(
        f"Delay curve (usual utilization {answer.usual_utilization:.0%})",
        *("Utilization", "Mean days", "Median days", "Over 5 days", "Over 30 days"),
    )
    for point in (answer.delay_curve[0], *answer.delay_curve[3::4]):
        curve.add_row(
            f"{point.utilization:.0%}",
            f"{point.expected_delay_days:.1f}",
            f"{point.median_delay_days:.0f}",
            f"{point.p_late_5:.1%}",
            f"{point.p_late_30:.1%}",
        )

    influences = _table(
        f"Transactions that matter most ({answer.examined_count} of "
        f"{answer.transaction_count:,} examined)",
        *("Transaction", "Amount", "State", "Days late", "Score without", "Points"),
    )
    for each in answer.influences:
        influences.add_row(
            _plain(each.transaction_id),
            f"{each.amount:,.2f} {each.currency}",
            each.state.replace("_", " "),
            str(each.days_late),
            str(each.score_without),
            f"{each.points:+}",
        )

    debts = _table(
        f"Open transactions ({len(answer.open_transactions):,} of {answer.open_count:,})",
        *("Transaction", "Owed", "Due", "Days late", "If repaid now", "Points"),
    )
    for debt in answer.open_transactions:
        debts.add_row(
            _plain(debt.transaction_id),
            f"{debt.unpaid + debt.written_off:,.2f} {debt.currency}",
            str(debt.due_on),
            str(debt.days_past_due),
            str(debt.score_if_repaid),
            f"{debt.points_if_repaid:+}",
        )

    for table in (reasons, curve, influences, debts):
        if table.rows:
            console.print("", table, sep="")


def _table(title: str, name: str, *figures: str) -> Table:
    columns = (Column(each, justify="right", overflow="fold") for each in figures)
    return Table(
        Column(name, overflow="fold"),
        *columns,
        title=title,
        title_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
    )


def _plain(text: str) -> str:
    """An id must not send commands to the terminal."""
    return text if text.isprintable() else repr(text)
