import json

import pytest

import recsys_accel as ra
from tests.conftest import run_python

ON_FOUR = """
import json, numpy as np, recsys_accel as ra
data, errors = ra.read({path!r}, weight="confidence"), []
for model in [
    ra.ImplicitALS(6, 4),
    ra.ImplicitALS(6, 4, 0.01, frequency_scaling=1, solver="exact"),
    ra.ExplicitALS(6, 4),
    ra.ExplicitALS(6, 4, biases=False, solver="exact"),
]:
    pairs = np.repeat(data.user_ids, 3), np.resize(data.item_ids, 3 * len(data.users))
    one = model.fit(data).predict(*pairs), model.history_["loss"], model.recommend_for(["i5"]).score
    model.set_params(devices=4).fit(data).save({saved!r})
    for served in (model, ra.load({saved!r})):
        four = served.predict(*pairs), served.history_["loss"], served.recommend_for(["i5"]).score
        errors += [float(abs(np.subtract(a, b)).max() / np.max(a)) for a, b in zip(one, four)]
print(json.dumps([errors, model._training_backend().describe(), repr(served.devices)]))
"""


def test_four_devices_give_the_scores_of_one(skewed, tmp_path):
    skewed.to_parquet(path := tmp_path / "log.parquet")
    code = ON_FOUR.format(path=str(path), saved=str(tmp_path / "a.model"))
    printed = run_python(code, JAX_NUM_CPU_DEVICES="4", JAX_PLATFORMS="cpu")
    errors, described, saved_devices = json.loads(printed)
    assert len(errors) == 24
    assert max(errors) < 2e-4
    assert (described[-3:], saved_devices) == ("x 4", "None")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"devices": 99}, "JAX has"),
        ({"devices": 0}, "devices must be"),
        ({"devices": 2, "backend": "numpy"}, "With several devices, backend"),
    ],
)
def test_impossible_devices_are_named(skewed, settings, message):
    with pytest.raises(ra.RecsysError, match=message):
        ra.ImplicitALS(**settings).fit(skewed)
