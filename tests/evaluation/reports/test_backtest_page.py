import copy

import polars as pl
import pytest

from duecast.evaluation.backtest import measure, predict
from duecast.evaluation.reports.backtest import backtest_page
from duecast.evaluation.reports.verdict import verdict
from duecast.evaluation.resampling import Estimate
from duecast.ledger.simulate import simulate_book
from tests.evaluation.books import plan

HOSTILE = '</title><img src=x onerror="alert(1)"><script>alert(2)</script>{{ 7 * 7 }}'
UP, DOWN = Estimate(0.02, 0.01, 0.03), Estimate(-0.02, -0.03, -0.01)
NOISE, NO_INTERVAL = Estimate(-0.02, -0.05, 0.01), Estimate(-0.02)


@pytest.fixture(scope="module")
def metrics(tmp_path_factory):
    book = simulate_book(60, seed=6).with_columns(user_id=pl.col("user_id") + HOSTILE)
    return measure(predict(book, plan(), tmp_path_factory.mktemp("model")), plan())


def test_the_report_in_a_browser(metrics, show):
    page = show(backtest_page(metrics, HOSTILE))

    assert page.title() == page.inner_text("h1") == f"Backtest of {HOSTILE}"
    assert page.locator("script, [onerror]").count() == 0
    assert page.locator("h2").first.inner_text() == verdict(metrics)[0]
    assert "simulated" in page.inner_text(".notice")
    drawn = page.evaluate("[...document.images].map(image => image.naturalWidth > 0)")
    assert drawn == [True] * 10
    row = page.locator("table", has_text="Table 2a").locator("tr", has_text="Boosted trees")
    assert (
        f"{metrics['models']['boosted-trees']['measures']['log_rmse'].value:.3f}"
        in row.inner_text()
    )
    assert f"{metrics['tested']['judged_unpaid']} were unpaid" in page.inner_text("main")

    cut_off = "box => box.scrollWidth > box.clientWidth"
    assert not page.evaluate(f"[...document.querySelectorAll('.scroll')].some({cut_off})")
    page.set_viewport_size({"width": 380, "height": 800})
    assert not page.evaluate(f"[document.documentElement].some({cut_off})")


@pytest.mark.parametrize(
    ("differences", "headline"),
    [
        ((DOWN, UP, DOWN), "beat {} on 3"),
        ((UP, DOWN, UP), "lost to {} on 3"),
        ((DOWN, NOISE, NOISE), "beat {} on 1"),
        ((NOISE, DOWN, UP), "lost to {} on 2"),
        ((DOWN, DOWN, NOISE), "won on 1 and lost on 1 against {}"),
        ((NOISE, NOISE, NOISE), "within noise of {}"),
        ((NO_INTERVAL,) * 3, "too few to name a winner"),
    ],
)
def test_the_verdict_follows_the_intervals(metrics, differences, headline):
    changed = copy.deepcopy(metrics)
    names = ("log_rmse", "auc_5", "brier_5")
    changed["late_rates"][0] |= {"late": 100, "judged": 500}
    for baseline in ("minus_trees", "minus_average"):
        changed["models"]["duecast"][baseline] |= dict(zip(names, differences, strict=True))
    for baseline in ("boosted trees", "the moving average"):
        assert headline.format(baseline) in verdict(changed)[1]
