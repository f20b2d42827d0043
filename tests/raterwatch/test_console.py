import base64
import csv
import os
import re
import subprocess
import urllib.error
import urllib.request
from contextlib import contextmanager

import polars as pl
import pytest
from prometheus_client.parser import text_string_to_metric_families

import raterwatch
from raterwatch.simulation.programme import Simulation
from raterwatch.web.cache import SnapshotCache
from raterwatch.web.metrics import MOST, MonitorMetrics
from streams.monitor.ledger import Ledger
from tests.support.browser import browse
from tests.support.events import START, pairs
from tests.support.services import COMMAND, ROOT, free_port, get, until
from tests.support.worker import Worker, close

SHAPE = {"administrations": 2, "candidates": 600, "raters": 30, "harsh": 0, "lenient": 0, "drifting": 1}


@contextmanager
def demo(*words, **env):
    port = free_port()
    flags = [word for name, value in SHAPE.items() for word in (f"--{name}", str(value))]
    with subprocess.Popen(
        [*COMMAND, "demo", "--port", str(port), *flags, *words], env=os.environ | env, stdout=subprocess.DEVNULL
    ) as process:
        try:
            until(lambda: get(f"http://127.0.0.1:{port}/readyz"))
            yield f"http://127.0.0.1:{port}", process
        finally:
            process.kill()


def status(url, **headers):
    try:
        with urllib.request.urlopen(urllib.request.Request(url, headers=headers)) as response:
            return response.status
    except urllib.error.HTTPError as error:
        return error.code


def test_from_a_firing_alert_to_the_raters_chart_to_the_rescore_list(cli, tmp_path):
    simulation = Simulation(**SHAPE)
    rater = simulation.planted()["rater"].item()
    with demo("--rate", "2500") as (url, process), browse(url) as page:
        alert = page.get_by_role("link", name=f"Rater {rater} is")
        assert alert.count() == 0
        alert.click(timeout=60_000)  # the page brings it in by itself
        until(lambda: 'paired_responses{programme="raterwatch"} 7200' in get(f"{url}/metrics"))
        page.reload()
        assert page.locator("figure.chart .scatterlayer .trace").count() == 2
        with page.expect_download() as download:
            page.get_by_role("link", name="Download all").click()
        written = download.value.path().read_text()

        page.set_viewport_size({"width": 390, "height": 800})
        subjects = "item?item=1", "group?dimension=language&group=Chinese", "administration?administration=2026-03-07"
        for path in "", "raters", "items", "groups", "administrations", "feed", *subjects:
            assert page.goto(f"{url}/{path}").ok
            assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert (status(f"{url}/rater?rater=nobody"), status(url, Host="elsewhere.test")) == (404, 403)
        assert page.problems == []
        process.kill()
        page.get_by_text("The monitor is not answering").wait_for()
        page.goto("about:blank")
        page.problems.clear()

    gaps = [abs(float(row["residual"])) for row in csv.DictReader(written.splitlines())]
    assert len(gaps) > 50
    assert gaps == sorted(gaps, reverse=True)
    pl.concat(simulation.events()).write_parquet(tmp_path / "scores.parquet")
    assert cli("rescore", rater, tmp_path / "scores.parquet")[1] == written


def test_with_a_token_only_the_probes_answer_without_it(tmp_path):
    (secret := tmp_path / "token").write_text("sesame\n")
    basic = "Basic " + base64.b64encode(b"anyone:sesame").decode()
    with demo(RATERWATCH_TOKEN_FILE=str(secret)) as (url, _):
        for path in "", "metrics", "rescore.csv?rater=r001", "static/page.js":
            assert status(f"{url}/{path}") == status(f"{url}/{path}", Authorization="Bearer sesam") == 401
        assert status(url, Authorization=basic) == status(f"{url}/metrics", Authorization="Bearer sesame") == 200


def test_off_loopback_a_worker_does_not_start_without_a_token(cli):
    status, _, err = cli("demo", "--host", "0.0.0.0")
    assert status == 2
    assert "RATERWATCH_TOKEN" in err


def exported(results):
    (cache := SnapshotCache(Ledger(results.store, results.config), lambda: 0)).judge()
    return list(text_string_to_metric_families(MonitorMetrics(cache, "p").page().decode()))


def test_administrations_at_rest_keep_their_alerts_until_they_change_or_close():
    def sitting(name, score, **more):
        return pairs([score] * 3, [2] * 3, administration=str(name), **more)

    def alerted():
        cache.judge()
        (alerts,) = (
            each for each in text_string_to_metric_families(metrics.page().decode()) if each.name == "raterwatch_alert"
        )
        return sorted(
            int(each.labels["administration"])
            for each in alerts.samples
            if each.labels["rule"] == "mean_diff" and "item" in each.labels
        )

    worker = Worker(thresholds={"responses": 3}).read(*(made for name in range(60) for made in sitting(name, 3)))
    metrics = MonitorMetrics(cache := SnapshotCache(worker.ledger, lambda: 0), "p")
    assert alerted() == list(range(60)) and not cache.latest.resting
    cache.review()
    assert alerted() == list(range(60)) and len(cache.latest.resting) == 36
    since = re.findall(r"\nraterwatch_alert_since_timestamp_seconds.* (\S+)", metrics.page().decode())
    assert set(map(float, since)) == {START.timestamp() + 120}
    worker.read(*sitting(0, 2, revision=1))
    assert alerted() == list(range(1, 60)) and len(cache.latest.resting) == 35
    worker.read(close("1", "59"))
    for _ in range(2):
        assert alerted() == list(range(2, 59))
        cache.review()
    assert cache.whole().administrations.height == 60


def test_series_stay_bounded_and_no_alert_is_dropped():
    events = [made for i in range(600) for made in pairs([4] * 21, [2] * 21, rater=f"r{i}-", item=f"i{i}")]
    samples = {family.name: family.samples for family in exported(raterwatch.replay(events, scale="1-4"))}
    assert len({sample.labels["rater"] for sample in samples["raterwatch_alert"] if "rater" in sample.labels}) == 600
    assert len(samples["raterwatch_rater_bias"]) == MOST["raters"]
    assert len({sample.labels["item"] for sample in samples["raterwatch_item_n"]}) == MOST["items"]


@pytest.mark.parametrize("name", ["=1+1", "<b>x</b>", 'a"b\\', "two\nlines"])
def test_a_raters_name_stays_text_in_metrics(name):
    families = exported(raterwatch.replay(pairs([4] * 21, [2] * 21, rater=name), scale="1-4"))
    assert {sample.labels["rater"] for family in families for sample in family.samples if "rater" in sample.labels} == {
        name
    }


def test_the_docs_list_every_metric():
    documented = (ROOT / "docs/metrics.md").read_text()
    for family in exported(raterwatch.replay(pairs([4], [2]), scale="1-4")):
        name = re.sub(r"^raterwatch_((overall|administration|item|group|rater)_(shewhart_)?)?", "", family.name)
        assert re.search(rf"[`_]{name}(_total)?`", documented), family.name
