"""Each library's public calls for every operation of a fitted model.

An entry takes a job, and returns calls by name, of which ``fit`` runs first.
"""

import pickle
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from bench.contestants import ALPHA, REGULARIZATION
from bench.rankers import EASE_PENALTY, NEIGHBORS, by_scores

Calls = dict[str, Callable[[], object]]
EPOCHS, USERS, PAIRS = 5, 2000, 100_000
LENGTHS = (1, 10, 100, 1000)


@dataclass
class Job:
    """One model on one data set."""

    model: str
    factors: int
    files: tuple[Path, Path]
    threads: int

    @cached_property
    def train(self) -> Any:
        """Ratings, or ones for a ranking model."""
        matrix = sparse.csr_matrix(sparse.load_npz(self.files[0]))
        return matrix if self.model in RATING_MODELS else matrix.sign()

    @cached_property
    def users(self) -> Any:
        """Those that the batches are for. The first is the one of single requests."""
        lengths = np.diff(self.train.indptr)
        users = np.flatnonzero(lengths)[:USERS]
        return np.roll(users, -np.abs(lengths[users] - np.median(lengths[users])).argmin())

    def part(self, matrix: Any) -> Any:
        """Keep only those users' rows."""
        kept = np.isin(np.arange(matrix.shape[0]), self.users).astype(np.float32)
        return sparse.csr_matrix(sparse.diags_array(kept) @ matrix)

    @cached_property
    def test(self) -> Any:
        """What is held out of those users."""
        matrix = self.part(sparse.load_npz(self.files[1]))
        return matrix if self.model in RATING_MODELS else matrix.sign()

    @cached_property
    def pairs(self) -> tuple[Any, Any]:
        """Users and items to score."""
        rng = np.random.default_rng(0)
        return rng.choice(self.users, PAIRS), rng.choice(self.train.indices, PAIRS)

    @property
    def saved(self) -> Path:
        """Where the model goes."""
        return self.files[0].with_name("saved.npz")


RATING_MODELS = ("funk-svd", "explicit-als", "baseline", "item-knn-ratings")
SETTINGS: dict[str, dict[str, Any]] = {
    "als": {"regularization": REGULARIZATION, "alpha": ALPHA, "confidence": "linear"},
    "bpr": {"negatives": "uniform"},
    "ease": {"regularization": EASE_PENALTY},
    "item-knn-ratings": {"feedback": "ratings"},
}


def ours(backend: str, job: Job) -> Calls:
    """Ask recsys-accel."""
    import recsys_accel as ra

    kinds = {
        **{"als": ra.ImplicitALS, "bpr": ra.BPR, "svd": ra.TruncatedSVD, "ease": ra.EASE},
        **{"item-knn": ra.ItemKNN, "user-knn": ra.UserKNN, "popular": ra.Popular},
        **{"funk-svd": ra.FunkSVD, "explicit-als": ra.ExplicitALS, "baseline": ra.Baseline},
    }
    model = kinds[job.model.removesuffix("-ratings")](backend=backend, threads=job.threads)
    sized = {"factors": job.factors, "epochs": EPOCHS} if hasattr(model, "factors") else {}
    model.set_params(progress=False, **sized, **SETTINGS.get(job.model, {}))
    user, rows = int(job.users[0]), ra.Interactions.from_sparse(job.train[job.users])
    basket = job.train[user].indices.tolist()
    items, test = np.unique(job.pairs[1])[:USERS], ra.Interactions.from_sparse(job.test)
    calls: Calls = {
        "fit": partial(model.fit, job.train),
        "recommend one": partial(model.recommend, user),
        **{f"recommend k={k}": partial(model.recommend, job.users, k) for k in LENGTHS},
        "predict": partial(model.predict, *job.pairs),
        "fold in one": partial(model.recommend_for, basket),
        "fold in": partial(model.recommend_for, rows),
        "update": partial(model.update, test),
        "explain": partial(model.explain, user, int(items[0])),
        "evaluate": partial(ra.evaluate, model, test),
        "save": partial(model.save, job.saved),
        "load": partial(ra.load, job.saved, backend),
    }
    if job.model not in ("popular", "baseline"):
        calls["similar one"] = partial(model.similar_items, int(items[0]))
        calls["similar"] = partial(model.similar_items, items)
    return calls


def _dot_pairs(sides: Callable[[], tuple[Any, Any]], users: Any, items: Any) -> Any:
    left, right = sides()
    return np.einsum("nk,nk->n", left[users], right[items])


