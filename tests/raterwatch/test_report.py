import csv

import polars as pl
import pytest

import raterwatch
from raterwatch.results import TABLES
from raterwatch.simulation.programme import Simulation
from tests.support.browser import browse
from tests.support.events import event

NASTY = ["=1+1", "<b>x</b>", 'a"b\\', "</script><img src=x>"]


@pytest.fixture(scope="module")
def results():
    simulation = Simulation(administrations=2, candidates=400, raters=20, harsh=2, lenient=2, drifting=0)
    names = dict(zip(simulation.planted()["rater"], NASTY, strict=True))
    events = pl.concat(simulation.events()).with_columns(
        pl.col("rater").replace(names), pl.col("item").replace("1", NASTY[1])
    )
    return raterwatch.replay(events)


def test_the_report_opens_offline_with_its_verdict_sorts_exports_and_prints(results, tmp_path):
    results.write_report(path := tmp_path / "report.html")
    with browse(path.as_uri(), offline=True) as page:
        first = page.locator("section").first.inner_text()
        assert first.startswith("What needs attention")
        assert all(name in first for name in NASTY)
        assert page.locator("main b, main img").count() == 0
        assert (
            page.locator("figure.chart .main-svg .cartesianlayer").count() == page.locator("figure.chart").count() >= 8
        )
        assert NASTY[1] in page.locator("figure.chart", has_text="by item").locator(".xtick").all_text_contents()

        table = page.locator("figure.table", has=page.get_by_role("heading", name="Raters", exact=True))
        table.get_by_role("button", name="Bias", exact=True).click()
        table.get_by_role("button", name="Show more").click()
        expected = results.raters.sort("bias")["rater"].to_list()
        assert table.locator("tbody td:first-child").all_inner_texts() == expected
        with page.expect_download() as download:
            table.get_by_role("button", name="Save as CSV").click()
        rows = list(csv.reader(download.value.path().read_text("utf-8-sig").splitlines()))
        assert [row[0] for row in rows[1:]] == [
            name.replace("=", "'=", 1) if name[0] == "=" else name for name in expected
        ]

        page.get_by_label("Rater").first.select_option(NASTY[2])
        last = (
            page.locator("figure", has_text="Each rater over time")
            .locator(".plot")
            .evaluate("plot => plot.data[0].y.at(-1)")
        )
        assert last == pytest.approx(results.raters.filter(rater=NASTY[2])["rolling_bias"].item(), abs=1e-3)
        assert page.pdf().startswith(b"%PDF")


def test_every_table_is_written_as_csv_with_formulas_disarmed(results, tmp_path):
    results.write_tables(tmp_path)
    assert {path.stem for path in tmp_path.iterdir()} == set(TABLES)
    assert {"'=1+1", *NASTY[1:]} <= set(pl.read_csv(tmp_path / "raters.csv")["rater"])
    assert pl.read_csv(tmp_path / "responses.csv", infer_schema=False).height == 4800


@pytest.mark.parametrize(
    "events",
    [[], [event(1, "h1", 3)], [event(1, "machine", 3)], [event(1, "h1", 3, rater="a"), event(1, "machine", 3)]],
)
def test_a_report_on_next_to_nothing_says_so(events, tmp_path):
    monitor = raterwatch.Monitor(scale="1-4")
    monitor.add(events)
    monitor.results().write_report(tmp_path / "report.html")
    monitor.results().write_tables(tmp_path)
    assert "too little to judge" in (tmp_path / "report.html").read_text()
