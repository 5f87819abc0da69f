"""A model reads every later log as it read the first."""

import os
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import recsys_accel as ra
from tests.conftest import log_of

RATED = ("user", "item", "rating", "time")
JANUARY, FEBRUARY = "2024-01-10", "2024-02-10"


def ratings_of(*events):
    return log_of(*events, columns=RATED)


def preferences(model):
    found = model.server_.histories.matrix.tocoo()
    pairs = zip(model.user_ids_[found.row], model.item_ids_[found.col], strict=True)
    return dict(zip(pairs, found.data.tolist(), strict=True))


@pytest.fixture(scope="module")
def stars():
    return ra.datasets.generate(120, 60, 2000)


def test_one_star_is_no_like(stars):
    model = ra.Popular().fit(stars)
    assert preferences(model) == preferences(ra.Popular().fit(stars.binarize(4)))
    assert len(preferences(model)) == (stars.values >= 4).sum() < len(stars)
    assert len(preferences(ra.Popular().fit(stars.binarize()))) == len(stars)
    with_stars = ra.Popular().fit(stars.filter(min_value=0))
    assert sum(preferences(with_stars).values()) == stars.values.sum()


def test_ratings_and_likes_stay_what_they_are_through_a_frame(stars):
    for log in (stars, stars.binarize(3), stars.filter(min_value=2)):
        assert preferences(ra.Popular().fit(log.to_pandas())) == preferences(ra.Popular().fit(log))


def test_a_matrix_holds_amounts_and_is_not_reduced():
    data = ra.Interactions.from_sparse(sparse.csr_array([[5.0, 1, 0], [4, 0, 5]]))
    model = ra.Popular().fit(data)
    assert preferences(model) == {(0, 0): 5, (0, 1): 1, (1, 0): 4, (1, 2): 5}
    assert np.shares_memory(model.server_.histories.matrix.data, data.values)


@pytest.mark.parametrize("least", [3, 4])
def test_the_model_s_threshold_applies_to_histories_and_test_parts(stars, least):
    train, test = ra.split.by_user(stars)
    model = ra.EASE().fit(train.binarize(least))
    hated = model.item_ids_[:3]
    found = model.recommend_for({"user": [0] * 3, "item": hated, "rating": [1, 1, least - 1]})
    assert_array_equal(found.item, model.recommend_for([], exclude=hated).item)
    right = ra.evaluate(model, test.binarize(least), "ndcg@10")
    assert ra.evaluate(model, test, "ndcg@10") == right
    assert ra.evaluate(model, test.to_pandas(), "ndcg@10") == right
    assert ra.evaluate(model, test.binarize(), "ndcg@10") != right


def test_compare_and_tune_use_the_threshold_too(stars):
    parts = ra.split.by_user(stars)
    usual, given = (ra.compare([ra.EASE(), ra.Baseline()], *parts, likes=one) for one in (None, 4))
    assert usual.evaluations == given.evaluations
    assert (
        ra.tune(ra.EASE(), {"regularization": ["auto"]}, stars, split=parts).best_score
        == (given.evaluations["EASE"]["ndcg@10"])
    )


def test_a_slip_is_named_and_moves_no_threshold():
    data = ratings_of(*((at, at % 7, 55 if at == 9 else 1 + at % 5) for at in range(40)))
    with pytest.warns(ra.DataWarning, match=r"from 1 to 5\..*\(1, such as 55\)"):
        assert ra.liking_threshold(data) == 4
    with pytest.warns(ra.DataWarning, match="such as 55"):
        assert len(preferences(ra.Popular().fit(data))) == 16


def test_half_a_star_is_no_like_in_a_file_without_a_header(write):
    stars = [3.5, 2, 3.5, 4, 3, 0.5, 4, 2.5, 3]
    data = ra.read(write("".join(f"1 {item} {one}\n" for item, one in enumerate(stars))))
    assert set(preferences(ra.Popular().fit(data))) == {(1, 3), (1, 6)}


def test_an_old_export_does_not_undo_a_newer_rating():
    january = ratings_of((1, "a", 5, JANUARY), (2, "b", 5, JANUARY), (2, "a", 2, JANUARY))
    model = ra.Popular().fit(january).update(ratings_of((1, "a", 1, FEBRUARY)))
    assert preferences(model) == preferences(model.update(january)) == {(2, "b"): 1}


def test_a_small_file_without_a_header_withdraws_a_like(write):
    model = ra.Popular().fit(ratings_of((1, 10, 5), (2, 20, 5), (2, 10, 2)))
    assert preferences(model.update(ra.read(write("1,10,1\n")))) == {(2, 20): 1}


