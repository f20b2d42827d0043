import logging
import os
import uuid

import pytest
from hypothesis import HealthCheck, Phase, settings

from tests.support.services import ROOT, Services

settings.register_profile(
    "quick",
    max_examples=10,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("long", settings.get_profile("quick"), max_examples=1000, derandomize=False)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in os.environ:
        if name.startswith("RATERWATCH_"):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def shared():
    """Public data with right answers. Its licences keep it out of the project."""
    if not (folder := ROOT.parent / "shared").is_dir():
        pytest.skip("../shared is absent")
    return folder


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    services = Services(tmp_path_factory.mktemp("services"))
    try:
        services.up()
        yield services
    finally:
        services.local("down")


@pytest.fixture
def services(stack):
    yield stack
    stack.stop_workers()


@pytest.fixture
def namespace():
    return f"test-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def cli(capsysbinary):
    """Run a command in this process: its exit status, output and errors."""
    from raterwatch.cli import main

    def run(*words):
        try:
            status = main(list(map(str, words)))
        except SystemExit as stop:
            status = stop.code
        logging.getLogger().handlers.clear()  # they hold the captured stream
        return status, *(stream.decode() for stream in capsysbinary.readouterr())

    return run
