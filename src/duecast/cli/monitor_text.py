"""The monitor's figures, for a terminal."""

from rich.console import Console
from rich.table import Table

from duecast.evaluation.reports.page import number
from duecast.lifecycle.comparison import ERRORS, LATE_DAYS, Comparison
from duecast.lifecycle.monitor import Health, ModelHealth, Period


def show_health(health: Health) -> None:
    console = Console(markup=False, highlight=False)
    for model in health.models:
        console.print(_model_table(model, health))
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
    console.print(comparison.verdict, soft_wrap=True)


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
