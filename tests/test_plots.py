from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import recsys_accel as ra

AWKWARD = r"_$\frac$ <b>"


@pytest.fixture(scope="module")
def board():
    data = ra.datasets.generate(300, 200, 9000)
    data = replace(data, titles=np.full(200, AWKWARD, dtype=object))
    return ra.compare(
        {AWKWARD: ra.ImplicitALS(8, 4), "popular": ra.Popular()}, *ra.split.by_user(data)
    )


@pytest.fixture(autouse=True)
def drawn():
    """A formula that does not parse would raise here."""
    plt.switch_backend("agg")
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


def test_learning_curves(board):
    model = board.models[AWKWARD]
    axes = ra.plots.learning_curves({AWKWARD: model})
    assert axes.lines[0].get_xydata().T.tolist() == [[1, 2, 3, 4], model.history_["loss"]]
    assert axes.get_legend().get_texts()[0].get_text() == AWKWARD
    with pytest.raises(ra.SettingError, match="popular has no 'loss'"):
        ra.plots.learning_curves(board.models)


def test_leaderboard_and_speed(board):
    axes = ra.plots.leaderboard(board, "recall@10")
    assert [label.get_text() for label in axes.get_yticklabels()] == list(board.models)
    assert_allclose(
        axes.collections[0].get_segments()[0][:, 0],
        board.evaluations[board.best].interval("recall@10"),
    )
    assert [bar.get_width() for bar in ra.plots.speed(board).patches] == list(
        board.fit_seconds.values()
    )


def test_an_item_map_puts_a_genre_together(board):
    assert {text.get_text() for text in ra.plots.item_map(board.models[AWKWARD]).texts} == {AWKWARD}
    data = ra.datasets.load("cinema").filter(min_value=4)
    points = ra.plots.item_map(ra.ImplicitALS(16).fit(data), 200).collections[0].get_offsets().data
    titles = data.titles[np.argsort(-np.bincount(data.item_codes), kind="stable")[:200]]
    genres = np.array([title.split()[-1] for title in titles])
    distances, same = np.linalg.norm(points[:, None] - points, axis=2), genres[:, None] == genres
    assert distances[same].mean() < 0.8 * distances[~same].mean()
    with pytest.raises(ra.SettingError, match="factors"):
        ra.plots.item_map(board.models["popular"])
