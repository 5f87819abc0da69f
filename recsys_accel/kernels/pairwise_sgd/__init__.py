"""An epoch of stochastic gradient descent on triples, as in BPR."""

from recsys_accel.kernels.pairwise_sgd.arrays import PairwiseSGD
from recsys_accel.kernels.pairwise_sgd.problem import PairFigures, PairProblem

__all__ = ["PairFigures", "PairProblem", "PairwiseSGD"]
