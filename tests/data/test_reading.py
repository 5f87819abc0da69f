import gzip

import numpy as np
import pandas as pd
import pytest

import recsys_accel as ra
from tests.conftest import events_of

CLEAN = """user,item,rating,time
1,a,4.5,2024-01-31 10:30:00
2,b,3,2024-02-01 00:00:00
1,b,1,2024-02-13 21:05:00
"""
ROWS = CLEAN.partition("\n")[2]
EVENTS = [
    (1, "a", 4.5, pd.Timestamp("2024-01-31 10:30")),
    (2, "b", 3.0, pd.Timestamp("2024-02-01")),
    (1, "b", 1.0, pd.Timestamp("2024-02-13 21:05")),
]


def with_times(*times):
    rows = (
        f"{user},{item},{value},{time}\n"
        for (user, item, value, _), time in zip(EVENTS, times, strict=True)
    )
    return "user,item,rating,time\n" + "".join(rows)


SPELLINGS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "double colons": CLEAN.replace(",", "::"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "spaces around cells": CLEAN.replace(",", " , "),
    "quotes": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "quotes after spaces": CLEAN.replace(",a,", ', "a",'),
    "quotes among tabs": CLEAN.replace(",a,", ',"a",').replace(",", "\t"),
    "title": "Ratings, all of 2024\n\n" + CLEAN,
    "title that starts with a number": "2024\n" + CLEAN,
    "padded title": "Our export,,,\n,,,\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "other names": "Customer ID,PRODUCT_ID,Stars,Order Date\n" + ROWS,
    "separator ends the rows": "user,item,rating,time\n" + ROWS.replace("\n", ",\n"),
    "header repeated": CLEAN.replace("2,b", "user,item,rating,time\n2,b"),
    "no header": ROWS,
    "no header, sep line": "sep=,\n" + ROWS,
    "no header, title": "Ratings of 2024\n" + ROWS,
    "no header, decimal commas": ROWS.replace(",", ";").replace(".", ","),
    "no header, blanks": "  1 a  4.5 1706697000\n \t2 b 3 1706745600\r\n1 b 1 1707858300  ",
    "milliseconds": with_times(1706697000000, 1706745600000, 1707858300000),
    "digits": with_times(20240131103000, 20240201000000, 20240213210500),
    "spreadsheet days": with_times(45322.4375, 45323, 45335.878472),
    "ids as floats": CLEAN.replace("\n1,", "\n1.0,").replace("\n2,", "\n2.0,"),
    "minutes as digits": with_times(202401311030, 202402010000, 202402132105),
    "points in the clock": with_times("31.01.24 10.30", "01.02.24 00.00", "13.02.24 21.05"),
    "long dates": with_times(
        *(
            f'"{day}, 2024 {clock}"'
            for day, clock in [
                ("January 31", "10:30 AM"),
                ("February 1", "12:00 am"),
                ("February 13", "9:05 pm"),
            ]
        )
    ),
    "header repeated with its mark": CLEAN.replace("2,b", "\ufeffuser,item,rating,time\n2,b"),
    "zones": with_times("2024-01-31T11:30+01:00", "2024-02-01T00:00Z", "2024-02-13T16:05-05:00"),
    "day first": with_times("31/01/2024 10:30", "01/02/2024", "13/02/2024 21:05"),
    "month first": with_times("1/31/24 10:30 AM", "2/1/24 12:00 AM", "2/13/24 9:05 PM"),
    "month names": with_times("31 Jan 2024 10:30", "1 Feb 2024 00:00", "13 Feb 2024 21:05"),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_same_events(write, name):
    assert events_of(ra.read(write(SPELLINGS[name]))) == EVENTS


def test_gzip_parquet_and_folders(write, tmp_path):
    assert events_of(ra.read(write(gzip.compress(CLEAN.encode()), "log[1].csv.gz"))) == EVENTS
    ra.read(write(CLEAN)).to_pandas().to_parquet(tmp_path / "log.parquet")
    assert events_of(ra.read(tmp_path / "log.parquet")) == EVENTS
    header, *rows = CLEAN.splitlines(keepends=True)
    for name, content in {
        "1.csv": header + rows[0],
        "2.csv": header,
        "3.csv": header + rows[1] + rows[2],
        "4.csv": "",
        ".DS_Store": b"\xff",
    }.items():
        write(content, f"days/{name}")
    assert events_of(ra.read(tmp_path / "days")) == EVENTS
    write(header + "1,a,many,\n", "days/5.csv")
    with pytest.raises(ra.DataError, match=r"5\.csv, line 2"):
        ra.read(tmp_path / "days")


@pytest.mark.parametrize(
    ("cells", "ids"),
    [
        ("10 9 -1", [-1, 9, 10]),
        ("007 7", ["007", "7"]),
        ("7 7.0", ["7", "7.0"]),
        ("+7 1_0", ["+7", "1_0"]),
        (f"{2**53} {2**53 + 1}", [2**53, 2**53 + 1]),
        (f"1 {2**64}", ["1", str(2**64)]),
        ("NA null Ann", ["Ann", "NA", "null"]),
        ("'a' #b", ["#b", "'a'"]),
    ],
)
def test_ids_are_opaque(write, cells, ids):
    path = write("user,item\n" + "".join(f"{cell},x\n" for cell in cells.split()))
    assert ra.read(path).user_ids.tolist() == ids


def test_incomplete_rows_are_left_out_with_one_warning(write):
    path = write(
        "user,item,qty\n1,a,1\nNULL,a,1\n\\N,a,1\nNaN,a,1\n,b,1\n2, ,1\n3,c,\n4,d,0\nTotal,,9\n"
    )
    with pytest.warns(ra.DataWarning, match="7 of 9") as caught:
        data = ra.read(path)
    assert [warning.filename for warning in caught] == [__file__]
    assert events_of(data) == [(1, "a", 1), (4, "d", 0)]
    assert data.source.left_out == 7


def test_numbers_as_ledgers_write_them(write):
    path = write('user,item,qty\n1,a,(12)\n1,a,3-\n1,a,"1,234.5"\n1,a,TRUE\n')
    assert ra.read(path).values.tolist() == [-12, -3, 1234.5, 1]


@pytest.mark.parametrize(
    ("content", "item"),
    [
        ("1,shop::tea\n", "shop::tea"),
        ("1,Action|Drama\n", "Action|Drama"),
        ('user\titem\n1\t"12"" single"\n', '12" single'),
        ('user\titem\n1\t"two\nlines"\n', "two\nlines"),
    ],
)
def test_ids_that_hold_separators_and_quotes(write, content, item):
    assert events_of(ra.read(write(content))) == [(1, item)]


def test_a_blank_in_the_first_row_loses_only_that_row(write):
    with pytest.warns(ra.DataWarning, match="1 of 4"):
        assert events_of(ra.read(write("9,z,,2024-01-01\n" + ROWS))) == EVENTS


def test_one_file_of_a_folder_has_ids_as_floats(write):
    write("user,item\n1,a\n", "days/a.csv")
    assert ra.read(write("user,item\n1.0,a\n2.0,a\n", "days/b.csv").parent).user_ids.tolist() == [
        1,
        2,
    ]


def test_a_missing_time_loses_no_row(write):
    assert np.isnat(ra.read(write(with_times("", "NULL", "2024-01-01"))).times).tolist() == [
        True,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("content", "options", "columns"),
    [
        ("product,product_id,user\n1,2,3\n", {}, {"user": "user", "item": "product_id"}),
        (
            "userID\tartistID\tweight\n1\t2\t3\n",
            {},
            {"user": "userID", "item": "artistID", "value": "weight"},
        ),
        ("user,item,qty,weight\n1,2,3,4\n", {}, {"user": "user", "item": "item", "value": "qty"}),
        ("user,item,qty\n1,2,3\n", {"value": False}, {"user": "user", "item": "item"}),
        (
            "A;B;c\n1;2;3\n",
            {"user": "b", "item": "A", "weight": 2},
            {"user": "B", "item": "A", "weight": "c"},
        ),
        ("1,2,3\n", {"user": 1, "item": 0}, {"user": 1, "item": 0, "value": 2}),
        ("1,2,900000000\n", {}, {"user": 0, "item": 1, "time": 2}),
        ("1,2,20240131\n", {}, {"user": 0, "item": 1, "time": 2}),
        ("ann,tea\n", {"header": False}, {"user": 0, "item": 1}),
        ("user~item\n1~2\n", {"separator": "~"}, {"user": "user", "item": "item"}),
    ],
)
def test_columns(write, content, options, columns):
    data = ra.read(write(content), **options)
    assert (len(data), data.source.columns) == (1, columns)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("user,item\n", "no rows"),
        ("who,what\n1,2\n", "no user column among 'who', 'what'"),
        ("user,thing\n1,2\n", "no item column"),
        ("ann,tea\nbo,jam\n", "header=False"),
        ("user_id,customer_id,item\n1,2,3\n", "'user_id' or 'customer_id'"),
        ("1 2 3 4 5 6\n", "6 columns and no header"),
        ("user,item\n,a\n", "user column"),
        (CLEAN + "\n3,c\n", "line 6: expected 4 cells but found 2"),
        (CLEAN + "3,c,4,5,2024-01-01\n", "line 5: expected 4 cells but found 5"),
        ("1,a\n" + ROWS * 9, "line 1: expected 4"),
        ("u1,a\n" + ROWS * 9, "line 1: expected 4"),
        ('user,item,note\n1,a,"open\n2,b,x\n3,c,y\n', "line 2: a quote"),
        ('user,item,qty,note\n1,a,1,"two\nlines"\n,,,\n2,b,lots,\n', "line 5: the value 'lots'"),
        ("user,item,qty\n1,a,1\n2,b,inf\n", "line 3.*infinite"),
        ("user;item;qty\n1;a;1,234\n", "line 2.*1234 or 1.234.*decimal="),
        ("user;item;qty\n1;a;1.234\n", "decimal="),
        (with_times("01/02/2024", "03/02/2024", ""), "line 2.*ambiguous.*time_format="),
        (with_times("13/02/2024", "02/13/2024", ""), "line 3.*not a date"),
        (with_times("23/12/28", "24/01/15", ""), "ambiguous"),
        ("guest,POST\n12,7\n", "header=False"),
        ("ann,tea\nbo,jam\ncustomer,book\ncy,fig\n", "header=False"),
        (with_times("2024-01-01", "soon", ""), "line 3.*'soon'"),
        ("user,item\n1,café\n".encode("cp1252"), "encoding="),
        ("user,item\n1,2\n".encode("utf-16"), "encoding="),
        ("user,item\n1,2\n".encode("utf-16-le"), "encoding="),
    ],
)
def test_errors_name_the_file_and_the_cause(write, content, cause):
    with pytest.raises(ra.DataError, match=cause):
        ra.read(write(content))


