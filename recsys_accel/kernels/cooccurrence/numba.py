"""The CPU's version."""

from typing import Any

from numpy.typing import NDArray

from recsys_accel.backends.numpy.compiler import kernel
from recsys_accel.backends.numpy.memory import csr_of
from recsys_accel.backends.spans import even_spans
from recsys_accel.backends.threads import run_tasks
from recsys_accel.kernels.cooccurrence.arrays import Cooccurrence
from recsys_accel.kernels.sparse_matrix import SparseMatrix
from recsys_accel.kernels.sparse_product.numba import prefetch_rows, products_before

_TASK_PRODUCTS = 1 << 23


class CompiledCooccurrence(Cooccurrence):
    """Adds each pair of a row's entries straight into dense memory."""

    def __call__(self, matrix: SparseMatrix) -> NDArray[Any]:
        transposed, size = matrix.transposed(), matrix.shape[1]
        result: NDArray[Any] = self.backend.zeros((size, size), matrix.data.dtype)
        arrays = (csr_of(transposed), csr_of(matrix), result)
        tasks = even_spans(products_before(transposed, matrix.row_counts())[:-1], _TASK_PRODUCTS)
        run_tasks(lambda rows: _add_cooccurrences(*arrays, *rows), tasks, self.backend.threads)
        return result


@kernel
def _add_cooccurrences(by_item: Any, by_user: Any, out: Any, first: int, last: int) -> None:
    item_starts, users, item_values = by_item
    user_starts, items, user_values = by_user
    for item in range(first, last):
        row = out[item]
        for n in range(item_starts[item], item_starts[item + 1]):
            prefetch_rows(users, n, by_user)
            user, value = users[n], item_values[n]
            for m in range(user_starts[user], user_starts[user + 1]):
                if items[m] > item:
                    break
                row[items[m]] += value * user_values[m]
