"""The manual's examples run, and its links and defaults are true."""

import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import msgspec
import polars as pl
import pytest

from benchmarks.harness import lines
from raterwatch import settings
from raterwatch.cli.arguments import parser
from raterwatch.simulation.programme import Simulation
from tests.support.services import ROOT, until

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    """Without those under a comment that says what else they need."""
    return re.findall(rf"(?<!-->\n)```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {})


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")], ids=lambda page: page.name)
def test_commands_run(page, services, namespace, tmp_path):
    """A page's blocks run in order, beside a monitor of simulated scores if the page starts none first."""
    for name in "examples", "deploy":
        (tmp_path / name).symlink_to(ROOT / name)
    events = pl.concat(Simulation(administrations=2, candidates=300, raters=20).events())
    events.unnest("groups").write_excel(tmp_path / "scores.xlsx")
    (tmp_path / "exam").mkdir()
    essays = [{"grammar": i % 7, "vocabulary": i % 3, "words": i * 9, "score": 1 + i % 7 // 2} for i in range(40)]
    pl.DataFrame(essays).write_csv(tmp_path / "exam/essays.csv")
    if page.name == "operations.md":
        services.monitor(namespace)
        services.publish(f"{namespace}.scores", [*lines(events), b"{}"])
        until(lambda: services.counted(namespace) > events.height)
    script = "\n".join(blocks(page, "sh")).replace("--source raterwatch", f"--source {namespace}")
    env = services.env | {"RATERWATCH_NAMESPACE": namespace, "RATERWATCH_PORT": "0", "RATERWATCH_SCORER_PORT": "0"}
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    # What a page leaves running must still be well, and stop when asked.
    ending = 'sleep 2; for job in $(jobs -p); do kill "$job"; wait "$job" || [ $? = 143 ]; done' * ("&\n" in script)
    shell = subprocess.Popen(["bash", "-e", "-c", f"{script}\n{ending}"], cwd=tmp_path, env=env, process_group=0)
    try:
        assert shell.wait(200) == 0
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)


def test_commands_in_the_prose_exist_with_their_flags():
    found = [words for page in PAGES for words in re.findall(r"`raterwatch ([a-z][^`]*)`", page.read_text())]
    assert found
    for words in found:
        parser().parse_args(shlex.split(words))


def test_every_command_has_an_example_that_parses():
    def commands(outer):
        for action in outer._actions:
            for inner in action.choices.values() if isinstance(action.choices, dict) else ():
                yield from (inner, *commands(inner))

    for command in commands(parser()):
        example = re.search(r"example:\s+raterwatch ([^>\n]*)", command.format_help())
        parser().parse_args(shlex.split(example[1]))


def test_the_example_config_has_every_setting_at_its_default():
    config = ROOT / "examples/raterwatch.toml"
    assert msgspec.structs.replace(settings.load(config), scale=None) == settings.load()
    words = set(re.findall(r"\w+", config.read_text().lower().replace("raterwatch_", "")))
    assert set(settings.Settings.__struct_fields__) - words == set()


def test_the_prometheus_config_is_valid(stack, tmp_path):
    (tmp_path / "prometheus.yml").write_text(blocks(ROOT / "docs/going-live.md", "yaml")[0])
    (tmp_path / "raterwatch.rules.yml").symlink_to(ROOT / "deploy/prometheus/rules.yml")
    (tmp_path / "raterwatch-token").touch()
    subprocess.run(["promtool", "check", "config", tmp_path / "prometheus.yml"], env=stack.env, check=True)


def test_a_wheel_works_outside_the_checkout():
    subprocess.run([ROOT / "scripts/try-install", "uv", "wheel"], check=True)


def test_every_link_leads_to_a_file():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text())]
    assert len(links) > 20
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
