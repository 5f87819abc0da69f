"""The tests that every model inherits. Those that reach a kernel run on every backend."""

import json
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import recsys_accel as ra
from recsys_accel.backends import BACKENDS
from tests import reference
from tests.conftest import events_of, has_gpu, log_of, on_one_backend

VALUES = reference.random_matrix(37, 23, 0.3).toarray()
MATRIX = sparse.csr_array(VALUES)


def all_scores(model):
    users, items = np.meshgrid(model.user_ids_, model.item_ids_, indexing="ij")
    return model.predict(users.ravel(), items.ravel()).reshape(users.shape)


def lists(found):
    result = {}
    for row in found.to_records():
        result.setdefault(row["user"], []).append(row["item"])
    return result


def on_a_card(model):
    """A GPU adds in no fixed order. A CPU, and so the stand-in for CuPy, repeats its sums."""
    return model.device_ == "gpu" and (model.backend_ != "cupy" or has_gpu())


def assert_repeated(model, found, right, **on_a_cpu):
    tolerances = {"atol": 5e-5} if on_a_card(model) else {"rtol": 0} | on_a_cpu
    assert_allclose(found, right, **tolerances)


def assert_repeated_lists(model, found, right):
    """On a GPU that can swap items whose scores tie, so there only the scores must agree."""
    assert_array_equal(found.user, right.user)
    assert_repeated(model, found.score, right.score, rtol=1e-5, atol=1e-6)
    assert on_a_card(model) or lists(found) == lists(right)


def cosines(vectors):
    directions = vectors / np.linalg.norm(vectors.astype(float), axis=1, keepdims=True)
    return directions @ directions.T


def positive(similarities):
    return np.where(similarities > 1e-6, similarities, np.nan)


def assert_ranked(found, scores, k, allowed):
    right = reference.top_k(scores, k, allowed)
    users, places = np.nonzero(right >= 0)
    assert_array_equal(found.user, users)
    assert_array_equal(found.rank, places + 1)
    # Rounding may swap items whose scores all but tie, so the items are checked by their scores.
    assert_allclose(found.score, scores[users, right[users, places]], atol=2e-5)
    assert_allclose(found.score, scores[users, found.item], atol=2e-5)
    assert allowed[users, found.item].all()
    falls = np.diff(found.score) < 0
    tie_broken = (np.diff(found.score) == 0) & (np.diff(found.item) > 0)
    assert (falls | tie_broken | (np.diff(users) > 0)).all()


