import json
import os
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import recsys_accel as ra
from recsys_accel.models import storage
from tests.conftest import events_of, log_of

SAVED = Path(__file__).with_name("saved")
LISTS = json.loads(Path(__file__).with_name("saved_lists.json").read_text("utf-8"))
"""Each saved file's lists, by user, as they were before the format next changed."""


@pytest.fixture
def path(tmp_path):
    ra.Popular().fit(log_of((1, "a"), (2, "b"))).save(tmp_path / "shop.model")
    return tmp_path / "shop.model"


def test_the_whole_log_survives(tmp_path):
    data = log_of(
        (2**53 + 1, "007", 1.1, "2020-01-02 03:04:05.678", 'Ünï\0\n"code'),
        (2**53, "7", 2.0, None, None),
        columns=("user", "item", "value", "time", "title"),
    )
    ra.ImplicitALS(np.int64(2), alpha=np.float32(2)).fit(data).save(tmp_path / "model")
    opened = ra.load(tmp_path / "model")
    assert opened.server_.data.to_pandas().equals(data.to_pandas())
    assert (opened.factors, opened.alpha) == (2, 2.0)
    assert opened.recommend(2**53).item.tolist() == ["007"]


def lists_of(model):
    found = {}
    for row in model.recommend().to_records():
        found.setdefault(str(row["user"]), []).append(row["item"])
    return found


@pytest.mark.parametrize("name", sorted(file.stem for file in SAVED.iterdir()))
def test_every_saved_file_serves_its_lists_and_takes_an_update(name, tmp_path):
    model = ra.load(SAVED / f"{name}.model")
    assert lists_of(model) == LISTS[name]
    model.save(tmp_path / "model")
    assert lists_of(ra.load(tmp_path / "model")) == LISTS[name]

    if name == "own-loss-v2":  # A file holds only the name of a function.
        model.set_params(loss=ra.BPR().loss)
    items = model.item_ids_[[0, -1]].tolist()
    new = {"user": [99, 99], "item": items, "rating": [5, 4], "time": ["2024-05-01"] * 2}
    updated = model.update(new)
    events = len(model.server_.log.events)
    assert len(updated.server_.log.events) == len(updated.update(new).server_.log.events)
    assert len(updated.server_.log.events) == events + 2
    offered = updated.recommend(updated.user_ids_[updated.user_ids_.astype(str) == "99"]).item
    assert set(offered) == set(updated.item_ids_) - set(items)


def test_version_3_files_keep_their_meaning():
    def stars(user, item, rating, day):
        return {"user": [user], "item": [item], "stars": [rating], "date": [f"2024-01-{day:02}"]}

    usual = ra.load(SAVED / "usual-threshold-v3.model")
    assert usual.server_.histories.matrix.nnz == 6
    assert usual.update(stars("ann", 20, 5, 6)).server_.histories.matrix.nnz == 6  # Too early.
    assert usual.update(stars("ann", 20, 5, 9)).server_.histories.matrix.nnz == 7

    filtered = ra.load(SAVED / "filtered-v3.model")
    assert filtered.user_ids_.tolist() == ["bo", "cy"]
    assert filtered.update(stars("di", 10, 3, 9)).user_ids_.tolist() == ["bo", "cy"]
    assert filtered.update(stars("di", 10, 4, 9)).user_ids_.tolist() == ["bo", "cy", "di"]

    orders = ra.load(SAVED / "orders-v3.model")
    assert orders.notes_ == {"shop": "north"}
    assert_allclose(orders.predict(1, "tea"), 1 + np.log(3) + 0.001 / 3, rtol=1e-6)  # Two orders.
    viewed = orders.update({"who": [2], "item": ["tea"], "event": ["view"]})
    assert viewed.recommend(2).title.tolist() == ["Tea"]


def test_version_1_files_open(backend):
    """These files are never written again: they stand for what users have saved."""
    als, popular = (ra.load(SAVED / f"{name}-v1.model", backend) for name in ("als", "popular"))
    assert (als.factors, als.confidence, len(als.history_["loss"])) == (2, "linear", 5)
    assert events_of(als.server_.data)[0] == ("ann", 10, 2.0, np.datetime64("2024-01-05"), "Tea")
    found = als.recommend("cy", k=2)
    assert found.title.tolist() == ["Jam", "Oats"]
    assert_allclose(found.score, [0.546, 0.3648], atol=1e-4)
    assert_allclose(als.recommend_for([10], k=2).score, [0.546, 0.3648], atol=1e-4)
    assert popular.predict("ann", [10, 20, 30]).tolist() == [3, 2, 1]


