"""The backtest's report."""

from collections import defaultdict
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from duecast.evaluation.accuracy import RATE_DAYS
from duecast.evaluation.baselines import AVERAGE, PRODUCT, TREES
from duecast.evaluation.reports.charts import BLUE, bars, chart, heatmap, reliability
from duecast.evaluation.reports.page import render
from duecast.evaluation.reports.verdict import Metrics, delay_finding, finding, verdict
from duecast.evaluation.warnings import ANY

_NAMES = {
    AVERAGE: "Moving average",
    TREES: "Boosted trees",
    "paper": "TRUST-SCF as published",
    "lstm": "LSTM",
    "gru": "GRU",
    "plain-transformer": "Plain transformer",
    "recency-only": "Recency bias only",
    "utilization-only": "Utilization bias only",
    "no-log-transform": "No log transform",
}
_KINDS = {
    ANY: "Any warning",
    "likely_late": "Likely late",
    "score_drop": "Score drop",
    "high_utilization": "High utilization",
}
_DECILE = "Score decile (1 is the lowest)"


def backtest_page(metrics: Metrics, ledger_name: str) -> str:
    return render(
        "backtest.html.jinja",
        **metrics,
        ledger_name=ledger_name,
        verdict=verdict(metrics),
        finding=finding,
        delay_finding=partial(delay_finding, metrics),
        product=PRODUCT,
        trees=TREES,
        names={name: _NAMES.get(name, name) for name in metrics["models"]},
        kinds=_kinds(metrics["warnings"]),
        charts=defaultdict(str, _delay_charts(metrics) | _score_charts(metrics["score"])),
    )


def _kinds(warnings: Metrics) -> dict[str, str]:
    thresholds = sorted(warnings["thresholds"]["past_due_days"])
    kinds = _KINDS | {f"past_due_{days}": f"Past due over {days} days" for days in thresholds}
    return {kind: name for kind, name in kinds.items() if kind in warnings["by_kind"]}


def _delay_charts(metrics: Metrics) -> dict[str, str]:
    score, models = metrics["score"], metrics["models"]
    spread = bars(score["buckets"], score["bucket_shares"], ".1%")
    charts = {}
    if any(score["bucket_shares"]):
        charts["delays"] = chart(spread, "Days late", "Share of transactions", "y")
    for days in models[PRODUCT]["calibration"]:
        curves = {_NAMES.get(x, x): models[x]["calibration"][days] for x in (PRODUCT, TREES)}
        charts[f"calibration_{days}"] = chart(
            reliability(curves), "Predicted chance", f"Share over {days} days late", "xy"
        )
    return charts


def _score_charts(score: Metrics) -> dict[str, str]:
    if not score["scored"]:
        return {}
    edges, deciles = score["histogram"]["edges"], score["deciles"]
    shares = np.array(score["histogram"]["counts"]) / score["scored"]
    labels = [str(each["decile"]) for each in deciles]

    def density(axes: Axes) -> None:
        axes.stairs(shares, edges, fill=True, color=BLUE)

    def cumulative(axes: Axes) -> None:
        axes.plot(edges, [0, *shares.cumsum()], color=BLUE)
        axes.grid(alpha=0.3)

    bad_rates = [list(each["bad_rates"].values()) for each in deciles]
    limits = [f"over {days}" for days in RATE_DAYS]
    charts = {
        "density": chart(density, "Score", "Share of transactions", "y"),
        "cumulative": chart(cumulative, "Score", "Share below this score", "y"),
    }
    if any(any(rates) for rates in bad_rates):
        charts["bad_rates"] = chart(heatmap(labels, limits, bad_rates), _DECILE, "Days late")
    for name, unit in (("delay", "Days late"), ("weighted_delay", "Days late times utilization")):
        if not any(each[f"mean_{name}"] for each in deciles):
            continue
        means = bars(labels, [each[f"mean_{name}"] for each in deciles], ".1f")
        spread = heatmap(labels, score["buckets"], [each[f"{name}_shares"] for each in deciles])
        charts[f"mean_{name}"] = chart(means, _DECILE, unit)
        charts[f"{name}_shares"] = chart(spread, _DECILE, unit)
    return charts
