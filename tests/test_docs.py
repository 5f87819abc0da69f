"""The examples in the documentation run, and its links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys
import tomllib

import matplotlib
import numpy as np
import pytest

import recsys_accel as ra
from recsys_accel.evaluation.cluster_key import make_key
from tests.cluster.conftest import family, free_port
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@each_page
def test_python_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    names = {"__name__": __name__}
    for example in blocks(page, "python"):
        exec(compile(example, page.name, "exec"), names)


def test_the_web_service_takes_text_ids(tmp_path, monkeypatch):
    client_of = pytest.importorskip("fastapi.testclient").TestClient
    monkeypatch.chdir(tmp_path)
    log = {"user": ["007", "007", "ann", "ann", "7"], "item": ["85123A", "22", "22", "a/b", "a/b"]}
    ra.EASE().fit(log).save("cinema.model")
    (service,) = (one for one in blocks(ROOT / "docs/serving.md", "python") if "FastAPI()" in one)
    exec(service, names := {"ra": ra})
    client = client_of(names["app"])
    assert client.get("/users/007/recommendations").json()[0]["item"] == "a/b"
    for item, alike in (("85123A", {"22"}), ("22", {"85123A", "a/b"}), ("a/b", {"22"})):
        assert {row["item"] for row in client.get(f"/items/{item}/similar").json()} == alike
    assert client.get("/items/23/similar").status_code == 404


@each_page
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.+)", path.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings]


@pytest.fixture
def shop(tmp_path):
    """The files that the pages' commands name."""
    log = ra.datasets.generate(300, 200, 9000).to_pandas().sort_values("time")
    log = log.assign(user=log.user + 17700, item=(log.item + 85100).astype(str) + "A")
    log[["item", "title"]].drop_duplicates().to_csv(tmp_path / "products.csv", index=False)
    log.rename(columns={"value": "rating"}).to_csv(tmp_path / "ratings.csv", index=False)
    log[:-200].to_csv(tmp_path / "orders.csv", index=False)
    log[-200:].to_csv(tmp_path / "next-week.csv", index=False)
    np.savetxt(tmp_path / "out-of-stock.txt", log.item[:3], "%s")
    (tmp_path / "events").mkdir()
    log.to_parquet(tmp_path / "events" / "all.parquet")
    return tmp_path


@each_page
def test_commands(page, shop, cluster_key, optimised_jax):
    """Hosts become this machine. Commands that install or measure are only checked."""
    for block in blocks(page, "sh"):
        if "recsys-accel cluster" in block:  # Its lines start at once, and the key must be there.
            make_key()
        block = re.sub(r"192\.0\.2\.\d", "127.0.0.1", block).replace(
            "notebooks/", f"{ROOT}/notebooks/"
        )
        port, waiting = str(free_port()), []
        block = re.sub("7865|8786", port, block).replace(
            "127.0.0.1 &", f"127.0.0.1 --port {port} &"
        )
        try:
            for line in block.splitlines():
                words = shlex.split(line, comments=True)
                if words[0] in ("pip", "python", "python3"):
                    check_without_running(words)
                elif words[-1] == "&":
                    waiting.append(start(words[:-1], shop))
                else:
                    assert start(words, shop).wait(600) == 0, line
        finally:
            for process in waiting:
                for member in family(process) if process.poll() is None else []:
                    member.kill()
                process.wait()


def start(words, folder):
    settings = dict([words.pop(0).split("=")] if "=" in words[0] else [])
    command = [sys.executable, "-m", words[0].replace("-", "_"), *words[1:]]
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])  # noqa: PTH120
    return subprocess.Popen(command, cwd=folder, env=os.environ | {"PATH": path} | settings)


def check_without_running(words):
    if words[0] == "pip":
        project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
        extras = re.findall(r"[\w-]+", "".join(re.findall(r"\[.*\]", words[2])))
        assert set(extras) <= project["optional-dependencies"].keys()
    else:
        source = (ROOT / words[1]).read_text("utf-8")
        assert all(f'"{word}"' in source for word in words[2:] if word.startswith("--"))