class ModelSuite:
    model_class = None
    settings = ()
    """Pairs that make the model small."""
    changes = ()
    """Pairs of a mathematical setting and another value."""
    elsewhere = ()
    """Settings that these data or this feedback cannot show, and other tests do."""
    basket_value = None
    """What an item in a basket counts as, if not its number of mentions."""
    limits = (-np.inf, np.inf)
    """Of ``predict``."""
    explains = 2
    """Explanations leave no rest: 2 for all users, 1 for those who are folded in, 0 for none."""
    large = (60_000, 40_000, 200_000)
    """Users, items and events. Users times items is past 2**31."""
    samples = False
    """Whether training draws at random, in a way of each backend's own."""

    def reference_scores(self, model, values):
        """Return float64 scores of the training users, from the model's parameters."""
        raise NotImplementedError

    def reference_fold_in(self, model, values):
        """Return float64 scores of users with these dense histories."""
        raise NotImplementedError

    def reference_similarity(self, model, side):
        """Return float64 similarities, NaN where none is to be listed; or None without any."""
        vectors = getattr(model, f"{side}_factors_", None)
        return None if vectors is None else cosines(vectors[:, : model.factors])

    @pytest.fixture
    def make(self, backend):
        return lambda **more: self.model_class(
            **{**dict(self.settings), "backend": backend, **more}
        )

    @pytest.fixture
    def model(self, make):
        return make().fit(MATRIX)

    @pytest.fixture
    def scores(self, model):
        return self.reference_scores(model, VALUES)

    def test_fitted_attributes(self, model, backend):
        assert model.user_ids_.tolist() == list(range(37))
        assert model.item_ids_.tolist() == list(range(23))
        assert model.backend_ == backend
        assert model.device_ in BACKENDS[backend]

    def test_predict(self, model, scores):
        scores = scores.clip(*self.limits)
        assert_allclose(all_scores(model), scores, atol=1e-5)
        assert_allclose(model.predict(3, [5, 1]), scores[3, [5, 1]], atol=1e-5)
        assert len(model.predict([], [])) == 0
        with pytest.raises(ra.SettingError, match="2 and 3"):
            model.predict([1, 2], [1, 2, 3])

    @pytest.mark.parametrize("k", [1, 5, 10**12])
    def test_recommend(self, model, scores, k):
        assert_ranked(model.recommend(k=k), scores, k, VALUES == 0)
        assert_ranked(model.recommend(k=k, exclude_seen=False), scores, k, VALUES >= 0)

    @on_one_backend
    def test_users_come_back_as_asked(self, model):
        everyone = lists(model.recommend(k=2))
        found = model.recommend([9, 2, 9], k=2)
        assert found.user.tolist() == [9, 9, 2, 2, 9, 9]
        assert found.item.tolist() == everyone[9] + everyone[2] + everyone[9]
        for nine in (9, np.int32(9), [9], np.array([9.0]), pd.Series([9]), {9}):
            assert lists(model.recommend(nine, k=2)) == {9: everyone[9]}
        assert len(model.recommend([])) == 0

    def test_filters_for_everyone(self, model, scores):
        allowed = (VALUES == 0) & np.isin(np.arange(23), [2, 7, 9, 11])
        found = model.recommend(k=3, candidates=[7, 2, 9, 11, 12, 7, 999], exclude=[12, 777])
        assert_ranked(found, scores, 3, allowed)
        assert len(model.recommend(candidates=[])) == 0
        nothing = {"user": [], "item": []}
        assert_repeated_lists(model, model.recommend(exclude=nothing), model.recommend())

    def test_filters_for_each_user(self, model, scores):
        wanted, banned = (reference.random_matrix(30, 25, 0.4, seed) for seed in (1, 2))
        is_wanted, is_banned = (
            np.pad(one.toarray()[:, :23] > 0, [(0, 7), (0, 0)]) for one in (wanted, banned)
        )
        wanted, banned = map(ra.Interactions.from_sparse, (wanted, banned))
        unseen = VALUES == 0
        assert_ranked(model.recommend(k=4, exclude=banned), scores, 4, unseen & ~is_banned)
        found = model.recommend(k=4, candidates=wanted, exclude=banned)
        assert_ranked(found, scores, 4, unseen & is_wanted & ~is_banned)
        found = model.recommend(k=4, exclude_seen=False, candidates=wanted, exclude=[0])
        assert_ranked(found, scores, 4, is_wanted & (np.arange(23) != 0))

    def test_blocks_change_nothing(self, model, monkeypatch):
        whole = model.recommend(), all_scores(model)
        monkeypatch.setattr(model.server_.backend, "block_users", 8)
        assert_repeated_lists(model, model.recommend(), whole[0])
        assert_repeated(model, all_scores(model), whole[1])

    def test_lists_are_never_padded(self, make):
        model = make().fit(log_of(("a", 1, 1), ("a", 2, 2), ("b", 1, 1), ("b", 2, 2), ("b", 3, 1)))
        assert lists(model.recommend(k=3)) == {"a": [3]}

    def test_a_short_list_starts_the_long_one_despite_ties(self, make):
        model = make().fit(sparse.csr_array(np.repeat(VALUES[:, :4], 5, axis=1)))
        short, long = model.recommend(k=2), model.recommend(k=5)
        assert_repeated(model, short.score, long.score[long.rank <= 2])
        assert on_a_card(model) or short.item.tolist() == long.item[long.rank <= 2].tolist()

    @on_one_backend
    def test_unknown_ids_name_themselves(self, make):
        model = make().fit(log_of(("1", 10, 1), ("2", 20, 2)))
        with pytest.raises(ra.UnknownIdError, match="user 'nobody'"):
            model.recommend(["1", "nobody"])
        with pytest.raises(ra.UnknownIdError, match="item 30"):
            model.predict(["1"], [30])
        with pytest.raises(ra.UnknownIdError, match=r"type int.*Ask for '1'"):
            model.recommend(1, unknown="fallback")
        with pytest.raises(ra.UnknownIdError, match=r"type str.*Ask for 20"):
            model.recommend("1", exclude=["20"])
        with pytest.raises(ra.UnknownIdError, match="Recommendations is no item id"):
            model.recommend(exclude=model.recommend())

    @on_one_backend
    def test_held_out_rows_do_not_reach_the_model(self, make):
        events = [
            (*pair, 1 + day % 3, day) for day, pair in enumerate(np.argwhere(VALUES).tolist())
        ]
        other = [(user + 50, item + 50, 9, day) for user, item, _, day in events[-50:]]
        fraction = 50 / len(events)
        first, second = (
            make().fit(ra.split.by_time(log_of(*events[:-50], *tail), fraction)[0])
            for tail in (events[-50:], other)
        )
        assert_repeated(first, all_scores(first), all_scores(second))

    def test_fold_in(self, model):
        histories = reference.random_matrix(6, 23, 0.4, seed=5)
        scores = self.reference_fold_in(model, histories.toarray())
        with_unknown_items = sparse.hstack([histories, np.ones((6, 2))])
        assert_ranked(
            model.recommend_for(with_unknown_items, k=5), scores, 5, histories.toarray() == 0
        )

        basket = np.bincount([4, 9, 4], minlength=23)[None]
        basket = basket if self.basket_value is None else self.basket_value * (basket > 0)
        found = model.recommend_for([4, 9, 4, 999], k=3)
        assert found.user.tolist() == [None] * 3
        assert_ranked(
            replace(found, user=np.zeros(3)), self.reference_fold_in(model, basket), 3, basket == 0
        )

    @pytest.mark.parametrize("side", ["item", "user"])
    def test_similar(self, model, side):
        right, ask = self.reference_similarity(model, side), getattr(model, f"similar_{side}s")
        if right is None:
            with pytest.raises(ra.SettingError, match=f"how similar two {side}s"):
                ask(1)
            return

        def check(found, allowed):
            found = ra.Recommendations(found.query, getattr(found, side), found.score, found.rank)
            assert_ranked(
                found, right, 4, allowed & ~np.isnan(right) & ~np.eye(len(right), dtype=bool)
            )

        check(ask(k=4), True)
        check(
            ask(k=4, candidates=[*range(12), 999], exclude=[2]),
            np.isin(range(len(right)), [0, 1, *range(3, 12)]),
        )
        wanted, banned = (reference.random_matrix(*right.shape, 0.4, seed) for seed in (1, 2))
        check(
            ask(k=4, candidates=wanted, exclude=banned),
            (wanted.toarray() > 0) & (banned.toarray() == 0),
        )
        assert ask([5, 3], k=1).query.tolist() == [5, 3]
        with pytest.raises(ra.UnknownIdError, match=f"{side} 999"):
            ask(999)

    def test_an_explanation_adds_up(self, model, scores):
        history = reference.random_matrix(6, 23, 0.4, seed=5)
        folded = self.reference_fold_in(model, history.toarray())
        for user, item in [(0, 1), (3, 20), (5, 7)]:
            own, new = model.explain(user, item), model.explain(user, item, history=history)
            for found, right, row in (
                (own, scores, VALUES[user]),
                (new, folded, history.toarray()[user]),
            ):
                assert found.score == pytest.approx(right[user, item], abs=2e-5)
                assert found.contribution.sum() + sum(found.terms.values()) == pytest.approx(
                    found.score, abs=2e-5
                )
                assert (np.diff(found.contribution) <= 0).all()
                assert found.item is None or row[found.item].all()
            for found in (own, new)[2 - self.explains :]:
                assert abs(found.terms.get("rest", 0)) < 2e-5

    def test_vectors_give_the_scores(self, model, scores):
        if not hasattr(model, "item_factors_"):
            return
        items, history = model.item_vectors().vectors, reference.random_matrix(6, 23, 0.4, seed=5)
        assert_allclose(model.user_vectors().vectors @ items.T, scores, atol=2e-5)
        folded = self.reference_fold_in(model, history.toarray())
        assert_allclose(
            model.user_vectors([4, 1], history=history).vectors @ items.T, folded[[4, 1]], atol=2e-5
        )

    def test_update(self, make, tmp_path):
        events = [
            (*pair, VALUES[tuple(pair)], 1000 + day)
            for day, pair in enumerate(np.argwhere(VALUES).tolist())
        ]
        early = [event for event in events if event[0] % 9 and event[1] != 4 and event[3] % 7]
        make().fit(log_of(*early)).save(tmp_path / "model")
        old = ra.load(tmp_path / "model", make().backend)
        before = all_scores(old)
        new, refit = old.update(log_of(*events)), make().fit(log_of(*events))
        assert_repeated(old, all_scores(old), before)
        assert new.get_params() == old.get_params()
        assert sorted(events_of(new.server_.data)) == events_of(refit.server_.data)
        assert len(new.recommend(k=23)) == (VALUES == 0).sum()
        if hasattr(new, "best_epoch_") and hasattr(new, "factors"):
            assert (
                np.corrcoef(
                    all_scores(new)[np.ix_(old.user_ids_, old.item_ids_)].ravel(), before.ravel()
                )[0, 1]
                > 0.4
            )
            assert new.user_factors_[0].any()
            assert new.item_factors_[4].any()
        else:
            assert_allclose(all_scores(new), all_scores(refit), atol=1e-5)
        assert_repeated(new, all_scores(new.update(log_of(*early))), all_scores(new))

    def test_backends_agree_from_one_seed(self, make, model):
        if not self.samples:
            assert_allclose(
                all_scores(model), all_scores(make(backend="numpy").fit(MATRIX)), atol=1e-4
            )
        assert_repeated(model, all_scores(model), all_scores(make().fit(MATRIX)), atol=1e-6)

    def test_every_setting_matters(self, make, model):
        mathematical = set(model.get_params()) - {
            "backend",
            "device",
            "threads",
            "progress",
            "devices",
            "seed",
        }
        assert mathematical - {"epochs", *self.elsewhere} <= set(dict(self.changes))
        for name, value in self.changes:
            changed = make(**{name: value}).fit(MATRIX)
            assert np.abs(all_scores(changed) - all_scores(model)).max() > 1e-3, name

    def test_opens_on_every_backend_and_folds_in(self, model, tmp_path):
        model.save(tmp_path / "model")
        for name in BACKENDS:
            opened = ra.load(tmp_path / "model", backend=name)
            assert (type(opened), opened.backend_, opened.history_) == (
                type(model),
                name,
                model.history_,
            )
            assert opened.get_params() == {**model.get_params(), "backend": name}
            rougher = opened if on_a_card(opened) else model
            assert_repeated(rougher, all_scores(opened), all_scores(model), rtol=1e-6)
            assert_repeated_lists(rougher, opened.recommend(), model.recommend())
            assert_allclose(
                opened.recommend_for([1, 2]).score, model.recommend_for([1, 2]).score, atol=1e-5
            )

    @on_one_backend
    def test_settings_changed_after_a_fit_wait_for_the_next(self, model, tmp_path):
        right = pickle.loads(pickle.dumps(model)).recommend_for([1, 2]).score
        model.set_params(**dict(self.changes)).save(tmp_path / "model")
        for one in (model, ra.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
            assert_allclose(one.recommend_for([1, 2]).score, right, atol=1e-5)

    def test_narrow_integers_as_settings(self, make, model):
        narrow = {
            name: np.uint8(one) for name, one in model.get_params().items() if type(one) is int
        }
        assert_repeated(model, all_scores(make(**narrow).fit(MATRIX)), all_scores(model), atol=1e-6)

    def test_identity(self, make):
        assert np.isfinite(all_scores(make().fit(sparse.eye_array(4)))).all()

    def test_one_user_and_one_item(self, make):
        model = make().fit(log_of(("a", "x", 3)))
        assert (len(model.recommend()), len(model.recommend(exclude_seen=False))) == (0, 1)

    @on_one_backend
    def test_a_clone_is_unfitted(self, model):
        assert clone(model).get_params() == model.get_params()
        with pytest.raises(ra.NotFittedError, match="fit"):
            clone(model).recommend()

    @on_one_backend
    def test_a_failed_fit_leaves_the_model_as_it_was(self, model):
        before = model.recommend()
        weightless = log_of((1, 1, -2, 0), columns=("user", "item", "value", "w"), weight="w")
        for nothing in (weightless, sparse.csr_array((3, 4))):
            with pytest.raises(ra.DataError, match="nothing to learn"):
                model.fit(nothing)
        assert_repeated_lists(model, model.recommend(), before)

    def test_threads_share_a_model(self, model):
        def ask(model, user):
            found = [
                model.recommend(user),
                model.recommend_for([user % 23, 3]),
                model.explain(user, 2),
            ]
            found += [model.similar_items(user % 23)] if model.server_.compares else []
            return found

        with ThreadPoolExecutor(8) as pool:  # The first requests build what later ones share.
            found = list(pool.map(partial(ask, model), range(16)))
        for user, answers in enumerate(found):
            for one, again in zip(answers, ask(model, user), strict=True):
                assert_repeated(model, one.score, again.score)
                assert on_a_card(model) or one.to_records() == again.to_records()

    @on_one_backend
    def test_results_are_plain_values(self, model):
        found = model.recommend([1], k=2)
        assert list(found.to_pandas()) == ["user", "item", "score", "rank"]
        assert json.loads(json.dumps(found.to_records())) == found.to_pandas().to_dict("records")

    @pytest.mark.parametrize(
        "options", [{"k": 0}, {"k": 2.5}, {"unknown": "skip"}, {"exclude_seen": "no"}]
    )
    @on_one_backend
    def test_impossible_requests(self, model, options):
        with pytest.raises(ra.SettingError, match=next(iter(options))):
            model.recommend(**options)

    def test_all_users_never_hold_all_scores(self, monkeypatch):
        model = self.model_class(**dict(self.settings)).fit(ra.datasets.generate(*self.large))
        last = model.recommend(59_999)
        tracemalloc.start()
        found = model.recommend()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 100e6
        assert_array_equal(found.item[-10:], last.item)
        monkeypatch.setattr("recsys_accel.serving.server.MOST_RESULTS", 10**7)
        with pytest.raises(ra.SettingError, match="Lower k"):
            model.recommend(k=40_000)


class RankingModelSuite(ModelSuite):
    @on_one_backend
    def test_a_return_is_seen_but_no_preference(self, make):
        events = [("a", 1, 1), ("b", 1, 1), ("b", 2, 3), ("b", 3, 1)]
        model = make().fit(log_of(*events, ("a", 2, 4), ("a", 2, -4)))
        assert lists(model.recommend("a")) == {"a": [3]}
        twin = events + [("a", 2, -9)] * self.samples
        assert_repeated(model, all_scores(model), all_scores(make().fit(log_of(*twin))))

    @on_one_backend
    def test_a_low_rating_stays_seen_after_a_filter(self, make, tmp_path):
        data = log_of(("a", 1, 5), ("a", 2, 1), ("b", 1, 4), ("b", 2, 5), ("b", 3, 5))
        make().fit(data.filter(min_value=4)).save(tmp_path / "model")
        assert ra.load(tmp_path / "model").recommend("a").item.tolist() == [3]
        history = log_of(("new", 1, 5), ("new", 2, 1)).filter(min_value=4)
        assert make().fit(data).recommend_for(history).item.tolist() == [3]
        assert len(make().fit(data.filter(min_value=4, keep_seen=False)).recommend("a")) == 2

    def test_users_without_preferences_get_popular_items(self, make):
        model = make().fit(log_of((1, "x", 1), (1, "y", 1), (2, "y", 1), (2, "z", 1), (3, "x", 0)))
        assert lists(model.recommend(3)) == {3: ["y", "z"]}
        found = model.recommend([99, 1], unknown="fallback")
        assert lists(found) == {99: ["y", "x", "z"], 1: ["z"]}
        assert model.predict([99, 1], ["y", "new"], unknown="fallback").tolist() == [2, 0]
        assert model.recommend_for(["new"]).item.tolist() == ["y", "x", "z"]

    @on_one_backend
    def test_every_form_of_one_history_gives_the_same_model(self, make):
        binary = sparse.csr_array(VALUES > 0)
        wide, unsorted = binary.astype(float), binary.astype(np.int8)
        wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
        for row in range(37):
            unsorted.indices[slice(*unsorted.indptr[row : row + 2])] = binary[[row]].indices[::-1]
        unsorted.has_sorted_indices = False
        before = unsorted.indices.copy()
        frame = pd.DataFrame(np.argwhere(VALUES), columns=["user", "item"]).sample(
            frac=1, random_state=0
        )
        right = all_scores(make().fit(binary))
        for form in (
            binary.tocsc(),
            binary.tocoo(),
            sparse.csr_matrix(binary),
            wide,
            unsorted,
            frame,
        ):
            assert_allclose(all_scores(make().fit(form)), right, atol=1e-5)
        assert_array_equal(unsorted.indices, before)
        assert unsorted.data.flags.writeable
