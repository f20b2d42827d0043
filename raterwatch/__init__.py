"""Raterwatch: a streaming monitor for human and automated test scoring."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from raterwatch.api import Monitor, replay
    from raterwatch.case_scores import CaseScores, explain, score
    from raterwatch.comparison import Comparison, compare
    from raterwatch.models import Models, feature_table, fit, sample
    from raterwatch.results import Results
    from streams.errors import InputError

__all__ = ["InputError", "Monitor", "Results", "replay"]
__all__ += ["CaseScores", "Comparison", "Models", "compare", "explain", "feature_table", "fit", "sample", "score"]

_HOMES = {
    "InputError": "streams.errors",
    "Monitor": "raterwatch.api",
    "Results": "raterwatch.results",
    "replay": "raterwatch.api",
    **dict.fromkeys(("CaseScores", "explain", "score"), "raterwatch.case_scores"),
    **dict.fromkeys(("Comparison", "compare"), "raterwatch.comparison"),
    **dict.fromkeys(("Models", "feature_table", "fit", "sample"), "raterwatch.models"),
}


def __getattr__(name: str) -> object:
    """Import on first use, so that `raterwatch --help` does not wait for Polars."""
    if name not in _HOMES:
        raise AttributeError(f"module 'raterwatch' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
