"""A backtest's findings in plain sentences, computed from its figures."""

from typing import Any

from duecast.evaluation.baselines import AVERAGE, PRODUCT, TREES
from duecast.evaluation.reports.page import counted, money, number
from duecast.evaluation.resampling import Estimate
from duecast.evaluation.score_backtest import MEAN_DELAY
from duecast.evaluation.warnings import ANY

Metrics = dict[str, Any]

_DECIDING = {
    "log_rmse": "Predicting the delay (log-RMSE, lower is better)",
    "auc_5": "Ranking who will be over 5 days late (AUC, higher is better)",
    "brier_5": "Stating the chance of that (Brier score, lower is better)",
}
_BASELINES = {"minus_trees": "boosted trees", "minus_average": "the moving average"}
FEWEST_CASES = 20  # of each outcome, for any winner


def finding(measure: str, difference: Estimate) -> str:
    """It takes an interval that excludes zero to be `better` or `worse`."""
    if difference.low is None or difference.high is None:
        return "unknown"
    if difference.low <= 0 <= difference.high:
        return "noise"
    return (
        "better" if (difference.low > 0) == measure.startswith(("auc", "f1", "gini")) else "worse"
    )


def delay_finding(metrics: Metrics, measure: str, baseline: str) -> str:
    """An error in days is judged by how many were over 5 days late."""
    days = int(limit) if (limit := measure.rpartition("_")[2]).isdigit() else 5
    rate = next(each for each in metrics["late_rates"] if each["days"] == days)
    if min(rate["late"], rate["judged"] - rate["late"]) < FEWEST_CASES:
        return "unknown"
    return finding(measure, metrics["models"][PRODUCT][baseline][measure])


def verdict(metrics: Metrics) -> list[str]:
    """What it comes to in money, then how duecast compares, then the sentences behind that."""
    models = metrics["models"]
    findings = {
        measure: {name: delay_finding(metrics, measure, key) for key, name in _BASELINES.items()}
        for measure in _DECIDING
    }
    sentences = [*_in_money(metrics), _headline(metrics, list(findings.values()))]
    for name, measure in _DECIDING.items():
        ours, trees, average = (
            models[each]["measures"][name].value for each in (PRODUCT, TREES, AVERAGE)
        )
        if ours is not None:
            against = (
                f"{ours:.4f} against the trees' {trees:.4f} and the moving average's {average:.4f}"
            )
            sentences.append(f"{measure}: {against}; {_against_all(findings[name])}.")
    return [
        *sentences,
        *_on_delinquency(metrics["delinquency"]),
        *_on_cash(metrics["cash"]),
        *_on_scores(metrics["score"]),
        _on_warnings(metrics["warnings"]),
    ]


def _in_money(metrics: Metrics) -> list[str]:
    """At the policy's own cut-off: the best one of the test would flatter."""
    sentences, cutoff = [], metrics["approved_from"]
    for currency, rows in metrics["cutoffs"].items():
        everything, row = rows[0], next(each for each in rows if each["cutoff"] == cutoff)
        late, good = everything["late_money_approved"], everything["good_money_approved"]
        refused = f"{money(row['good_money_refused'], currency)} of the {money(good, currency)}"
        avoided = f"{money(row['late_money_avoided'], currency)} of the {money(late, currency)}"
        sentences.append(
            f"Refusing scores under {cutoff} would have avoided {avoided} that went over 30 days "
            f"late, and turned away {refused} that did not."
            if late
            else f"Nothing went over 30 days late, and refusing scores under {cutoff} would have "
            f"turned away {refused} lent."
        )
    return sentences or [
        "No tested transaction has had time to be 30 days late, so no cut-off can be judged."
    ]


def _against_all(findings: dict[str, str]) -> str:
    """`findings` are by the baseline's name."""
    if ahead := [name for name, found in findings.items() if found == "worse"]:
        return f"duecast is worse than {' and '.join(ahead)}"
    if "unknown" in findings.values():
        return "too little data to tell"
    level = [name for name, found in findings.items() if found == "noise"]
    if len(level) == len(findings):
        return "within noise"
    return (
        f"within noise of {level[0]}, and better than the other" if level else "duecast is better"
    )


def _headline(metrics: Metrics, findings: list[dict[str, str]]) -> str:
    if all(found == "unknown" for each in findings for found in each.values()):
        late, users = metrics["late_rates"][0], metrics["tested"]["users"]
        return (
            f"This test has {counted(users, 'user')}, with {late['late']:,} of "
            f"{counted(late['judged'], 'transaction')} over 5 days late: too few to name a winner."
        )
    parts = []
    for name in _BASELINES.values():
        better, worse = (
            sum(each[name] == found for each in findings) for found in ("better", "worse")
        )
        if better and worse:
            parts.append(f"won on {better} and lost on {worse} against {name}")
        elif better or worse:
            parts.append(f"{'beat' if better else 'lost to'} {name} on {better or worse}")
        else:
            parts.append(f"was within noise of {name}")
    return f"On the three main measures, duecast {', and '.join(parts)}."


def _on_cash(cash: Metrics) -> list[str]:
    sentences = []
    for currency, judged in list(cash.items())[:1]:
        ours, due, shifted = (f"{error:.0%}" for error in judged["errors"].values())
        sentences.append(
            f"Weekly cash forecasts{f' in {currency}' * (len(cash) > 1)} were off by {ours} of "
            f'receipts, against {due} for "paid on the due day" and {shifted} with each user\'s '
            f"mean delay added. The 80% band held {judged['covered']:.0%} of "
            f"{counted(judged['weeks'], 'week')}."
        )
    return sentences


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
        rivals = {"boosted trees": "minus_trees", "mean past delay": "minus_mean_delay"}
        findings = {name: finding("gini", ranking[key]) for name, key in rivals.items()}
        sentences.append(f"{asked}: {against}; {_against_all(findings)}.")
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
