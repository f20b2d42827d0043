import os
import re
import subprocess

from deploy.grafana import generate
from streams.rules.catalogue import PAGING, RULES
from tests.support.services import ROOT

RULE_FILE = (ROOT / "deploy/prometheus/rules.yml").read_text()


def check(*command, env):
    run = subprocess.run(command, env=env, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


def test_promtool_and_amtool_pass(stack):
    check("promtool", "check", "config", stack.folder / "prometheus.yml", env=stack.env)
    check("promtool", "test", "rules", "deploy/prometheus/rules.test.yml", env=stack.env)
    check("amtool", "check-config", "deploy/alertmanager/alertmanager.yml", env=stack.env)


def test_every_rule_has_an_alert_and_only_the_sequential_ones_page():
    severities = dict(re.findall(r'rule="(\w+)"}\n.*\n.*severity: (\w+)', RULE_FILE))
    assert severities == {rule: "page" if rule in PAGING else "warning" for rule in RULES}


def test_every_alert_has_a_runbook():
    headings = re.findall(r"^### (\w+)$", (ROOT / "docs/alerts.md").read_text(), re.MULTILINE)
    assert sorted(re.findall(r"- alert: (\w+)", RULE_FILE)) == sorted(headings)


def test_the_compose_file_is_valid_and_publishes_on_loopback_only():
    resolved = check("docker-compose", "--profile", "simulated", "config", env=os.environ | {"RATERWATCH_SCALE": "1-4"})
    ports = re.findall(r"ports: \[(.*)\]", (ROOT / "docker-compose.yml").read_text())
    assert "feed:" in resolved
    assert ports
    assert all(re.fullmatch(r'"127\.0\.0\.1:\d+:\d+"', port) for port in ports)


def test_the_dashboards_are_what_their_code_generates():
    assert {path.name: path.read_text() for path in generate.FOLDER.iterdir()} == generate.dashboards()
