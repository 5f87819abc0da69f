"""Random numbers within kernels, which NumPy's seeds do not reach."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys_accel.backends.numpy.compiler import kernel
from recsys_accel.backends.numpy.memory import aligned_zeros


def new_state(seed: int) -> NDArray[np.uint64]:
    """Give a generator's state cache lines of its own: threads would fight over a shared one."""
    state = aligned_zeros((32,), np.uint64)
    state[16] = seed
    return state[16:17]


@kernel
def below(state: Any, bound: int) -> Any:
    """Draw from ``range(bound)``, by the high bits of Knuth's 64-bit linear congruence."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return ((state[0] >> np.uint64(32)) * np.uint64(bound)) >> np.uint64(32)
