import json

import pytest

from recsys_accel.course import generate, notebooks

nbformat = pytest.importorskip("nbformat")


def test_copying_keeps_a_reader_s_edits(run, tmp_path):
    run("course", tmp_path)
    first, second = sorted(tmp_path.iterdir())[:2]
    first.write_text("my notes", "utf-8")
    second.unlink()
    printed = run("course", tmp_path)
    assert "Copied 1 of 12" in printed.err
    assert f"Kept your own {first.name}" in printed.err
    assert first.read_text("utf-8") == "my notes"
    assert second.read_bytes() == notebooks.lessons()[1].read_bytes()


def test_pages_are_linked_and_a_failed_lesson_loses_no_other(run, tmp_path):
    names = [path.stem for path in notebooks.lessons()[:3]]
    endings = [
        "open(figures_file, 'w').write('{}')",
        "1 / 0",
        "open(figures_file, 'w').write('{}')",
    ]
    for name, ending in zip(names, endings, strict=True):
        cells = [
            nbformat.v4.new_markdown_cell(f"# {name}\n\n$x_1 * y_2 * z$"),
            nbformat.v4.new_code_cell("figures_file = None", metadata={"tags": ["parameters"]}),
            nbformat.v4.new_code_cell(ending),
        ]
        shipped = nbformat.read(notebooks.REPORT, 4)
        notebook = nbformat.v4.new_notebook(cells=cells, metadata=shipped.metadata)
        nbformat.write(notebook, tmp_path / f"{name}.ipynb")
    printed = run("course", tmp_path, "--html", *(f"--lesson={n}" for n in range(3)), status=1)
    assert "ZeroDivisionError" in printed.err
    made = {path.name: path.read_text("utf-8") for path in (tmp_path / "html").iterdir()}
    first, last = f"{names[0]}.html", f"{names[2]}.html"
    assert set(made) == {first, f"{names[1]}.failed.ipynb", last, "index.html"}
    assert f'href="{last}">Next' in made[first]
    assert f'href="{first}">← Previous' in made[last]
    assert made[first].count("<msub>") == 2  # Markdown did not take the formula for emphasis.

    run("course", tmp_path, "--html", "--lesson", 2)
    assert (tmp_path / "html" / last).read_text("utf-8").count(f'href="{first}"') == 2
    assert f'href="{first}"' in (tmp_path / "html/index.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("report log.csv --feedback ratings --min-value 3", "--min-value concerns rankings"),
        ("report log.csv --metric rmse", "Add --feedback ratings"),
        ("report log.csv --titles none.csv", "No such file or folder: none.csv"),
        ("bench --user-column who", "--user-column goes with a FILE"),
        ("course here --html --titles log.csv", "--titles goes with --file"),
        ("course here --html --file log.csv --size 5000", "--size does not go with --file"),
        ("course here --html --file none.csv", "No such file or folder: none.csv"),
        ("course log.csv", "log.csv is a file"),
    ],
)
def test_refusals_come_before_any_work(run, write, tmp_path, monkeypatch, command, message):
    monkeypatch.chdir(tmp_path)
    log = write("user,item,rating\n1,2,3\n")
    assert message in run(*command.split(), status=1).err
    assert list(tmp_path.iterdir()) == [log]


@pytest.mark.parametrize("size", [2000, 2045, 2950, 3400])
def test_the_smallest_sizes(size):
    assert len(generate(size)) == size


def test_bench_fails_if_its_model_does(run, write):
    log = write("user,item\n" + "".join(f"{n % 7},{n % 11}\n" for n in range(60)))
    printed = run("bench", log, "--model", "funk-svd", "--backend", "numpy", "--json", status=1)
    assert "ratings" in json.loads(printed.out)["results"][0]["error"]


def test_bench(run, tmp_path):
    chosen = ["--model", "als", "--size", 25_000, "--backend", "numpy", "--backend", "jax"]
    printed = run("bench", *chosen, "--json", "--plot", tmp_path / "speed.png")
    found = json.loads(printed.out)
    rows = {row["backend"]: row for row in found["results"] if row["device"] == "cpu"}
    assert [rows[name]["score"] for name in ("numpy", "jax")] == pytest.approx(
        [0.286] * 2, abs=0.015
    )
    assert rows["numpy"]["transfer_seconds"] == 0
    assert 0 < rows["jax"]["transfer_seconds"] < rows["jax"]["fit_seconds"]
    assert (tmp_path / "speed.png").read_bytes().startswith(b"\x89PNG")
