import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import recsys_accel as ra
from recsys_accel.models.core.checkpoints import Checkpoint

DATA = ra.datasets.generate(120, 90, 3000)
MODELS = [
    ra.ImplicitALS(5, 6, frequency_scaling=0.5),
    ra.ExplicitALS(5, 6),
    ra.ExplicitALS(5, 6, biases=False),
    ra.BPR(5, 6, item_bias=True),
    ra.FunkSVD(5, 6, schedule="linear"),
    ra.FunkSVD(5, 6, penalty="l1", implicit=True, temporal=True),
    ra.Baseline(epochs=6),
]


@pytest.fixture
def interrupt(monkeypatch):
    """Run a fit until it has written the checkpoint of an epoch."""
    write = Checkpoint.write

    def fit_until(epoch, model, *data, **options):
        def write_and_stop(self, stage):
            write(self, stage)
            if len(stage.history["epoch"]) == epoch:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(Checkpoint, "write", write_and_stop)
            with pytest.raises(KeyboardInterrupt):
                replace(model).fit(*data, checkpoint_seconds=0, **options)

    return fit_until


def assert_same(found, expected):
    assert found.parameters_.keys() == expected.parameters_.keys()
    for name, array in expected.parameters_.items():
        assert_array_equal(found.parameters_[name], array, name)
    assert found.history_ | {"seconds": 0} == expected.history_ | {"seconds": 0}


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_resumed_fit_ends_with_the_same_model(model, backend, interrupt, tmp_path):
    model, path = replace(model, backend=backend), tmp_path / "state"
    interrupt(2, model, DATA, checkpoint=path)
    interrupt(5, model, DATA, checkpoint=path)
    before = Checkpoint(path, 0, {"functions": ""}).read().history["seconds"]
    resumed = replace(model).fit(DATA.take(np.arange(len(DATA))[::-1]), checkpoint=path)
    assert resumed.history_["seconds"][:5] == before
    if resumed.device_ == "cpu" or backend == "numpy":  # A GPU adds in no fixed order.
        assert_same(resumed, model.fit(DATA))
    assert replace(model).fit(DATA, checkpoint=path).history_ == resumed.history_


def test_early_stopping_remembers_its_best_epoch(interrupt, tmp_path):
    model, parts = ra.FunkSVD(20, 200, 0.03, 0.0), ra.split.random(DATA)
    expected = replace(model).fit(*parts)
    interrupt(expected.best_epoch_ + 2, model, *parts, checkpoint=tmp_path / "state")
    assert_same(model.fit(*parts, checkpoint=tmp_path / "state"), expected)


def test_only_a_finished_checkpoint_gives_way_to_another_fit(interrupt, tmp_path):
    model, path = ra.ImplicitALS(4, 3), tmp_path / "state"
    interrupt(1, model, DATA, checkpoint=path)
    changed = replace(DATA, values=np.r_[DATA.values[:-1], DATA.values[-1] + 1])
    for other, data, cause in [
        (replace(model, seed=1), [DATA], "settings"),
        (model, [changed], "data"),
        (model, [DATA, DATA], "validation"),
    ]:
        with pytest.raises(ra.SettingError, match=f"unfinished fit with other {cause}"):
            other.fit(*data, checkpoint=path)
    model.fit(DATA, checkpoint=path)
    assert_same(replace(model).fit(changed, checkpoint=path), model.fit(changed))


def test_another_file_is_never_taken_for_a_checkpoint(tmp_path):
    ra.Popular().fit(DATA).save(saved := tmp_path / "a.model")
    (log := tmp_path / "log.csv").write_text("user,item\n1,2\n")
    for path in (saved, log):
        before = path.read_bytes()
        with pytest.raises(ra.ModelFileError, match=r"not a .*checkpoint"):
            ra.ImplicitALS().fit(DATA, checkpoint=path)
        assert path.read_bytes() == before
    with pytest.raises(ra.SettingError, match="no checkpoint"):
        ra.EASE().fit(DATA, checkpoint=tmp_path / "state")


@pytest.mark.parametrize("name", ["als", "funk-svd"])
def test_a_command_killed_at_random_moments_resumes(name, run, tmp_path):
    ra.datasets.generate().to_pandas().rename(columns={"value": "rating"}).to_parquet(
        log := tmp_path / "log.parquet"
    )
    command = ["train", log, "--model", name, "--set", "epochs=600", "--set", "factors=8", "-o"]
    run(*command, tmp_path / "straight.model")
    command += [tmp_path / "resumed.model", "--checkpoint", state := tmp_path / "state"]
    for delay in np.random.default_rng(0).uniform(0, 0.1, 3):
        before = state.exists() and state.stat().st_mtime_ns
        arguments = [sys.executable, "-m", "recsys_accel", *command, "--checkpoint-seconds", "0"]
        with subprocess.Popen(arguments, stderr=subprocess.DEVNULL) as process:
            while before == (state.exists() and state.stat().st_mtime_ns):
                assert process.poll() is None
                time.sleep(0.002)
            time.sleep(delay)
            process.kill()
    assert not (tmp_path / "resumed.model").exists()
    run(*command)
    assert_same(*(ra.load(tmp_path / f"{one}.model") for one in ("resumed", "straight")))
    assert {path.suffix for path in tmp_path.iterdir()} == {".parquet", ".model"}


def test_the_order_of_repeated_ratings_is_part_of_the_data(tmp_path):
    log = {"user": [1, 1, 2, 2], "item": [1, 1, 1, 2], "rating": [1, 5, 3, 2]}
    ra.Baseline().fit(log, checkpoint=tmp_path / "state")
    log["rating"][:2] = 5, 1
    assert_same(ra.Baseline().fit(log, checkpoint=tmp_path / "state"), ra.Baseline().fit(log))
