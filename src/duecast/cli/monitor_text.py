"""The monitor's figures, for a terminal."""

from rich.console import Console
from rich.table import Table

from duecast.evaluation.reports.page import number
from duecast.lifecycle.comparison import ERRORS, LATE_DAYS, Comparison
from duecast.lifecycle.monitor import Health, ModelHealth, Period
from duecast.lifecycle.score_check import SCORE_MEASURES
from duecast.lifecycle.score_drift import ScoreHealth


def show_health(health: Health) -> None:
    console = Console(markup=False, highlight=False)
    for model in health.models:
        console.print(_model_table(model, health))
    if health.score:
        console.print(_score_table(health.score))
    for shadow in health.shadows:
        show_comparison(shadow)
    console.print(health.verdict, soft_wrap=True)


def show_comparison(comparison: Comparison) -> None:
    title = f"On the same {comparison.judged[5]:,} transactions (lower is better)"
    table = Table("", comparison.challenger, comparison.incumbent, title=title)
    for name, label in ERRORS.items():
        errors = comparison.challenger_errors[name], comparison.incumbent_errors[name]
        table.add_row(label, *(number(each.value, ".3f") for each in errors))
    console = Console(markup=False, highlight=False)
    console.print(table)
    if score := comparison.score:
        title = f"On the same {score.cases:,} cases, of which {score.bad:,} fell behind"
        table = Table("", comparison.challenger, comparison.incumbent, title=title)
        for name, label in SCORE_MEASURES.items():
            figures = score.challenger[name], score.incumbent[name]
            table.add_row(label, *(number(each.value, ".3f") for each in figures))
        console.print(table)
    console.print(comparison.verdict, soft_wrap=True)


def _score_table(score: ScoreHealth) -> Table:
    table = Table("", "", title=f"The serving score, on {score.cases:,} cases", show_header=False)
    for name, label, spec in (
        ("gini", "Gini", ".3f"),
        ("predicted", "Expected to fall behind", ".1%"),
        ("observed", "Fell behind", ".1%"),
    ):
        table.add_row(label, number(score.measures[name].value, spec))
    table.add_row("PSI of the score", number(score.psi, ".3f"))
    return table


def _model_table(model: ModelHealth, health: Health) -> Table:
    title = f"Model {model.model_version} as {model.role}: {model.status.replace('_', ' ')}"
    table = Table("Due from", str(health.reference_from), str(health.recent_from), title=title)
    periods: tuple[Period, ...] = model.reference, model.recent

    def add(label: str, name: str, spec: str) -> None:
        table.add_row(label, *(number(each.measures[name].value, spec) for each in periods))

    for days in LATE_DAYS:
        table.add_row(f"Judged at {days} days", *(number(each.judged[days]) for each in periods))
        add("  expected to be later", f"predicted_{days}", ".1%")
        add("  were later", f"observed_{days}", ".1%")
    for name, label in ERRORS.items():
        add(label, name, ".3f")
    table.add_row("PSI of the predicted risk", "", number(model.psi, ".3f"))
    return table
