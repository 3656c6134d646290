"""A backtest's findings in plain sentences, computed from its figures."""

from typing import Any

from duecast.evaluation.baselines import PRODUCT, TREES
from duecast.evaluation.reports.page import counted, number
from duecast.evaluation.resampling import Estimate
from duecast.evaluation.score_backtest import MEAN_DELAY
from duecast.evaluation.warnings import ANY

Metrics = dict[str, Any]

_DECIDING = {
    "log_rmse": "Predicting the delay (log-RMSE, lower is better)",
    "auc_5": "Ranking who will be over 5 days late (AUC, higher is better)",
    "brier_5": "Stating the chance of that (Brier score, lower is better)",
}
_FINDINGS = {
    "better": "duecast is better",
    "worse": "the trees are better",
    "noise": "within noise",
    "unknown": "too little data to tell",
}
_FEW_LATE = 20


def finding(measure: str, minus_trees: Estimate) -> str:
    """A key of `_FINDINGS`. It takes an interval that excludes zero to be better or worse."""
    if minus_trees.low is None or minus_trees.high is None:
        return "unknown"
    if minus_trees.low <= 0 <= minus_trees.high:
        return "noise"
    return (
        "better" if (minus_trees.low > 0) == measure.startswith(("auc", "f1", "gini")) else "worse"
    )


def verdict(metrics: Metrics) -> list[str]:
    """The headline, then the sentences behind it."""
    own, trees = metrics["models"][PRODUCT], metrics["models"][TREES]
    findings = {name: finding(name, own["minus_trees"][name]) for name in _DECIDING}
    late = metrics["late_rates"][0]["late"]
    if late < _FEW_LATE:
        findings = dict.fromkeys(findings, "unknown")
        headline = (
            f"This test has {counted(late, 'transaction')} over 5 days late: "
            "too few to compare duecast with boosted trees."
        )
    else:
        headline = _headline(list(findings.values()))
    sentences = [headline]
    for name, measure in _DECIDING.items():
        ours, theirs = own["measures"][name].value, trees["measures"][name].value
        if ours is not None:
            against = f"{ours:.4f} against the trees' {theirs:.4f}"
            sentences.append(f"{measure}: {against}; {_FINDINGS[findings[name]]}.")
    return [
        *sentences,
        *_on_delinquency(metrics["delinquency"]),
        *_on_scores(metrics["score"]),
        _on_warnings(metrics["warnings"]),
    ]


def _headline(findings: list[str]) -> str:
    better, worse = findings.count("better"), findings.count("worse")
    if better and worse:
        return "The result is mixed: duecast and boosted trees each win on a main measure."
    if better or worse:
        winner = "duecast beat boosted trees" if better else "Boosted trees beat duecast"
        if better + worse == len(findings):
            return f"{winner} on all three main measures."
        count = "one" if better + worse == 1 else "two"
        return f"{winner} on {count} of the three main measures, and clearly lost on none."
    if "noise" in findings:
        return "The difference between duecast and boosted trees is within noise."
    return "This test has too few users to compare duecast with boosted trees."


def _on_delinquency(judged: Metrics) -> list[str]:
    if not judged["dates"]:
        return ["The score is untested: that takes 90 days of transactions from the cutoff on."]
    sentences = []
    for days, ranking in judged["by_days"].items():
        asked = f"Telling who passes {days} days past due within 90 (Gini, higher is better)"
        if not ranking["enough"]:
            sentences.append(
                f"{asked}: {ranking['bad']:,} of {ranking['cases']:,} did, too little data to tell."
            )
            continue
        ours, mean, trees = (ranking["gini"][name].value for name in (PRODUCT, MEAN_DELAY, TREES))
        against = f"{ours:.3f} against {mean:.3f} for mean past delay and the trees' {trees:.3f}"
        sentences.append(
            f"{asked}: {against}; {_FINDINGS[finding('gini', ranking['minus_trees'])]}."
        )
    predicted, observed = (number(judged[name].value, ".1%") for name in ("predicted", "observed"))
    return [*sentences, f"The score expected {predicted} to pass 30 days, and {observed} did."]


def _on_scores(score: Metrics) -> list[str]:
    deciles = [each for each in score["deciles"] if each["mean_delay"] is not None]
    if len(deciles) < 2:
        return []
    low, high = deciles[0], deciles[-1]
    return [
        f"Transactions made at the lowest scores (up to {low['highest_score']}) ran "
        f"{low['mean_delay']:.1f} days late on average; those at the highest "
        f"({high['lowest_score']} and over) ran {high['mean_delay']:.1f} days late."
    ]


def _on_warnings(warnings: Metrics) -> str:
    if not warnings["late"]:
        return "No tested transaction is known to be over 30 days late, so warnings are untested."
    every = warnings["by_kind"][ANY]
    sentence = (
        f"Of {counted(warnings['late'], 'transaction')} over 30 days late, "
        f"{number(every['warned_by_due_date'].value, '.0%')} had a warning on their user "
        "by the due date"
    )
    if (others := every["others_warned_by_due_date"].value) is not None:
        sentence += f", as did {others:.0%} of the others"
    return sentence + "."
