"""Self-contained HTML pages. Templates extend base.html.jinja; all values are escaped."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from duecast.core.events import NO_CURRENCY

MISSING = "\N{EN DASH}"


def number(value: float | None, spec: str = ",") -> str:
    """`value` in a format such as `.3f` or `.0%`, or a dash where there is none."""
    return MISSING if value is None else format(value, spec).replace("-", "\N{MINUS SIGN}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def money(amount: float, currency: str) -> str:
    return f"{amount:,.0f}" + f" {currency}" * (currency != NO_CURRENCY)


def render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("duecast.evaluation.reports", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=number, counted=counted)
    return environment.get_template(template).render(values)
