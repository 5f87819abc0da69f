"""The area under each user's ROC curve, over all the items on offer."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys_accel.backends.types import Floats, Integers
from recsys_accel.kernels.lists import Lists
from recsys_accel.metrics.rules import Rules
from recsys_accel.serving.server import Audience, Server


def areas(
    server: Server, audience: Audience, findable: Lists, relevant: Integers, rules: Rules
) -> NDArray[np.float64]:
    """Return the share of (relevant, other) pairs in the right order, a tie counting half.

    A relevant item that is not on offer comes last. A user with no other item gets NaN.
    """
    found = np.empty(len(relevant))
    for places, scores in server.all_scores(audience, rules.exclude_seen, rules.candidates):
        for place, row in zip(places.tolist(), scores, strict=True):
            items = findable.items[findable.starts[place] : findable.stops[place]]
            found[place] = _area(row, items) / relevant[place]
    return found


def _area(scores: Floats, items: Integers) -> Any:
    """Sum the items' shares of the others that they beat. What is not on offer scores infinity."""
    own = scores[items]
    own, scores[items] = own[own < np.inf], np.inf
    scores.sort()
    others = scores.searchsorted(np.float32(np.inf))
    return (
        (scores.searchsorted(own) + scores.searchsorted(own, "right")).sum() / (2 * others)
        if others
        else np.nan
    )
