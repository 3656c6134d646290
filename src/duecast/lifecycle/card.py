"""The model card, as a page for people and as JSON, beside the model's folder."""

from pathlib import Path

import msgspec

from duecast.evaluation.reports.charts import chart, reliability
from duecast.evaluation.reports.page import render
from duecast.evaluation.reports.verdict import finding
from duecast.lifecycle.comparison import ERRORS
from duecast.lifecycle.retrain import Card
from duecast.lifecycle.score_check import SCORE_MEASURES


def write_card(card: Card, model: Path) -> Path:
    """Returns the page's path."""
    charts = {
        days: chart(reliability(dict(curves)), "Predicted chance", "Observed share", "xy")
        for days, curves in card.calibration.items()
    }
    html = render(
        "card.html.jinja",
        card=card,
        errors=ERRORS,
        score_measures=SCORE_MEASURES,
        finding=finding,
        charts=charts,
    )
    page = Path(f"{model.resolve()}-card.html")
    page.write_text(html, encoding="utf-8")
    page.with_suffix(".json").write_bytes(msgspec.json.format(msgspec.json.encode(card)) + b"\n")
    return page
