"""The fused version, with any terms of time, and the pulls of SVD++ and of an L1 penalty."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import triton
import triton.language as tl
from numpy.typing import NDArray
from scipy import sparse

from recsys_accel.backends import Backend
from recsys_accel.backends.types import Array, Integers
from recsys_accel.kernels.fused import Fused, Variant
from recsys_accel.kernels.rating_sgd.arrays import RatingSGD
from recsys_accel.kernels.rating_sgd.problem import Pulls, RatingProblem, RatingState
from recsys_accel.kernels.sparse_matrix import SparseMatrix
from recsys_accel.kernels.triton_steps import (
    descend,
    in_wide_batches,
    launch_rounds,
    load_shared,
    places_of,
)


class FusedRatingSGD(Fused, RatingSGD):
    """Adds its steps to the state by atomic operations."""

    title = "FunkSVD"
    tolerance = 1e-2  # Steps that share a row see each other in another order.
    usual = (112, 0)

    def _epoch(
        self, state: RatingState, pulls: Pulls, learning_rate: float, order: Integers
    ) -> tuple[RatingState, Array]:
        backend, (batches, batch, terms) = self.backend, self._batches.features.shape
        contiguous = backend.xp.ascontiguousarray
        state, errors = RatingState(*map(contiguous, state)), backend.zeros((1,), np.float64)
        # An absent pull is never read, so any table can stand in its place.
        given = tuple((state.users, 0) if one is None else (contiguous(one), 1) for one in pulls)
        launch_rounds(
            backend,
            step_on_ratings,
            (batches, batch),
            state.users.shape[1],
            self._batches,
            (backend.to_device(order), batch),
            self._rules,
            state,
            given,
            float(learning_rate),
            errors,
            terms=terms,
            tile_terms=triton.next_power_of_2(terms),
        )
        return state, errors

    @classmethod
    def variant(cls, backend: Backend, /, *arguments: Any) -> Variant | None:
        problem, factors = arguments
        return backend.table_width(factors), problem.features.shape[1]

    @classmethod
    def trial(cls, backend: Backend, variant: Variant) -> Sequence[NDArray[Any]]:
        rng, factors, terms = np.random.default_rng(0), variant[0] - 1, variant[1]
        (users, items), biases = (30, 22), 90

        def draw(*shape: int) -> NDArray[np.float32]:
            return rng.uniform(0.1, 0.5, shape).astype(np.float32)

        matrix = sparse.csr_array(draw(users, items) * (draw(users, items) < 0.2))
        problem = RatingProblem(
            SparseMatrix.of(backend, 10 * matrix),
            backend.to_device(draw(matrix.nnz)),
            backend.to_device(rng.integers(users + items, biases, (matrix.nnz, terms))),
            backend.to_device(draw(matrix.nnz, terms)),
            user_penalties=draw(users),
            item_penalties=draw(items),
            bias_penalties=draw(biases),
            bias_gains=draw(biases),
            learning_rate=3e-4,
        )
        tables = [draw(rows, factors) / factors**0.5 for rows in (users, items, users, items)]
        starts = (*tables[:2], draw(biases) / 10)
        state = RatingState._make(
            [*map(backend.table, tables[:2]), backend.to_device(starts[2].copy())]
        )
        pulls = Pulls(*map(backend.table, tables[2:]))
        state, errors = RatingSGD(in_wide_batches(backend), problem, factors)(state, pulls, 3e-4, 1)
        ends = (backend.to_host(one) for one in state)
        steps = [new[..., : old.shape[-1]] - old for new, old in zip(ends, starts, strict=True)]
        return [*steps, np.array([errors])]


@triton.jit
def _pull(given: tl.tuple, places: tl.tensor, inside: tl.tensor) -> tl.tensor:
    table, is_given = given
    return tl.load(table + places, inside & (is_given != 0), 0.0)


@triton.jit
def step_on_ratings(
    batches: tl.tuple,
    deal: tl.tuple,
    rules: tl.tuple,
    state: tl.tuple,
    pulls: tl.tuple,
    learning_rate: tl.tensor,
    errors: tl.tensor,
    first_turn: tl.tensor,
    last_turn: tl.tensor,
    terms: tl.constexpr,
    tile_terms: tl.constexpr,
    width: tl.constexpr,
    tile_lanes: tl.constexpr,
    tile_columns: tl.constexpr,
) -> None:
    """Do what ``batch_step`` does, for some lanes of some batches."""
    order, batch = deal
    penalties, gains = rules
    lanes = tl.program_id(0) * tile_lanes + tl.arange(0, tile_lanes)
    squares = tl.zeros((tile_lanes,), tl.float32)
    for turn in range(first_turn, last_turn):
        ratings = tl.load(order + turn).to(tl.int64) * batch + lanes
        present = tl.load(batches.present + ratings, lanes < batch, 0.0) != 0
        users = tl.load(batches.users + ratings, present, 0)
        items = tl.load(batches.items + ratings, present, 0)
        inside = present[:, None] & (tl.arange(0, tile_columns) < width)[None, :]
        of_user, of_item = (
            places_of(users, width, tile_columns),
            places_of(items, width, tile_columns),
        )
        user, item = (
            load_shared(state.users + of_user, inside),
            load_shared(state.items + of_item, inside),
        )

        is_term = present[:, None] & (tl.arange(0, tile_terms) < terms)[None, :]
        of_terms = places_of(ratings, terms, tile_terms)
        features = tl.load(batches.features + of_terms, is_term, 0)
        coefficients = tl.load(batches.coefficients + of_terms, is_term, 0.0)
        biases = load_shared(state.biases + features, is_term)

        estimate = tl.sum(user * item, 1) + tl.sum(coefficients * biases, 1)
        error = tl.load(batches.targets + ratings, present, 0.0) - estimate
        weighted = tl.load(batches.weights + ratings, present, 0.0) * error
        squares += weighted * error

        for_user = tl.load(penalties.users + users)[:, None] * user - weighted[:, None] * item
        for_item = tl.load(penalties.items + items)[:, None] * item - weighted[:, None] * user
        for_user -= _pull(pulls[0], of_user, inside)
        for_item -= _pull(pulls[1], of_item, inside)
        descend(state.users, gains.users, users, for_user, (learning_rate, inside), width)
        descend(state.items, gains.items, items, for_item, (learning_rate, inside), width)
        for_biases = (
            tl.load(penalties.biases + features) * biases - weighted[:, None] * coefficients
        )
        steps = -learning_rate * tl.load(gains.biases + features) * for_biases
        tl.atomic_add(state.biases + features, steps, is_term, sem="relaxed")
    tl.atomic_add(errors, tl.sum(squares, 0).to(tl.float64), sem="relaxed")