def test_missing_and_unreadable_files(write, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nothing\.csv"):
        ra.read(tmp_path / "nothing.csv")
    with pytest.raises(ra.DataError, match="no value column 'qty'"):
        ra.read(write(CLEAN), value="qty")
    for name in ("log.xlsx", "log.parquet", "log.csv.gz"):
        with pytest.raises(ra.DataError, match=name):
            ra.read(write(CLEAN, name))
    with pytest.raises(ra.DataError, match=r"cut\.csv\.gz"):
        ra.read(write(gzip.compress(CLEAN.encode())[:-20], "cut.csv.gz"))


def test_options_settle_what_is_ambiguous(write):
    path = write("user;item;qty;date\n1;café;1.234;01/02/2024\n".encode("utf-16"))
    data = ra.read(path, encoding="utf-16", decimal=",", time_format="%d/%m/%Y")
    assert events_of(data) == [(1, "café", 1234, pd.Timestamp("2024-02-01"))]


@pytest.mark.parametrize(
    "titles",
    [
        'name\tid\n"Weird" Al, Jr\t2\n"Open: a\t1\nOther\t9\n',
        '1::"Open: a::x|y\n2::"Weird" Al, Jr::z\n',
        'movieId,genres,title\n1,x,"""Open: a"\n2,z,"""Weird"" Al, Jr"\n',
    ],
)
def test_titles_from_a_second_file(write, titles):
    data = ra.read(write("user,item\n1,1\n1,2\n1,3\n"), titles=write(titles, "titles.txt"))
    assert data.titles.tolist() == ['"Open: a', '"Weird" Al, Jr', None]
