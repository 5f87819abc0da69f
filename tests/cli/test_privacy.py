"""No output is more readable than the inputs, and a replaced file stays whose it was."""

import os

import pytest

import recsys_accel as ra
from recsys_accel.files import write_text

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs modes and owners")


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    usual = os.umask(0o022)
    (tmp_path / "logs").mkdir()
    ra.datasets.generate(30, 20, 300).to_pandas().to_csv(
        path := tmp_path / "logs/a.csv", index=False
    )
    yield path
    assert os.umask(usual) == 0o022


def modes(folder):
    return {one.name: one.stat().st_mode & 0o777 for one in folder.iterdir() if one.is_file()}


@pytest.mark.parametrize("in_folder", [False, True])
@pytest.mark.parametrize(("mode", "right"), [(0o600, 0o600), (0o640, 0o600), (0o644, 0o644)])
def test_outputs_follow_the_log(run, log, tmp_path, mode, right, in_folder):
    log.chmod(mode)
    source = log.parent if in_folder else log
    run("train", source, "--output", "a.model", "--checkpoint", "fit.state")
    run("recommend", "a.model", "--output", "lists.csv")
    run("update", "a.model", log, "--output", "b.model")
    assert modes(tmp_path) == dict.fromkeys(modes(tmp_path), right)
    assert {"a.model", "lists.csv", "b.model"} <= modes(tmp_path).keys()


@pytest.mark.skipif(os.name == "posix" and os.geteuid() != 0, reason="only root gives files away")
def test_an_update_in_place_keeps_the_owner_and_the_mode(run, log, tmp_path):
    run("train", log, "--output", model := tmp_path / "a.model")
    os.chown(model, 1234, 5678)
    model.chmod(0o640)
    before = model.stat()
    run("update", model, log, "--output", model)
    after = model.stat()
    assert after.st_ino != before.st_ino
    assert (after.st_uid, after.st_gid, after.st_mode) == (1234, 5678, before.st_mode)


@pytest.mark.skipif(os.name == "posix" and os.geteuid() != 0, reason="only root gives files away")
def test_a_group_that_cannot_be_kept_passes_its_rights_to_no_other(write, monkeypatch):
    def refuse(*_):
        raise PermissionError

    os.chown(path := write("old"), 1234, 5678)
    path.chmod(0o660)
    monkeypatch.setattr(os, "chown", refuse)
    write_text(path, "new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize("mode", [0o600, 0o644])
def test_outputs_follow_a_log_in_a_linked_folder(run, log, tmp_path, mode):
    log.chmod(mode)
    (tmp_path / "all").mkdir()
    (tmp_path / "all/linked").symlink_to(log.parent)
    (tmp_path / "all/itself").symlink_to(tmp_path / "all")
    run("train", "all", "--model", "popular", "--output", "a.model")
    ra.Popular().fit(ra.read("all")).save("b.model")
    assert modes(tmp_path) == {"a.model": mode, "b.model": mode}


@pytest.mark.parametrize("name", ["logs/a.csv", "link.csv"])
def test_outputs_that_leave_a_closed_folder_are_private(run, log, tmp_path, name):
    log.parent.chmod(0o700)
    (tmp_path / "link.csv").symlink_to(log)
    for folder, right in ((tmp_path, 0o600), (log.parent, 0o644)):
        run("train", name, "--model", "popular", "--output", folder / "a.model")
        ra.Popular().fit(ra.read(name)).save(folder / "b.model")
        assert (modes(folder)["a.model"], modes(folder)["b.model"]) == (right, right)
    ra.load("logs/a.model").save("c.model")
    run("evaluate", name, "--model", "popular", "--plot", "d.svg")
    assert (modes(tmp_path)["c.model"], modes(tmp_path)["d.svg"]) == (0o600, 0o600)


def test_an_output_under_another_option_is_private_too(run, log, tmp_path):
    log.chmod(0o600)
    run("tune", log, "--model", "ease", "--table", "trials.csv")
    assert modes(tmp_path) == {"trials.csv": 0o600}