def test_a_return_and_a_lower_rating_count_after_a_reduction():
    bought = log_of((1, "a", 2), (2, "b", 1), columns=("user", "item", "quantity"))
    returned = {"user": [1], "item": ["a"], "quantity": [-2]}
    assert preferences(ra.Popular().fit(bought.binarize()).update(returned)) == {(2, "b"): 1}
    model = ra.Popular().fit(ratings_of((1, "a", 5), (2, "b", 4)).filter(min_value=4))
    assert preferences(model.update(ratings_of((1, "a", 2)))) == {(2, "b"): 4}


@pytest.mark.parametrize("form", [dict, pd.DataFrame, ra.Interactions.from_frame])
def test_a_column_that_the_fit_left_out_stays_out(form):
    first = ra.Interactions.from_frame({"user": [1], "item": ["a"], "quantity": [3]}, value=False)
    model = ra.Popular().fit(first).update(form({"user": [1], "item": ["b"], "quantity": [9000]}))
    assert preferences(model) == {(1, "a"): 1, (1, "b"): 1}


def test_later_frames_are_read_by_the_first_one_s_columns():
    first = ra.Interactions.from_frame({"p": [1, 2], "q": ["a", "b"]}, user="p", item="q")
    model = ra.Popular().fit(first).update({"q": ["b"], "p": [3]})
    assert set(preferences(model)) == {(1, "a"), (2, "b"), (3, "b")}
    board = ra.compare([ra.Popular()], first, {"q": ["b"], "p": [1]}, "hit_rate@1")
    assert board.evaluations["Popular"] == {"hit_rate@1": 1}


def test_an_order_id_tells_a_day_s_orders_apart():
    def orders(*ids):
        columns = ("user", "item", "date", "order_id")
        return log_of(*((1, "a", JANUARY, one) for one in ids), columns=columns)

    model = ra.Popular().fit(orders("A1")).update(orders("A2"))
    assert preferences(model) == {(1, "a"): 2}
    assert preferences(model.update(orders("A1", "A2", "A3"))) == {(1, "a"): 3}


def test_a_guest_among_integer_ids_breaks_no_request(tmp_path):
    model = ra.Popular().fit(log_of((1, 10), (2, 20), (2, 10)))
    model.update(log_of(("guest", "gift"))).save(tmp_path / "model")
    model = ra.load(tmp_path / "model").update(log_of((3, 10)))
    assert model.recommend(1).item.tolist() == model.recommend("1").item.tolist() == ["20", "gift"]
    assert model.recommend(np.array([1]), exclude=[20]).item.tolist() == ["gift"]
    assert model.predict(2, 10).tolist() == [3]


def test_ids_past_63_bits_and_decimals_are_found():
    items = np.array([2**53 + 1, 2**53 + 2, 2**63 + 5], np.uint64)
    model = ra.Popular().fit({"user": [1, 2, 3], "item": items})
    assert model.recommend_for(items[:2].astype(np.int64)).item.tolist() == [2**63 + 5]
    seen = {"user": [9], "item": items[1:2].astype(np.int64)}
    assert model.recommend_for(seen).item.tolist() == [2**53 + 1, 2**63 + 5]
    for ids in ([Decimal(7), Decimal(8)], [Decimal("7.5"), Decimal(10**25)]):
        model = ra.Popular().fit({"user": ids, "item": ["a", "b"]})
        assert [model.recommend(one).item.tolist() for one in ids] == [["b"], ["a"]]


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_what_is_saved_is_no_more_readable_than_the_log(write, tmp_path):
    def mode(save, name):
        save(tmp_path / name)
        return (tmp_path / name).stat().st_mode & 0o777

    public, private = (write("user,item\n1,a\n2,b\n", name) for name in ("1.csv", "2.csv"))
    public.chmod(0o644)
    private.chmod(0o600)
    model = ra.ImplicitALS(2, 1).fit(ra.read(public))
    assert mode(model.save, "public") == write("", "usual").stat().st_mode & 0o777
    assert mode(model.update(ra.read(private)).save, "updated") == 0o600
    assert mode(ra.load(tmp_path / "updated").save, "copy") == 0o600
    assert (
        mode(lambda path: model.fit(ra.read(private).binarize(), checkpoint=path), "half") == 0o600
    )
    assert mode(model.save, "private") == mode(model.user_vectors().save, "users") == 0o600


@pytest.mark.parametrize("code", [-1, -99, 99, 999])
def test_a_frequent_code_for_no_rating_moves_no_threshold(code):
    data = ratings_of(*((at, at % 7, 1 + at % 5 if at % 6 else code) for at in range(60)))
    with pytest.warns(ra.DataWarning, match=f"10, such as {code}"):
        assert ra.liking_threshold(data) == 4


def test_counts_without_a_header_stay_counts_where_a_few_look_like_stars(write):
    model = ra.Popular().fit(ra.read(write("1,7,1\n2,8,1\n")))
    model = model.update(ra.read(write("1,9,4\n2,9,3\n")))
    assert preferences(model) == {(1, 7): 1, (2, 8): 1, (1, 9): 4, (2, 9): 3}
