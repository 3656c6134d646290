"""The fraud backtest's report."""

from typing import Any

from matplotlib.axes import Axes
from sklearn.metrics import precision_recall_curve

from duecast.evaluation.fraud.backtest import PRODUCT, TREES, Predictions
from duecast.evaluation.reports import charts
from duecast.evaluation.reports.page import counted, money, render
from duecast.evaluation.reports.verdict import FEWEST_CASES

NAMES = {PRODUCT: "duecast", TREES: "Boosted trees", "difference": "duecast minus trees"}
FEWEST_FRAUDS = 100


def verdict(metrics: dict[str, Any]) -> list[str]:
    tested, models, streaming = metrics["tested"], metrics["models"], metrics["streaming"]
    if not tested["frauds"]:
        return ["No tested payment was a fraud, so there is nothing to measure."]
    ours, trees, lead = (models[name]["average_precision"] for name in NAMES)
    if tested["frauds"] < FEWEST_CASES:
        finding = (
            f"With {counted(tested['frauds'], 'fraud')}, this test is too small to name a winner."
        )
    elif lead.low is None or lead.low <= 0 <= lead.high:
        finding = "This test does not tell duecast and boosted trees apart."
    else:
        finding = f"duecast ranks fraud {'better' if lead.low > 0 else 'worse'} than boosted trees."
    budget = f"{metrics['budget'] * 100:g}%"
    sentences = [
        *map(_in_money, metrics["money"]),
        finding,
        f"Average precision is {ours.value:.3f}, against {trees.value:.3f} for the trees and "
        f"{tested['frauds'] / tested['payments']:.3f} for chance.",
        f"The riskiest {budget} of payments hold {models[PRODUCT]['recall_at_budget'].value:.1%} "
        f"of the frauds. No model could exceed {tested['best_possible_recall']:.1%}.",
        f"Deciding as payments arrive, the worker would have warned of "
        f"{streaming['warned_share']:.2%} of them and caught {streaming['recall']:.1%} of frauds.",
    ]
    if tested["frauds"] < FEWEST_FRAUDS:
        sentences.append(
            f"With only {counted(tested['frauds'], 'fraud')}, these figures are rough."
        )
    return sentences


def _in_money(sums: dict[str, Any]) -> str:
    said = {
        name: money(amount, sums["currency"]) for name, amount in sums.items() if name != "currency"
    }
    return (
        f"Stopping each payment that got a warning would have saved {said['fraud_warned']} of the "
        f"{said['fraud']} in fraud, and held up {said['honest_warned']} of the {said['honest']} in "
        "honest payments."
    )


def fraud_page(metrics: dict[str, Any], predictions: Predictions, file_name: str) -> str:
    def curves(axes: Axes) -> None:
        for name, colour in ((PRODUCT, charts.BLUE), (TREES, charts.ORANGE)):
            precision, recall, _ = precision_recall_curve(
                predictions.tested["is_fraud"], predictions.scores[name], drop_intermediate=True
            )
            axes.plot(recall, precision, color=colour, label=NAMES[name])
        axes.set(xlim=(0, 1), ylim=(0, 1.02))
        axes.legend(loc="lower left")

    reliability = charts.reliability({NAMES[PRODUCT]: metrics["calibration"]})
    figures = {}
    if metrics["tested"]["frauds"]:
        figures = {
            "curves": charts.chart(curves, "Frauds caught", "Warnings that are right", "xy"),
            "reliability": charts.chart(reliability, "Predicted", "Observed", "xy"),
        }
    return render(
        "fraud.html.jinja",
        **metrics,
        file_name=file_name,
        names=NAMES,
        verdict=verdict(metrics),
        figures=figures,
    )
