"""The ``jax`` backend. Every product is in full float32; a GPU's default keeps only ten bits."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import DTypeLike, NDArray

from recsys_accel.backends.device import Backend
from recsys_accel.backends.jax.shapes import pad, round_up
from recsys_accel.backends.types import Array, Floats, Integers


@jax.jit
def product(left: Array, right: Array) -> Array:
    """Multiply two matrices."""
    return jnp.matmul(left, right, precision="highest")


@jax.jit
def inner_products(left: Array, right: Array) -> Array:
    """Return ``left @ right.T``."""
    return product(left, right.T)


@partial(jax.jit, donate_argnames="matrix")
def put(matrix: Array, top: int, left: int, block: Array) -> Array:
    """Overwrite a block."""
    return jax.lax.dynamic_update_slice(matrix, block, (top, left))


@partial(jax.jit, donate_argnames="array")
def put_at(array: Array, places: Any, values: Array) -> Array:
    """Overwrite entries. Places past the end are padding."""
    return array.at[places].set(values, mode="drop")


def add_at(array: Array, places: Any, amounts: Array) -> Array:
    """Add to entries. A program that called the compiled form would copy the whole array."""
    return array.at[places].add(amounts)


@partial(jax.jit, static_argnames="update", donate_argnames="array")
def in_place(update: Callable[[Array, Array], Array], array: Array, by: Array) -> Array:
    """Give an update's result the memory of ``array``."""
    return update(array, by)


@cache
def _program(function: Callable[..., Any], static: tuple[str, ...]) -> Callable[..., Any]:
    return partial(jax.jit(function, static_argnames=("xp", *static)), jnp)


class JaxBackend(Backend):
    """JAX arrays on one device."""

    name = "jax"
    xp = jnp
    versions: tuple[str, ...] = ("jax",)
    shape_cost = 700_000  # Half a second of compiling, spread over a fit's epochs.

    product = staticmethod(product)
    inner_products = staticmethod(inner_products)
    put_at = staticmethod(put_at)
    add_at = staticmethod(jax.jit(add_at, donate_argnames="array"))
    in_place = staticmethod(in_place)

    def __init__(self, device: Any, threads: int | None) -> None:
        super().__init__(threads)
        self._device = device
        if device.platform != "cpu":  # A CPU wants batches that fit its cache; a GPU few and large.
            self.device = "gpu"
            self.batch_floats, self.block_scores, self.largest_batch = 1 << 27, 1 << 26, 1 << 16

    def describe(self) -> str:
        return f"JAX {jax.__version__}, {self._device.device_kind}"

    def working(self) -> AbstractContextManager[None]:
        # A new array starts on JAX's default device, which may be a GPU that was not asked for.
        return jax.default_device(self._device)  # type: ignore[no-any-return]

    def allowing_float64(self) -> AbstractContextManager[Any]:
        return jax.enable_x64(True)  # type: ignore[no-any-return]

    def compiled(self, function: Callable[..., Any], *static: str) -> Callable[..., Any]:
        return _program(function, static)

    @property
    def preparing(self) -> Backend:
        # On a CPU, NumPy is done before XLA has compiled the steps for a log's shapes.
        return self.host if self.device == "cpu" else self

    def free_bytes(self) -> int:
        memory = self._device.memory_stats()
        return (
            int(memory["bytes_limit"] - memory["bytes_in_use"]) if memory else super().free_bytes()
        )

    def padded_rows(self, count: int) -> int:
        return round_up(count, 2)

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        return jnp.zeros(shape, np.dtype(dtype), device=self._device)

    def table(self, factors: Floats | Array) -> Array:
        return self.to_device(factors.astype(np.float32, copy=True))

    def to_device(self, array: NDArray[Any] | Array) -> Array:
        return jax.device_put(array, self._device)

    def to_host(self, array: NDArray[Any] | Array) -> NDArray[Any]:
        if isinstance(array, np.ndarray):
            return array
        return np.array(array.block_until_ready())  # A copy: the buffer may be donated later.

    def synchronize(self, array: Array) -> None:
        jax.block_until_ready(array)

    def entries(self, matrix: Array, rows: Integers, columns: Integers) -> NDArray[Any]:
        length = round_up(len(rows), 4)
        return super().entries(matrix, pad(rows, length), pad(columns, length))[: len(rows)]

    def argsort(self, array: Array) -> Array:
        return jnp.argsort(array, stable=True)

    def put(self, matrix: Array, top: int, left: int, block: Array) -> Array:
        # Waiting keeps a loop of these from running far ahead of the device, with all its blocks.
        return put(matrix, top, left, block).block_until_ready()
