"""The processes that train one model together. Each holds some of the users' events."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from recsys_accel.errors import ClusterError, RecsysError


class Team:
    """One process alone. A subclass for several supplies ``total`` and ``pass_on``.

    All members must make the same calls, in the same order.
    """

    size = 1
    number = 0
    """This process's, from 0."""

    def total(self, own: Any) -> Any:
        """Return the sum of the members' numbers, or of their arrays of one shape and type."""
        return own

    def pass_on(
        self, routes: Sequence[tuple[int, int]], own: NDArray[Any]
    ) -> Iterator[NDArray[Any]]:
        """Send flat arrays of one type along ``(from, to)`` routes. Yield the pieces that come."""
        yield own

    def array_of(self, member: int, own: NDArray[Any]) -> NDArray[Any]:
        """Return one member's array. The others' may differ from it in length, but not in type."""
        if self.size == 1:
            return own
        speaks = member == self.number
        shape = self.total(np.array(own.shape) * speaks)
        return np.asarray(self.total(own if speaks else np.zeros(shape, own.dtype)))

    def value_of(self, member: int, own: Any) -> Any:
        """Return one member's value, which JSON must be able to hold."""
        if self.size == 1:
            return own
        text = json.dumps(own if member == self.number else None).encode()
        return json.loads(self.array_of(member, np.frombuffer(text, np.uint8)).tobytes())

    def gather(self, own: Any) -> list[Any]:
        """Return every member's small value."""
        return [self.value_of(member, own) for member in range(self.size)]

    @contextmanager
    def together(self) -> Iterator[None]:
        """Make a member's error every member's. The work within must need no other member."""
        try:
            yield
        except (RecsysError, OSError) as error:
            self.gather(str(error))
            raise
        for member, problem in enumerate(self.gather(None)):
            if problem is not None:
                raise ClusterError(f"Process {member} stopped the job: {problem}")

    def owners(self, lengths: NDArray[Any]) -> NDArray[np.int16]:
        """Deal rows out, longest first, so that members get about as many of every length."""
        turns = np.arange(len(lengths)) % (2 * self.size)
        owners = np.empty(len(lengths), np.int16)
        owners[np.argsort(-self.total(lengths), kind="stable")] = np.minimum(
            turns, 2 * self.size - 1 - turns
        )
        return owners

    def exchange(self, owners: NDArray[np.int16], column: NDArray[Any]) -> NDArray[Any]:
        """Send each entry to its owner. Return this member's, in the order of their senders."""
        parts = {self.number: column[owners == self.number]}
        for step in range(1, self.size):
            routes = [(member, (member + step) % self.size) for member in range(self.size)]
            leaving = column[owners == routes[self.number][1]]
            parts[(self.number - step) % self.size] = np.concatenate(
                [column[:0], *self.pass_on(routes, leaving)]
            )
        return np.concatenate([parts[member] for member in range(self.size)])

    def redeal(self, matrix: sparse.csr_array) -> sparse.csr_array:
        """Return whole rows of a matrix, of which the members hold any entries."""
        if self.size == 1:
            return matrix
        owners, entries = self.owners(np.diff(matrix.indptr)), matrix.tocoo()
        rows, columns, values = (
            self.exchange(owners[entries.row], one)
            for one in (*(at.astype(np.int32) for at in entries.coords), entries.data)
        )
        return sparse.csr_array((values, (rows, columns)), matrix.shape)


ALONE = Team()
