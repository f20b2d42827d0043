import pytest

from raterwatch.simulation.cases import CaseSimulation


@pytest.fixture(scope="session")
def simulation():
    return CaseSimulation(seed=1, cases=4, rated=125, candidates=60)


@pytest.fixture(scope="session")
def table(simulation):
    return simulation.table()
