"""Where a model finds each test user."""

from typing import Any

import numpy as np

from recsys_accel.data.ids import ABSENT
from recsys_accel.data.interactions import Interactions
from recsys_accel.serving.server import Audience, Server


def audiences_of(
    server: Server, test: Interactions, history: Any
) -> tuple[list[tuple[Any, Audience]], int]:
    """Group the test users, by row, into folded-in and trained. Count who is not in the test."""
    trained = server.known_users(None)
    audiences = (
        [trained]
        if history is None
        else [server.new_users(server.log.meaning.read(history)), trained]
    )
    waiting = np.ones(len(test.users), dtype=bool)
    groups = []
    for audience in audiences:
        rows = test.users.match(audience.ids)
        here = (rows != ABSENT) & np.append(waiting, False)[rows]
        waiting[rows[here]] = False
        groups.append((rows[here], audience.take(here)))
    return groups, len(audiences[0].ids) - len(groups[0][0])