@pytest.mark.parametrize(
    ("name", "predicted", "folded_in"),
    [
        ("bpr", [-0.0754, -0.4339], [-0.0864, -0.4613]),
        ("ease", [0.4286, 0.125], [0.6, 0.25]),
        ("pruned-ease", [0.4286, 0.0], [0.6, 0.0]),
        ("item-knn", [0.8526, 0.1474], [0.8077, 0.1923]),
        ("user-knn", [1.0, 0.4286], [1.0, 0.4286]),
        ("svd", [0.2417, -0.1938], [0.4356, 0.2417]),
    ],
)
def test_version_1_files_of_the_other_models_open(backend, name, predicted, folded_in):
    model = ra.load(SAVED / f"{name}-v1.model", backend)
    assert_allclose(model.predict("cy", [20, 30]), predicted, atol=1e-4)
    assert_allclose(model.recommend_for([20]).score, folded_in, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "predicted", "folded_in"),
    [
        ("baseline", [3.4421, 3.096], [3.4598, 3.1136]),
        ("random", [0.3327, 5.0], [5.0938, 4.9309]),
        ("funk-svd", [3.5209, 2.3395], [3.8065, 2.613]),
        ("explicit-als", [3.8181, 2.133], [3.6081, 2.364]),
        ("rating-item-knn", [4.0761, 2.9823], [4.0862, 3.1631]),
        ("rating-user-knn", [4.5251, 2.7131], [5.7949, 3.2131]),
        ("rating-svd", [3.7347, 2.4606], [3.6844, 2.6256]),
    ],
)
def test_version_2_files_of_rating_models_open(backend, name, predicted, folded_in):
    model = ra.load(SAVED / f"{name}-v2.model", backend)
    assert_allclose(model.predict("di", [20, 40], "2024-04-22"), predicted, atol=1e-4)
    found = model.recommend_for(log_of((1, 10, 5), (1, 30, 2)))
    assert_allclose(found.score, folded_in, atol=1e-4)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: content[:-3], "truncated"),
        (lambda content: b"", "truncated"),
        (lambda content: pickle.dumps({"a": 1}), "not a model file"),
        (lambda content: content[:-1] + bytes([content[-1] ^ 1]), "checksum"),
        (lambda content: content.replace(b'seed\\": 0', b'seed\\": 1'), "checksum"),
    ],
)
def test_damaged_files_are_refused_by_name(path, damage, cause):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ra.ModelFileError, match=rf"shop\.model.*{cause}"):
        ra.load(path)


@pytest.mark.parametrize(
    ("change", "cause"), [({"version": "4"}, "newer"), ({"format": "pt"}, "not a recsys")]
)
def test_newer_and_foreign_files(path, change, cause):
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
    save_file(load_file(path), path.with_name("other"), metadata | change)
    with pytest.raises(ra.ModelFileError, match=cause):
        ra.load(path.with_name("other"))


def test_a_class_is_never_imported_from_its_name(path):
    storage.write(replace(storage.read(path), model="antigravity.Fly"), path)
    with pytest.raises(ra.ModelFileError, match=r"'antigravity\.Fly', which is not known"):
        ra.load(path)


def test_codes_out_of_range_never_reach_a_kernel(path):
    fitted = storage.read(path)
    events = replace(fitted.log.events, item_codes=np.array([0, 2], "i4"))
    storage.write(replace(fitted, log=replace(fitted.log, events=events)), path)
    with pytest.raises(ra.ModelFileError, match="items that it does not hold"):
        ra.load(path)


def test_missing_places(path):
    with pytest.raises(FileNotFoundError, match="nothing"):
        ra.load(path.with_name("nothing"))
    with pytest.raises(FileNotFoundError, match="folder"):
        ra.load(path).save(path.parent / "no" / "model")
    with pytest.raises(ra.SettingError, match="folder"):
        ra.load(path).save(path.parent)


def test_an_interrupted_save_leaves_the_old_file(path, monkeypatch):
    def half_write(tensors, draft, metadata):
        draft.write_bytes(b"half")
        raise KeyboardInterrupt

    before = path.read_bytes()
    monkeypatch.setattr("safetensors.numpy.save_file", half_write)
    with pytest.raises(KeyboardInterrupt):
        ra.load(path).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_permissions_are_the_usual_ones_or_the_old_file_s(path, write):
    assert path.stat().st_mode == write("").stat().st_mode
    path.chmod(0o640)
    ra.load(path).save(path)
    assert path.stat().st_mode & 0o777 == 0o640


def test_version_2_files_with_event_types_notes_and_a_loss_open(backend):
    again, own = (
        ra.load(SAVED / f"{name}-v2.model", backend) for name in ("buy-again", "own-loss")
    )
    assert again.notes_ == {"shop": "north"}
    assert again.recommend(1).item.tolist() == ["jam", "oat"]  # A view does not make it seen.
    assert_allclose(again.predict(1, "tea"), 1 + np.log(7) + 0.001 * 2 / 3, rtol=1e-6)
    assert own.loss == "function: hinge"
    assert_allclose(own.predict(1, ["jam", "oat"]), [-0.2048, -0.4137], atol=1e-4)


def test_notes_last_through_an_update_and_must_be_json(path):
    ra.load(path).save(path, {"owner": "shop"})
    ra.load(path).update(log_of((3, "a"))).save(path)
    assert ra.load(path).notes_ == {"owner": "shop"}
    with pytest.raises(ra.SettingError, match="settings or notes: a set"):
        ra.load(path).save(path, {"owners": {1}})


def test_a_version_2_file_keeps_its_threshold_and_what_was_filtered_out():
    model = ra.load(SAVED / "likes-v2.model").update(log_of((3, "jam", 5), (3, "oat", 3)))
    assert model.predict(1, ["jam", "oat", "tea"]).tolist() == [1, 0, 1]
    assert model.recommend(1).item.tolist() == ["oat"]
