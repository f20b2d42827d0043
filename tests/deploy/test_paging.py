"""From Kafka to the pager, through the real Prometheus and Alertmanager; and the dashboards on the same data."""

import json
import threading
import time
import urllib.request
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import polars as pl
import pytest
from confluent_kafka import Producer

from deploy.grafana import generate
from raterwatch.simulation.programme import Simulation
from streams.kafka.cluster import SCORES, Cluster
from tests.support.services import get, until


@pytest.fixture(scope="module")
def pages(stack):
    """Each notification that the pager's webhook receives."""
    received = []

    class Pager(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Pager) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hook = (
            "- name: pager\n    webhook_configs:"
            f" [{{url: 'http://127.0.0.1:{server.server_port}', send_resolved: false}}]"
        )
        config = stack.folder / "alertmanager.yml"
        config.write_text(config.read_text().replace("- name: pager", hook))
        urllib.request.urlopen(f"{stack.env['ALERTMANAGER_URL']}/-/reload", b"").close()
        yield received
        server.shutdown()


@pytest.fixture(scope="module")
def paged(stack, pages, tmp_path_factory):
    """Two programmes at once: in one the engine shifts by 0.4, and in the other one rater drifts."""
    folder = tmp_path_factory.mktemp("paging")
    fair = {"administrations": 4, "candidates": 800, "harsh": 0, "lenient": 0}
    events = pl.concat(Simulation(raters=200, drifting=0, **fair).events())
    moved = (pl.col("role") == "machine") & (pl.col("administration") >= events["administration"].unique().sort()[2])
    drifting = Simulation(raters=60, drifting=1, **fair)
    stack.run("simulate", "--cases", 2, "--candidates", 60, "--out", folder / "cases", check=True)
    (folder / "models").mkdir()
    stack.run("model", "fit", folder / "cases/table.csv", "--strategy", "unit", "--out", folder / "models", check=True)
    stack.scrape(stack.start("scorer", "--namespace", "drift", "--models", folder / "models"), "scorer")
    for name, part in (
        ("shift", events.with_columns(pl.col("score") + 0.4 * moved)),
        ("drift", pl.concat(drifting.events())),
    ):
        # A backlog in four partitions, stamped as if it had come in live.
        Cluster(stack.kafka, name).create_topics(SCORES)
        producer = Producer({"bootstrap.servers": stack.kafka})
        times = part["time"].str.to_datetime(time_zone="UTC").dt.epoch("ms")
        for line, key, at in zip(part.write_ndjson().splitlines(), part["response"], times, strict=True):
            producer.produce(f"{name}.{SCORES}", line, key, timestamp=at)
        producer.flush()
        stack.scrape(stack.monitor(name))

    def of(name):
        return [page for page in pages if page["groupLabels"].get("programme") == name]

    until(lambda: of("shift") and of("drift") and stack.alerts("shift", "RaterBias"), 120)
    time.sleep(12)  # longer than a page waits to be grouped, so that a second one would have come
    yield of, drifting.planted()["rater"].item()
    stack.stop_workers()


def test_an_engine_shift_under_fair_raters_is_one_page_and_mutes_their_warnings(stack, paged):
    (page,) = paged[0]("shift")
    (alert,) = page["alerts"]
    assert alert["labels"]["alertname"] == "EngineShift"
    assert "Likely cause: engine" in alert["annotations"]["description"]
    held = json.loads(
        get(f"{stack.env['ALERTMANAGER_URL']}/api/v2/alerts?filter=programme=shift&filter=alertname=RaterBias")
    )
    assert {alert["status"]["state"] for alert in held} == {"suppressed"}


def test_a_drifting_rater_is_one_page_that_names_them(paged):
    (page,), rater = paged[0]("drift"), paged[1]
    (alert,) = page["alerts"]
    assert (alert["labels"]["alertname"], alert["labels"]["rater"]) == ("RaterDrift", rater)
    assert rater in alert["annotations"]["summary"]
    assert alert["annotations"]["console_url"].endswith(f"/rater?rater={rater}")
    assert "raterwatch rescore" in alert["annotations"]["next_step"]


def test_every_dashboard_query_returns_data(stack, paged):
    boards = [json.loads(path.read_text()) for path in generate.FOLDER.iterdir()]
    queries = [target["expr"] for board in boards for panel in board["panels"] for target in panel["targets"]]
    variables = [variable["query"] for board in boards for variable in board["templating"]["list"]]
    queries += ["count by ({1}) ({0})".format(*query[len("label_values(") : -1].rsplit(", ", 1)) for query in variables]
    assert len(queries) > 30
    queries = [query.replace("$programme", "drift").replace("$dimension", "language") for query in queries]
    with suppress(AssertionError):  # the rolling figures follow the others
        until(lambda: all(map(stack.query, queries)), 90, 1)
    assert [query for query in queries if not stack.query(query)] == []
