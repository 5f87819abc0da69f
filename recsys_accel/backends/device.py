"""An array library on one device: its memory, transfers, updates in place and dense products.

All else is a kernel, in ``recsys_accel.kernels``.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from importlib import import_module
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from recsys_accel.backends.spans import spans
from recsys_accel.backends.team import ALONE, Team
from recsys_accel.backends.types import Array, Floats, Integers
from recsys_accel.machine import free_memory, require_memory, usable_cores

_GRAM_FLOATS = 1 << 26  # In one product. XLA copies both of its sides.


class Backend:
    """Plain NumPy, on which every kernel runs its array version. The others override what differs.

    A *table* is a float32 matrix of factors on the device, padded with columns of zeros. A method
    that returns a changed array may consume the one that it was given.
    """

    name: ClassVar[str] = "numpy"
    device = "cpu"
    xp: Any = np
    """The library's own array namespace."""
    versions: tuple[str, ...] = ()
    """The modules to look for in a kernel's folder, before its array version."""
    team: Team = ALONE
    """With several members, a sparse matrix has the whole shape, and only this one's rows."""
    table_multiple = 1
    """What the width of a table is a multiple of."""
    batch_floats = 1 << 17
    """The size of the largest temporary of a batch of rows."""
    block_scores = 1 << 22
    """The scores that are held at once."""
    block_users = 1 << 15
    """The users whose lists are made at once."""
    largest_batch, fewest_batches = 1 << 10, 64
    """Of the steps in an epoch of stochastic gradient descent."""
    shape_cost = 10_000
    """What one more shape of batch costs, in padded entries."""

    def __init__(self, threads: int | None = None) -> None:
        self.threads = threads or usable_cores()
        """The most that our own work on the host may use."""

    def describe(self) -> str:
        """Name the library's version and the device."""
        return f"NumPy {np.__version__}"

    def working(self) -> AbstractContextManager[Any]:
        """Return the context in which a fit, its arithmetic on the host included, should run."""
        return nullcontext()

    def allowing_float64(self) -> AbstractContextManager[Any]:
        """Return the context in which float64 arrays keep their precision."""
        return nullcontext()

    def compiled(self, function: Callable[..., Any], *static: str) -> Callable[..., Any]:
        """Give array code ``xp`` as its first argument. JAX also makes one program of it."""
        return partial(function, self.xp)

    # Who does what.

    @cached_property
    def host(self) -> "Backend":
        """The ``numpy`` backend, with these threads and this team."""
        host: Backend = import_module(f"{__package__}.numpy").open_backend("cpu", self.threads)
        host.team = self.team
        return host

    @property
    def preparing(self) -> "Backend":
        """The backend that transposes, weighs and counts a log for this one's kernels."""
        return self

    def owner_of(self, array: Array) -> "Backend":
        """Return this backend or, for an array that is not here but on the host, plain NumPy."""
        return PLAIN if self.xp is not np and isinstance(array, np.ndarray) else self

    def for_serving(self) -> "Backend":
        """Return the backend that serves what this one has trained."""
        return self

    # Memory.

    def free_bytes(self) -> int:
        """Return how much more memory the device can give."""
        return free_memory()

    def require_memory(self, needed: float, job: str, advice: str) -> None:
        """Refuse a job that needs more bytes than the device has free."""
        free = None if self.device == "cpu" else self.free_bytes()
        require_memory(needed, job, advice, free, f"the {self.device.upper()}")

    def block_rows(self, width: int) -> int:
        """Return how many rows of this width a dense block may have."""
        return 1 << (min(max(1, self.block_scores // width), 4096).bit_length() - 1)

    def padded_rows(self, count: int) -> int:
        """Return how many rows a block of ``count`` should have."""
        return count

    def table_width(self, factors: int) -> int:
        """Return the number of a table's columns, with its padding."""
        return factors + -factors % self.table_multiple

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        """Make an array on the device."""
        return self.xp.zeros(shape, dtype)

    def table(self, factors: Floats | Array) -> Array:
        """Copy ``(rows, factors)`` numbers, from the host or the device, into a new table."""
        table = self.zeros((len(factors), self.table_width(factors.shape[1])), np.float32)
        return self.put(table, 0, 0, self.to_device(factors))

    # Transfers.

    def to_device(self, array: NDArray[Any] | Array) -> Array:
        """Move an array to the device, unless it is there."""
        return array

    def to_host(self, array: NDArray[Any] | Array) -> NDArray[Any]:
        """Move an array to NumPy, unless it is there."""
        return array

    def kept_for_requests(self, array: NDArray[Any] | Array) -> NDArray[Any] | Array:
        """Return an array that large requests take rows of, where that is quickest."""
        return array

    def synchronize(self, array: Array) -> None:
        """Wait until an array, on the device or not, has been computed."""

    def entries(self, matrix: Array, rows: Integers, columns: Integers) -> NDArray[Any]:
        """Bring some entries of a matrix to the host."""
        return self.to_host(matrix[self.to_device(rows), self.to_device(columns)])

    def totals(self, bins: Array, amounts: Array | float, size: int) -> NDArray[np.float64]:
        """Bring each bin's sum of amounts to the host."""
        with self.allowing_float64():
            return self.to_host(self.add_at(self.zeros((size,), np.float64), bins, amounts))

    def argsort(self, array: Array) -> Array:
        """Return the order that sorts an array, and leaves equal entries as they came."""
        return self.xp.argsort(array, kind="stable")

    # Updates in an array's own memory.

    def put(self, matrix: Array, top: int, left: int, block: Array) -> Array:
        """Return ``matrix`` with a block overwritten."""
        matrix[top : top + block.shape[0], left : left + block.shape[1]] = block
        return matrix

    def put_at(self, array: Array, places: Any, values: Array | float) -> Array:
        """Return ``array`` with some entries overwritten."""
        array[places] = values
        return array

    def add_at(self, array: Array, places: Any, amounts: Array | float) -> Array:
        """Return ``array`` with amounts added. ``+=`` would add only one for a repeated place."""
        self.xp.add.at(array, places, amounts)
        return array

    def in_place(self, update: Callable[[Array, Array], Array], array: Array, by: Array) -> Array:
        """Return ``update(array, by)``, for an update such as ``operator.imul``."""
        return update(array, by)

    # Products.

    def product(self, left: Array, right: Array) -> Array:
        """Return ``left @ right``, at full precision."""
        return left @ right

    def inner_products(self, left: Array, right: Array) -> Array:
        """Return ``left @ right.T``, without a transposed copy."""
        return self.product(left, right.T)

    def gram(self, table: Array, scales: Floats | Array | None = None) -> NDArray[np.float64]:
        """Return ``table.T @ table`` on the host, with each row first multiplied by its scale."""
        total = np.zeros((table.shape[1],) * 2)
        for rows in spans(len(table), _GRAM_FLOATS // table.shape[1]):
            block = table[rows]
            if scales is not None:
                block = block * self.to_device(scales[rows, None])
            total += self.to_host(self.product(block.T, block))
        return total

    def rotate(self, table: Array, basis: Floats) -> Array:
        """Return ``table @ basis``, for a ``(factors, factors)`` basis on the host."""
        padded = np.zeros((table.shape[1],) * 2, np.float32)
        padded[: len(basis), : len(basis)] = basis
        return self.product(table, self.to_device(padded))


PLAIN = Backend(1)
"""For array code on the host, which needs no compiler."""
