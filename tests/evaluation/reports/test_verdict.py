import polars as pl

from duecast.evaluation.cutoffs import cutoff_tables
from duecast.evaluation.reports.verdict import _against_all, delay_finding
from duecast.evaluation.resampling import Estimate


def test_a_cutoff_table_by_hand():
    tested = pl.DataFrame(
        {
            "currency": ["EUR"] * 5 + ["JPY"],
            "score_before": [None, 550, 550, 700, 100, 100],
            "amount": [1.0, 20, 300, 4000, 50_000, 7],
            "delay": [40, 31, 30, 0, 90, 90],
            "watched": [99, 99, 99, 99, 30, 99],
        }
    )
    tables = cutoff_tables(tested, 620)
    row = next(each for each in tables["EUR"] if each["cutoff"] == 620)
    names = "approved_share", "bad_rate", "late_money_avoided", "good_money_refused"
    assert [row[name] for name in names] == [0.5, 0.5, 20, 300]
    assert tables["JPY"][-1]["late_money_avoided"] == 7


def test_no_win_unless_over_every_baseline_and_on_enough_cases():
    assert (
        _against_all({"trees": "better", "the average": "worse"})
        == "duecast is worse than the average"
    )
    assert _against_all({"trees": "better", "the average": "noise"}).startswith(
        "within noise of the average"
    )
    lead = dict.fromkeys(("auc_5", "auc_30"), Estimate(0.2, 0.1, 0.3))
    rates = [{"days": 5, "judged": 900, "late": 20}, {"days": 30, "judged": 900, "late": 19}]
    metrics = {"late_rates": rates, "models": {"duecast": {"minus_trees": lead}}}
    assert [delay_finding(metrics, name, "minus_trees") for name in lead] == ["better", "unknown"]
