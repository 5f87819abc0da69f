"""The definition: a block of users' scores at a time."""

from recsys_accel.backends import Backend
from recsys_accel.backends.types import Array, Floats, Mask
from recsys_accel.kernels.kernel import Kernel
from recsys_accel.kernels.lists import Lists, TopK
from recsys_accel.kernels.selection import Selection


class FactorTopK(Kernel):
    """``(items, factors)`` vectors, laid out on the device. Vectors may come from there too."""

    def __init__(self, backend: Backend, items: Floats | Array, /) -> None:
        self.backend, self._items = backend, backend.table(items)

    def __call__(
        self, users: Floats | Array, k: int, excluded: Lists, allowed: Mask | None
    ) -> TopK:
        """Rank by the products with each user's vector, under the rules of ``Selection``.

        Memory does not grow with users times items.
        """
        backend, items = self.backend, self._items

        def score(some: slice, rows: int) -> Array:
            padding = [(0, rows - (some.stop - some.start)), (0, items.shape[1] - users.shape[1])]
            block = backend.owner_of(users).xp.pad(users[some], padding)
            return backend.inner_products(backend.to_device(block), items)

        return Selection(backend).in_blocks(score, len(items), k, excluded, allowed)