def implicit(job: Job) -> Calls:
    """Ask implicit, which gets its users' rows for free."""
    import implicit as peer
    from implicit.evaluation import ranking_metrics_at_k
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, "blas")  # As its documentation asks.
    warnings.simplefilter("ignore")
    shared = {"iterations": EPOCHS, "use_gpu": False, "num_threads": job.threads}
    make = {
        "als": partial(
            peer.als.AlternatingLeastSquares, job.factors, REGULARIZATION, 1 + ALPHA, **shared
        ),
        "bpr": partial(peer.bpr.BayesianPersonalizedRanking, job.factors - 1, **shared),
        "item-knn": partial(peer.nearest_neighbours.CosineRecommender, NEIGHBORS + 1, job.threads),
    }[job.model]
    model, train = make(), job.train.astype(np.float64 if job.model == "item-knn" else np.float32)
    user, items = int(job.users[0]), np.unique(job.pairs[1])[:USERS]
    row, rows, longest = train[user], train[job.users], train.shape[1]
    calls: Calls = {
        "fit": partial(model.fit, train, show_progress=False),
        "recommend one": partial(model.recommend, user, row),
        **{
            f"recommend k={k}": partial(model.recommend, job.users, rows, min(k, longest))
            for k in LENGTHS
        },
        "similar one": partial(model.similar_items, int(items[0])),
        "similar": partial(model.similar_items, items),
        "evaluate": partial(ranking_metrics_at_k, model, train, job.test, 10, False, job.threads),
        "save": partial(model.save, str(job.saved)),
        "load": partial(type(model).load, str(job.saved)),
    }
    if job.model != "bpr":
        fresh = {"recalculate_user": True}
        calls["fold in one"] = partial(model.recommend, user, row, **fresh)
        calls["fold in"] = partial(model.recommend, job.users, rows, **fresh)
    if job.model != "item-knn":
        sides = lambda: (model.user_factors, model.item_factors)  # noqa: E731
        calls["predict"] = partial(_dot_pairs, sides, *job.pairs)
    if job.model == "als":
        calls["explain"] = partial(model.explain, 0, row, int(items[0]))
    return calls


def irspack(job: Job) -> Calls:
    """Ask irspack, whose scores NumPy ranks."""
    import irspack as peer

    kinds: dict[str, tuple[Any, dict[str, Any]]] = {
        "ease": (peer.DenseSLIMRecommender, {"reg": EASE_PENALTY}),
        "user-knn": (peer.CosineUserKNNRecommender, {"top_k": NEIGHBORS, "normalize": True}),
        "svd": (peer.TruncatedSVDRecommender, {"n_components": job.factors}),
        "popular": (peer.TopPopRecommender, {}),
    }
    kind, settings = kinds[job.model]
    model = kind(job.train, **settings)
    evaluator = peer.Evaluator(job.test[: job.users.max() + 1], cutoff=10, n_threads=job.threads)
    rank = partial(by_scores, job.train, model.get_score)
    return {
        "fit": model.learn,
        "recommend one": partial(rank(), job.users[:1]),
        **{f"recommend k={k}": partial(rank(k), job.users) for k in LENGTHS},
        "evaluate": partial(evaluator.get_score, model),
        "save": lambda: job.saved.write_bytes(pickle.dumps(model)),
        "load": lambda: pickle.loads(job.saved.read_bytes()),
    }


def cmfrec(job: Job) -> Calls:
    """Ask cmfrec."""
    import cmfrec as peer

    data, user = sparse.coo_matrix(job.train), int(job.users[0])
    row = job.train[user]
    if job.model == "baseline":
        model = peer.MostPopular(user_bias=True, nthreads=job.threads)
    else:
        model = peer.CMF(job.factors, 22.0, niter=EPOCHS, finalize_chol=False, nthreads=job.threads)
    calls: Calls = {
        "fit": partial(model.fit, data),
        "recommend one": partial(model.topN, user, exclude=row.indices),
        "predict": partial(model.predict, *job.pairs),
    }
    if job.model != "baseline":
        calls["fold in one"] = partial(
            model.topN_warm, 10, X_col=row.indices, X_val=row.data, exclude=row.indices
        )
    return calls


def cornac(job: Job) -> Calls:
    """Ask Cornac."""
    import cornac as peer

    warnings.simplefilter("ignore")  # Of fitting twice.
    entries = job.train.tocoo()
    data = peer.data.Dataset.from_uir(list(zip(*entries.coords, entries.data, strict=True)))
    model = peer.models.MF(k=job.factors, max_iter=EPOCHS, num_threads=job.threads)
    return {"fit": partial(model.fit, data), "recommend one": partial(model.rank, 0, k=10)}


PEERS: dict[str, Callable[[Job], Calls] | None] = {
    **dict.fromkeys(("als", "bpr", "item-knn"), implicit),
    **dict.fromkeys(("ease", "user-knn", "svd", "popular"), irspack),
    **dict.fromkeys(("explicit-als", "baseline"), cmfrec),
    "funk-svd": cornac,
    "item-knn-ratings": None,
}
