"""Example values, by which a person checks that a log's columns got the right roles."""

import numpy as np

from recsys_accel.data.columns import listed
from recsys_accel.data.interactions import Interactions

_ROWS = 500


def examples(data: Interactions) -> dict[str, list[str]]:
    """Spell the first distinct cells of each role, as they were understood."""
    users, items = data.user_codes[:_ROWS], data.item_codes[:_ROWS]
    cells = {
        "user": [listed([one]) for one in data.user_ids[users].tolist()],
        "item": [listed([one]) for one in data.item_ids[items].tolist()],
    }
    for role, numbers in (("value", data.values), ("weight", data.weights)):
        if numbers is not None:
            cells[role] = [f"{one:g}" for one in numbers[:_ROWS]]
    if data.times is not None:
        cells["time"] = np.datetime_as_string(data.times[:_ROWS], "s").tolist()
    if data.titles is not None:
        cells["title"] = [listed([one]) for one in data.titles[items] if one]
    return {role: list(dict.fromkeys(some))[:3] for role, some in cells.items()}
