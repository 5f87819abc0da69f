"""Slow, dense float64 versions of what the library computes. They share no code with it."""

import numpy as np
from scipy import sparse

from recsys_accel.kernels.row_solves import RowProblems


def random_matrix(rows, columns, density, seed=0):
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 9, (rows, columns)) * (rng.random((rows, columns)) < density)
    return sparse.csr_array(counts.astype(float))


def random_problems(rows, columns, steps, longest):
    """Rows of very uneven lengths; the second and the last are empty."""
    rng = np.random.default_rng(1)
    lengths = np.minimum(rng.zipf(1.6, rows), longest)
    lengths[[0, 1, -1]] = longest, 0, 0
    return problems_of(lengths, columns, steps)


def problems_of(lengths, columns, steps):
    rng = np.random.default_rng(1)
    indices = np.concatenate([np.sort(rng.choice(columns, n, replace=False)) for n in lengths])
    weights, targets = rng.uniform(0, 3, (2, len(indices))).astype(np.float32)
    ridge = rng.uniform(0.1, 2, len(lengths)).astype(np.float32)
    return RowProblems(np.append(0, lengths.cumsum()), indices, weights, targets, ridge, steps)


def solve_rows(problems, fixed, spectrum, start):
    solved, objective = np.zeros(start.shape), 0.0
    for row in np.flatnonzero(np.diff(problems.indptr)):
        entries = slice(*problems.indptr[row : row + 2])
        gathered = fixed[problems.indices[entries]].astype(float)
        diagonal = spectrum.astype(float) + problems.ridge[row]
        system = np.diag(diagonal) + gathered.T * problems.weights[entries] @ gathered
        right = problems.targets[entries] @ gathered
        if problems.steps is None:
            x = np.linalg.solve(system, right)
        else:
            # n steps of CG reach the minimum over the Krylov space of dimension n.
            residual = right - system @ start[row]
            space = [residual / diagonal]
            for _ in range(problems.steps - 1):
                space.append(system @ space[-1] / diagonal)
            axes = np.linalg.qr(np.transpose(space))[0]
            x = start[row] + axes @ np.linalg.solve(axes.T @ system @ axes, axes.T @ residual)
        solved[row] = x
        objective += x @ system @ x - 2 * right @ x
    return solved, objective


def top_k(scores, k, allowed):
    """Item numbers, with -1 where none is left."""
    order = np.argsort(np.where(allowed, -scores, np.inf), axis=1, kind="stable")[:, :k]
    return np.where(np.take_along_axis(allowed, order, axis=1), order, -1)


class AlsObjective:
    """The loss of Hu, Koren and Volinsky over all pairs of a dense matrix of summed values."""

    def __init__(self, values, model):
        self.liked = values > 0
        amounts = np.where(self.liked, values, 0).astype(float)
        self.confidence = 1 + model.alpha * (
            np.log1p(amounts) if model.confidence == "log" else amounts
        )
        self.user_ridge, self.item_ridge = (
            model.regularization_ * self.confidence.sum(axis) ** model.frequency_scaling
            for axis in (1, 0)
        )

    def loss(self, users, items):
        users, items = users.astype(float), items.astype(float)
        misfit = (self.confidence * (self.liked - users @ items.T) ** 2).sum()
        return misfit + self.user_ridge @ (users**2).sum(1) + self.item_ridge @ (items**2).sum(1)

    def best_users(self, items):
        return self._best(items, self.confidence, self.liked, self.user_ridge)

    def best_items(self, users):
        return self._best(users, self.confidence.T, self.liked.T, self.item_ridge)

    @staticmethod
    def _best(fixed, confidence, liked, ridge):
        fixed = fixed.astype(float)
        identity = np.eye(fixed.shape[1])
        return np.array(
            [
                np.linalg.solve(fixed.T * c @ fixed + penalty * identity, (c * f) @ fixed)
                for c, f, penalty in zip(confidence, liked, ridge, strict=True)
            ]
        )
