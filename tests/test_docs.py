"""The manual's examples run, and its links and defaults are true."""

import os
import re
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from raterwatch import settings
from tests.support.services import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {})


@pytest.mark.parametrize("name", ["events.md", "scorer.md"])
def test_the_opening_commands_run(name, tmp_path):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["bash", "-e", "-c", blocks(ROOT / "docs" / name, "sh")[0]], cwd=tmp_path, env=env, check=True)


def test_the_documented_settings_are_the_defaults(tmp_path):
    (config := tmp_path / "settings.toml").write_text(blocks(ROOT / "docs/settings.md", "toml")[0])
    assert msgspec.structs.replace(settings.load(config), scale=None, items={}) == settings.load()


def test_every_link_leads_to_a_file():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text())]
    assert len(links) > 20
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
