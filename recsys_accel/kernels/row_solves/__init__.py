"""One least-squares problem for each row of a sparse matrix: half an epoch of ALS."""

from recsys_accel.kernels.row_solves.arrays import RequestSolver, RowSolver
from recsys_accel.kernels.row_solves.problem import Observed, RowProblems

__all__ = ["Observed", "RequestSolver", "RowProblems", "RowSolver"]
