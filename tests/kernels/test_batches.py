"""How the array backends deal entries to batches."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from recsys_accel.backends import Backend
from recsys_accel.kernels.batches import batch_entries, batch_shape, random_bits


def dealt(count, largest):
    backend = Backend()
    backend.largest_batch = largest
    batches, batch = batch_shape(backend, count)
    shifts = np.random.default_rng(0).integers(batches, size=batch)
    return batch_entries(np, np.arange(batches)[:, None], batches, shifts)


@given(st.integers(1, 5000), st.integers(1, 100))
def test_every_entry_is_dealt_once_with_less_than_a_batch_of_padding(count, largest):
    entries = dealt(count, largest)
    assert sorted(entries.flat) == list(range(entries.size))
    assert 0 <= entries.size - count < entries.shape[1] <= largest


def test_no_batch_is_one_item_of_users_who_all_have_the_same():
    items = dealt(6400 * 64, 6400) % 64
    hits = np.array([np.bincount(batch, minlength=64) for batch in items])
    assert 60 < hits.min() <= hits.max() < 140  # The damping of steps counts on about 100.


def test_random_bits_are_even_and_unrelated_between_counters_and_seeds():
    counters = np.arange(40_000, dtype=np.uint32)
    draws = [
        random_bits(counters + step, np.uint32(seed)) for step, seed in ((0, 0), (1, 0), (0, 1))
    ]
    bits = np.unpackbits(np.column_stack(draws).view(np.uint8), axis=1)
    assert np.abs(bits.mean(axis=0) - 0.5).max() < 0.012
    assert np.abs(np.corrcoef(bits.T) - np.eye(96)).max() < 0.025
