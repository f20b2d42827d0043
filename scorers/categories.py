"""The 15 categories of action, and what a rubric alone says about their worth."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

NEUTRAL, UNKNOWN = "neutral", "unknown"
# The second word is how much timing and sequence matter.
MOST_BENEFICIAL = tuple(
    f"{kind}_{level}" for kind in ("treatment", "diagnosis", "monitoring") for level in ("high", "medium", "low")
)
WORTH = {"most_harmful": -3, "harmful": -2, "least_harmful": -1, NEUTRAL: 0, "least_beneficial": 1, "beneficial": 2}
WORTH |= dict.fromkeys(MOST_BENEFICIAL, 3)

CATEGORIES = tuple(WORTH)
WEIGHTED = tuple(name for name in CATEGORIES if name != NEUTRAL)
COUNTED = (*CATEGORIES, UNKNOWN)


def worth(features: Sequence[str]) -> Floats:
    """The stratified weights. A feature that is no category has none.

    >>> worth(["most_harmful", "beneficial", "fluency"]).tolist()
    [-3.0, 2.0, 0.0]
    """
    return np.array([WORTH.get(name, 0) for name in features], float)
