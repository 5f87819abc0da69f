"""The commands take the reader's options, and say how they understood a file."""

import json

import pandas as pd
import pytest

import recsys_accel as ra
from tests.conftest import log_of

POPULAR = ("--model", "popular", "-o", "m")


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def offered(run, *options):
    return [row["item"] for row in json.loads(run("recommend", "m", "--json", *options).out)]


def test_the_columns_are_shown_with_examples(run, write):
    said = run("train", write("B03,A1,4,1400000000\nB10,A1,2,1400086400\n"), *POPULAR).err
    assert "  user: 'B03', 'B10'\n  item: 'A1'\n  value: 4, 2\n  time: 2014-05-13T16:53:20," in said
    path = write("user,item,bill,price,note\n1,a,7,2.5,x\n")
    said = run("train", path, "--order-column", "bill", *POPULAR).err
    assert "user=user, item=item, order=bill\n" in said
    assert "  not used: 'price', 'note'\n" in said
    assert "A1" not in repr(ra.read(write("B03,A1,4\n")).source)


def test_a_layout_is_named_as_a_flag_and_kept_for_updates(run, write):
    path = write("0 3 4 5 6\n1 4\n2 3 4 5 7\n", "train.txt")
    assert "--layout lists" in run("train", path, *POPULAR, status=1).err
    assert "--layout must" in run("train", path, "--layout", "long", *POPULAR, status=1).err
    assert "9 (3 users, 5 items)" in run("train", path, "--layout", "lists", *POPULAR).err
    assert "Added 3 events" in run("update", "m", write("3 4 5 8\n", "more.txt"), "-o", "m").err


def test_a_wide_sheet_of_a_workbook(run):
    with pd.ExcelWriter("log.xlsx") as book:
        for name in ("2023", "2024"):
            table = pd.DataFrame({"user": [1, 2], "a": [5, -1], "b": [-1, 4]})
            table.to_excel(book, sheet_name=name, index=False)
    assert "--sheet" in run("train", "log.xlsx", *POPULAR, status=1).err
    options = ("--sheet", "2024", "--layout", "wide", "--missing", "-1")
    assert "2 (2 users, 2 items)" in run("train", "log.xlsx", *options, *POPULAR).err


def test_the_column_of_titles_is_chosen(run, write):
    log, titles = write("user,item\n1,7\n"), write("id,brand,label\n7,Acme,Tea\n", "titles.csv")
    assert "--title-column" in run("train", log, "--titles", titles, *POPULAR, status=1).err
    said = run("train", log, "--titles", titles, "--title-column", "label", *POPULAR).err
    assert "  title: 'Tea'\n" in said
    assert "Added 1 events" in run("update", "m", write("user,item\n2,7\n"), "-o", "m").err


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("gone.parquet", pd.DataFrame({"item": [20, 30]}).to_parquet()),
        ("gone.jsonl", '{"sku": 20}\n{"sku": "30"}\n'),
        ("gone.json", '[{"id": 20, "name": "Tea"}, {"id": 30, "name": "Jam"}]'),
        ("gone.csv", "20,Green tea\n30,Jam\n"),
        ("gone.csv", "title;product_id\nTea;20\nJam;30\n"),
        ("gone.csv", "1,20\n1,30\n"),
        ("gone.txt", "20\n\n30\n"),
    ],
    ids=range(7),
)
def test_items_to_exclude_in_any_format(run, write, name, content):
    ra.Popular().fit(log_of((1, 10), (2, 20), (2, 30), (2, 40))).save("m")
    assert offered(run, "--user", 1, "--exclude-file", write(content, name)) == [40]


def test_a_csv_of_results_excludes_ids_that_start_like_formulas(run):
    ra.Popular().fit(log_of(("@u", "a"), ("v", "=b"), ("v", "'=c"), ("v", "d"))).save("m")
    run("recommend", "m", "--user", "@u", "-k", 2, "-o", "sent.csv")
    assert offered(run, "--user", "@u", "--exclude-file", "sent.csv") == ["d"]
