"""Every rule and every figure of the catalogues reaches every place where users meet it."""

import re
from dataclasses import replace
from html import unescape
from itertools import product

import polars as pl
import pytest

import raterwatch
from deploy.prometheus import generate
from raterwatch.findings import verdict, wording
from raterwatch.simulation.programme import Simulation
from raterwatch.web import report
from streams.detect import episodes
from streams.figures.catalogue import OF_RASCH, OF_RATER, OF_SCOPE
from streams.rules.catalogue import RULES
from tests.raterwatch.test_console import exported
from tests.support.events import event
from tests.support.services import ROOT


def rare():
    """A pair who read only with each other, a halo, and an engine on another scale."""
    for i, trait in product(range(150), range(3)):
        common = {"item": f"trait {trait}", "administration": "traits", "minutes": i}
        yield event(f"pair {i}", "h1", 2 + (i + trait) % 2, rater="pair a", **common)
        yield event(f"pair {i}", "h2", 3 + (i + trait) % 2, rater="pair b", **common)
        yield event(f"flat {i}", "h1", 3, rater="flat", **common)
        yield event(f"flat {i}", "machine", 0.5, rater="other engine", **common)


@pytest.fixture(scope="module")
def results():
    """A simulated programme in which every rule fires."""
    planted = {"erratic": 1, "central": 1, "fast": 1, "seeded": 0.1, "engine_shift": 0.6, "double_scored": 0.3}
    events = pl.concat(Simulation(administrations=2, raters=30, **planted).events())
    events = pl.concat([events, pl.DataFrame(rare()).cast({"score": pl.Float64})], how="diagonal")
    strict = {
        "thresholds": {"h1_h2_smd": 0.05, "correlation": 0.8, "qwk": 0.8},
        "habits": {"seeded_error": 0.15, "noise_ratio": 1.15},
    }
    return raterwatch.replay(events, scale="1-4", **strict)


def test_prometheus_rules_and_the_manuals_table_are_what_the_catalogue_generates():
    for path, text in generate.files().items():
        assert path.read_text() == text and "engineshift" in text.lower()


def test_each_rule_is_judged_in_one_place():
    assert sorted(name for name, rule in RULES.items() if not rule.test) == sorted(episodes.RULES)


def test_every_rule_is_worded_exported_reported_and_has_a_runbook(results):
    samples = {family.name: family.samples for family in exported(results)}
    page, runbooks = report.render(results), (ROOT / "docs/alerts.md").read_text()
    assert verdict.findings(results)
    for name, rule in RULES.items():
        alert = results.firing.filter(rule=name).with_columns(step=wording.next_step()).row(0, named=True)
        assert alert["step"] and re.search(r"\d.*Likely cause: \w", wording.explained(alert)), name
        assert name in {sample.labels["rule"] for sample in samples["raterwatch_alert"]}
        assert rule.conditions(results.config)[0] in unescape(page), name
        assert name in results.coverage["rule"]
        assert f"\n### {rule.alert}\n" in runbooks


def test_any_one_alert_is_a_finding_and_no_all_clear(results):
    for name in RULES:
        alone = results.snapshot.alerts.filter(pl.col("cleared").is_null(), rule=name).head(1)
        quiet, loud = (
            replace(results, snapshot=replace(results.snapshot, alerts=rows)) for rows in (alone.clear(), alone)
        )
        assert set(loud.findings.rows()) - set(quiet.findings.rows()), name


def test_every_figure_is_in_the_tables_the_json_the_metrics_and_the_manual(results):
    families, found = {family.name for family in exported(results) if family.samples}, results.to_dict()
    manual = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    for kind, figures in ("administration", OF_SCOPE), ("rater", (*OF_RATER, *OF_RASCH)):
        for figure in figures:
            values = getattr(results, f"{kind}s")[figure.name]
            assert values.count() and values.to_list() == [row[figure.name] for row in found[f"{kind}s"]]
            assert (f"raterwatch_{kind}_{figure.name}" in families) == figure.exported
            assert f"`{figure.name}`" in manual


def test_the_manual_lists_every_key_of_the_json(results):
    def keys(value):
        if isinstance(value, dict):
            return {*value, *(key for name, part in value.items() if name != "undefined" for key in keys(part))}
        return {key for part in value for key in keys(part)} if isinstance(value, list) else set()

    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs/json.md").read_text()))
    assert keys(results.to_dict()) - listed == set()
