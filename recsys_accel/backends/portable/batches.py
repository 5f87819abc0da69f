"""The size of a batch of stochastic gradient descent on arrays."""

_LEAST_BATCHES = 64


def batch_size(count: int, largest: int) -> int:
    """Return a size that still gives an epoch over ``count`` entries many steps."""
    return max(1, min(largest, count // _LEAST_BATCHES))
