"""Workbooks, archives, pipes, streams and folders, and input that could outgrow memory."""

import gzip
import json
import os
import threading
import zipfile
from datetime import date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import recsys_accel as ra
from tests.conftest import events_of

duckdb, openpyxl = map(pytest.importorskip, ("duckdb", "openpyxl"))

TEXT = "user,item,rating\n1,007,4.5\n2,b,3\n"
EVENTS = [(1, "007", 4.5), (2, "b", 3)]
TABLE = pa.table({"user": [1, 2], "item": ["007", "b"], "rating": [4.5, 3]})


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook(tmp_path):
    rows = [
        [],
        [None, "Ratings of 2024"],
        [None, "User", "Item", "Rating", "Date"],
        [None, 1, "007", 4.5, date(2024, 2, 1)],
        [],
        [None, 2.0, 71053, 3, datetime(2024, 2, 3, 10, 30)],
    ]
    path = workbook(tmp_path / "log.XLSX", notes=[["Exported in May"]], ratings=rows)
    assert events_of(ra.read(path)) == [
        (1, "007", 4.5, pd.Timestamp("2024-02-01")),
        (2, "71053", 3, pd.Timestamp("2024-02-03 10:30")),
    ]
    with pytest.raises(ra.DataError, match="line 7: the value 'good'"):
        ra.read(workbook(tmp_path / "log.xlsx", ratings=[*rows, [None, 3, "c", "good"]]))
    with pytest.raises(ra.DataError, match="is empty"):
        ra.read(workbook(tmp_path / "log.xlsx"))


def test_one_of_several_sheets_is_chosen(tmp_path):
    path = workbook(tmp_path / "log.xlsx", may=[["user", "item"], [1, 2]], june=[[3, 4]])
    for sheet in (None, "july"):
        with pytest.raises(ra.DataError, match=r"'may', 'june'.*sheet="):
            ra.read(path, sheet=sheet)
    assert events_of(ra.read(path, sheet="may")) == [(1, 2)]
    assert events_of(ra.read(path, sheet=2)) == [(3, 4)]


def test_a_zip_of_one_file(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "log.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("export/log.csv", TEXT)
        archive.writestr("__MACOSX/export/._log.csv", b"\0")
        archive.writestr("README.txt", "Ratings.")
    assert events_of(ra.read(path)) == EVENTS
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("movies.csv", "id,title\n")
    with pytest.raises(ra.DataError, match=r"2 files.*movies\.csv"):
        ra.read(path)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="This system has no named pipes")
@pytest.mark.parametrize("form", ["csv", "json", "parquet"])
def test_a_pipe(tmp_path, form):
    content = {
        "csv": TEXT.encode(),
        "json": "\n".join(map(json.dumps, TABLE.to_pylist())).encode(),
        "parquet": TABLE.to_pandas().to_parquet(),
    }[form]
    os.mkfifo(path := tmp_path / "pipe")
    threading.Thread(target=path.write_bytes, args=[content], daemon=True).start()
    assert events_of(ra.read(path)) == EVENTS


def test_any_arrow_stream():
    class Stream:
        def __arrow_c_stream__(self, requested_schema=None):
            return TABLE.__arrow_c_stream__(requested_schema)

    for stream in (Stream(), TABLE.to_reader(), duckdb.from_arrow(TABLE)):
        assert events_of(ra.read(stream)) == EVENTS
    assert ra.Popular().fit(Stream()).item_ids_.tolist() == ["007", "b"]


@pytest.mark.parametrize("key", ["user", "rating"])
def test_a_partitioned_folder_keeps_its_key(tmp_path, key):
    parquet.write_to_dataset(TABLE, tmp_path, partition_cols=[key])
    assert sorted(events_of(ra.read(tmp_path))) == EVENTS


def test_a_linked_folder_is_read_once(write, tmp_path):
    write("user,item,rating\n1,007,4.5\n", "log/a.csv")
    write("user,item,rating\n2,b,3\n", "elsewhere/b.csv")
    for name, target in {"more": "elsewhere", "same": "elsewhere", "loop": "log"}.items():
        (tmp_path / "log" / name).symlink_to(tmp_path / target)
    assert events_of(ra.read(tmp_path / "log")) == EVENTS


def test_files_of_a_folder_may_spell_their_cells_differently(write):
    write("user,item,qty,time\n1,a,1.5,2024-01-01\n", "log/a.csv")
    write("user;item;qty;time\n2;b;2.5;2024-01-02T01:00+01:00\n", "log/b.csv")
    assert events_of(ra.read(write("user,item,qty,time\n3,c,2,\n", "log/c.csv").parent))[:2] == [
        (1, "a", 1.5, pd.Timestamp("2024-01-01")),
        (2, "b", 2.5, pd.Timestamp("2024-01-02")),
    ]


def test_a_column_of_times_has_one_unit(write):
    times = ra.read(write("user,item,time\n1,a,99999999999\n1,b,100000000001\n")).times
    assert np.diff(times) == np.timedelta64(2, "ms")


def test_spark_times_past_2262_are_kept(tmp_path):
    table = TABLE.append_column("time", [[datetime(9999, 12, 31), datetime(2024, 1, 1)]])
    parquet.write_table(table, path := tmp_path / "log.pq", use_deprecated_int96_timestamps=True)
    assert ra.read(path).times[0] == np.datetime64("9999-12-31")


def test_an_apostrophe_is_part_of_an_id(write):
    assert ra.read(write("user,item\n'-5,a\n-5,a\n")).user_ids.tolist() == ["'-5", "-5"]


@pytest.mark.parametrize(
    "note", ['"' + "x" * 200_000 + '\nmore"', '"Great" film\n'], ids=["long", "partly quoted"]
)
def test_quotes_that_are_closed(write, note):
    assert len(ra.read(write(f"user,item,note\n1,a,{note}\n2,b,short\n"))) == 2


def test_unused_json_fields_take_no_memory(write):
    records = ({"user": n, "item": 1, "tags": {f"key{n}": 1}} for n in range(5000))
    path = write("\n".join(map(json.dumps, records)), "log.jsonl")
    before = pa.default_memory_pool().total_bytes_allocated()
    assert len(ra.read(path)) == 5000
    assert pa.default_memory_pool().total_bytes_allocated() - before < 50 * path.stat().st_size


def test_a_file_that_expands_past_memory_is_refused_early(write, monkeypatch):
    monkeypatch.setattr("recsys_accel.machine.free_memory", lambda: 500_000_000)
    path = write(gzip.compress(b"1,2\n" * 1_000_000) * 2500, "log.csv.gz")  # 10 GB of text.
    with pytest.raises(ra.TooLargeError, match=r"Unpacking .*log\.csv\.gz"):
        ra.read(path)


@pytest.mark.parametrize("ids", [[2, 9, 5], [0, 1, 2], [-1, 3, 4], [7, 2**40, 8]])
@pytest.mark.parametrize("kind", ["int64", "float64"])
def test_many_rows_of_few_integer_ids(ids, kind):
    users = np.tile(ids, 100)
    data = ra.Interactions.from_frame({"user": users.astype(kind), "item": users[::-1].copy()})
    assert data.user_ids.tolist() == data.item_ids.tolist() == sorted(ids)
    assert events_of(data) == list(zip(users, users[::-1], strict=True))
