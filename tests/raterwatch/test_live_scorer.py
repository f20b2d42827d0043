"""The scorer as a process, on real Kafka, Redis and Prometheus."""

import json
from collections import Counter

import polars as pl
import pytest
from prometheus_client.parser import text_string_to_metric_families

import raterwatch
from raterwatch.simulation.cases import CaseSimulation
from tests.support.services import get, until


def metrics(worker):
    """Each metric, summed over its labels."""
    sums = Counter()
    for family in text_string_to_metric_families(get(f"{worker.url}/metrics") or ""):
        for sample in family.samples:
            sums[sample.name.removeprefix("raterwatch_scorer_")] += sample.value
    return sums


@pytest.fixture
def examination(tmp_path):
    simulation = CaseSimulation(cases=3, candidates=10)
    simulation.write(tmp_path)
    raterwatch.fit(simulation.table(), scale="1-9", rubrics=tmp_path / "rubrics").save(tmp_path / "models")
    return simulation


def start(services, namespace, folder):
    worker = services.start(
        "scorer", "--namespace", namespace, "--models", folder / "models", "--rubrics", folder / "rubrics"
    )
    until(lambda: worker.poll() is not None or "reading" in worker.log.read_text())
    assert worker.poll() is None, worker.log.read_text()
    return worker


def test_records_become_scores_and_a_harsh_physician_raises_rater_bias(services, namespace, examination, tmp_path):
    def run(*words):
        return services.run(*words, "--namespace", namespace, check=True).stdout

    services.scrape(services.monitor(namespace, "--config", tmp_path / "raterwatch.toml", scale="1-9"))
    scorer, size = start(services, namespace, tmp_path), examination.records().height
    services.scrape(scorer, "scorer")
    run("send", tmp_path / "cases.jsonl", tmp_path / "ratings.csv")
    before = services.settled(namespace, size + examination.ratings().height)
    assert (before["counts"]["paired"], before["counts"]["rejected"]) == (size - 30, 0)

    run("send", tmp_path / "cases.jsonl")
    after = services.settled(namespace, before["counts"]["events"] + size)
    assert (after["overall"], after["raters"]) == (before["overall"], before["raters"])
    expected = raterwatch.score(tmp_path / "cases.jsonl", tmp_path / "models", rubrics=tmp_path / "rubrics")
    assert json.loads(run("model", "totals", "--json")) == expected.totals.to_dicts()

    (tmp_path / "new.csv").write_text("record,case,beneficial\na,new,2\n")
    run("send", tmp_path / "new.csv")
    (letter,) = until(lambda: services.records(f"{namespace}.rejected"))
    assert dict(letter.headers)["reason"].startswith(b"case: 'new' has no model; these have: asthma-1")
    raterwatch.fit([{"case": "new", "beneficial": i, "rating": i} for i in (1, 2, 3)]).save(tmp_path / "models")
    (tmp_path / "models/asthma-1.json").write_text("{")
    services.publish(f"{namespace}.cases", [letter.value, examination.records().row(0, named=True)])
    until(lambda: metrics(scorer)["records_total"] == 2 * size + 2)
    assert [metrics(scorer)[name] for name in ("rejected_total", "model_faults", "model_info")] == [1, 1, 4]

    (alert,) = until(lambda: services.alerts(namespace, "RaterBias"))
    assert (alert["rater"], alert["direction"]) == (*examination.planted, "harsh")
    assert services.query(f'raterwatch_scorer_consumer_lag_records{{programme="{namespace}"}}')
    scorer.terminate()
    assert scorer.wait(15) == 0


def test_a_scorer_killed_midway_loses_no_record(services, namespace, examination, tmp_path):
    copies = (examination.records().with_columns(pl.col("record") + f"/{i}") for i in range(64))
    (records := pl.concat(copies)).write_ndjson(tmp_path / "many.jsonl")
    services.run("send", tmp_path / "many.jsonl", "--namespace", namespace, check=True)
    first = start(services, namespace, tmp_path)
    until(lambda: metrics(first)["records_total"], step=0.01)
    first.kill()
    first.wait()
    assert 0 < len(services.records(f"{namespace}.scores")) < records.height
    second = start(services, namespace, tmp_path)
    until(lambda: (found := metrics(second))["records_total"] and found.get("consumer_lag_records") == 0)
    for topic, field in ("case_scores", "record"), ("scores", "response"):
        distinct = {record.value for record in services.records(f"{namespace}.{topic}")}
        assert sorted(json.loads(value)[field] for value in distinct) == sorted(records["record"])
