"""JSON, gzipped Parquet, types of event, and MovieLens from a local server."""

import gzip
import hashlib
import json
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest

import recsys_accel as ra
from recsys_accel.data.datasets import movielens
from tests.conftest import events_of, log_of

RECORDS = [
    {"User ID": 7, "sku": "007", "qty": 2, "date": "2024-01-05", "tags": ["a"]},
    {"User ID": 8, "sku": "2024-01-05", "qty": 1.5, "date": "2024-01-06"},
]
CLEAN = events_of(log_of((7, "007", 2.0, "2024-01-05"), (8, "2024-01-05", 1.5, "2024-01-06")))


def lines(*records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("log.jsonl", lines(*RECORDS)),
        ("log.NDJSON", "\ufeff\r\n" + lines(*RECORDS).replace("\n", "\r\n\r\n").rstrip()),
        ("log.json", json.dumps(RECORDS, indent=1)),
        ("log.jsonl.gz", gzip.compress(lines(*RECORDS).encode())),
        ("log.jsonl", lines(RECORDS[0] | {"qty": "2"}, RECORDS[1] | {"tags": 3})),
        ("log.parquet.gz", gzip.compress(pd.DataFrame(RECORDS).to_parquet())),
        ("log.parquet.gz", pd.DataFrame(RECORDS).to_parquet(compression="gzip")),
    ],
    ids=range(7),
)
def test_the_same_data_in_every_format(write, name, content):
    assert events_of(ra.read(write(content, name))) == CLEAN


@pytest.mark.parametrize(
    ("last", "ids"), [("guest", ["1", "guest"]), (2**64 + 1, ["1", str(2**64 + 1)])]
)
def test_ids_that_change_their_type_late_lose_nothing(write, last, ids):
    path = write(lines(*[{"user": 1, "item": 1}] * 2000, {"user": last, "item": 1}), "log.jsonl")
    assert ra.read(path).user_ids.tolist() == ids


def test_a_folder_of_days_whose_ids_differ_in_type(write):
    write(lines({"user": 1, "item": 5}), "days/1.jsonl")
    path = write(lines({"user": "guest", "item": 5}, {"user": 1, "item": 6}), "days/2.jsonl")
    assert events_of(ra.read(path.parent)) == [("1", 5), ("guest", 5), ("1", 6)]


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ('{"user": 1,', "line 3: this is not JSON"),
        ("[1]", "line 3: expected an object"),
        ('{"user": 1, "item": 2, "qty": "x"}', "line 3: the value 'x'"),
    ],
)
def test_a_broken_line_of_json_is_named(write, last, cause):
    with pytest.raises(ra.DataError, match=cause):
        ra.read(write('{"user": 1, "item": 2, "qty": 1}\n\n' + last, "log.jsonl"))


def test_titles_from_parquet_and_json(write):
    log, titles = write("user,item\n1,7\n"), [{"name": "Tea", "id": 7}]
    for path in (
        write(pd.DataFrame(titles).to_parquet(), "t.parquet"),
        write(lines(*titles), "t.jsonl"),
    ):
        assert ra.read(log, titles=path).titles.tolist() == ["Tea"]


EVENTS = "user,item,Event Type,quantity\n1,x, View ,\n1,x,BUY,2\n1,y,view,\n2,y,buy,3\n2,z,view,\n"
WEIGHTS = {"view": 1, "Buy": 5}


def test_types_of_event_become_values(write):
    data = ra.read(write(EVENTS), event_weights=WEIGHTS)
    assert data.values.tolist() == [1, 5, 1, 5, 1]
    assert events_of(
        ra.Interactions.from_frame(pd.read_csv(write(EVENTS)), event_weights=WEIGHTS)
    ) == events_of(data)
    multiplied = ra.read(write(EVENTS), value="quantity", event_weights=WEIGHTS)
    assert multiplied.values.tolist() == [1, 10, 1, 15, 1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"event_weights": {"view": 1}}, "line 3: the event 'BUY' has no weight"),
        ({"event": "Event Type"}, "each of ' View ', 'BUY', 'view', 'buy'"),
        ({"event_weights": WEIGHTS, "event": "kind"}, "no event column 'kind'"),
        ({"event_weights": WEIGHTS, "hit_events": ["purchase"]}, "hit_events names 'purchase'"),
        ({"event_weights": {"view": 1, "View": 2}}, "once"),
        ({"seen_events": "buy"}, "need event_weights"),
    ],
)
def test_slips_with_types_of_event(write, options, cause):
    with pytest.raises(ra.RecsysError, match=cause):
        ra.read(write(EVENTS), **options)


def test_the_user_chooses_what_is_seen_and_what_is_a_hit(write):
    data = ra.read(write(EVENTS), event_weights=WEIGHTS, seen_events="buy", hit_events=["buy"])
    for form in (data, data.binarize()):
        model = ra.Popular().fit(form)
        assert (
            model.recommend(1).item.tolist()
            == model.recommend_for(form).item[:2].tolist()
            == ["y", "z"]
        )
    test = "user,item,event\n1,y,view\n1,z,buy\n2,z,view\n"
    scores = ra.evaluate(
        model, ra.read(write(test), event_weights=WEIGHTS, hit_events="buy"), "mrr@5"
    )
    assert (scores, scores.users.tolist()) == ({"mrr@5": 0.5}, [1])


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serve a folder on the loopback interface, and note each request."""
    (folder := tmp_path / "server").mkdir()
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("RECSYS_ACCEL_MOVIELENS", f"http://127.0.0.1:{running.server_port}")
        monkeypatch.setenv("RECSYS_ACCEL_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder, requests
        running.shutdown()


@pytest.mark.parametrize("name", movielens.ARCHIVES)
def test_movielens_is_checked_and_fetched_once(server, name, tmp_path, monkeypatch):
    (folder, requests), archive = server, movielens.ARCHIVES[name]
    ratings, titles = {
        "data": ("1\t7\t4\t881250949\n", "7|Café, The (1995)|01-Jan-1995||0|1\n"),
        "dat": ("1::7::4::881250949\n", "7::Café, The (1995)::Drama|War\n"),
        "csv": (
            "userId,movieId,rating,timestamp\r\n1,7,4.0,881250949\r\n",
            'movieId,title,genres\r\n7,"Café, The (1995)",Drama\r\n',
        ),
    }[archive.ratings.rpartition(".")[2]]
    with pytest.raises(ra.DataError, match=r"Cannot fetch.*404"):
        ra.datasets.load(name)
    with zipfile.ZipFile(path := folder / f"{name}.zip", "w") as made:
        made.writestr(archive.ratings, ratings)
        made.writestr(archive.titles, titles.encode(archive.encoding))
    with pytest.raises(ra.DataError, match="MD5"):
        ra.datasets.load(name)
    assert not list((tmp_path / "cache").iterdir())

    monkeypatch.setitem(
        movielens.ARCHIVES, name, archive._replace(md5=hashlib.md5(path.read_bytes()).hexdigest())
    )
    requests.clear()
    for _ in range(2):
        assert events_of(ra.datasets.load(name)) == [
            (1, 7, 4, pd.Timestamp(881250949, unit="s"), "Café, The (1995)")
        ]
    assert requests == [f"/{name}.zip"]
    (tmp_path / "cache" / f"{name}.zip").write_bytes(b"half")
    assert len(ra.datasets.load(name)) == 1


def test_a_folder_whose_ids_are_floats_on_one_day(write):
    write(
        pd.DataFrame({"user": [1, 2], "item": [10000000001, None]}).to_parquet(), "days/1.parquet"
    )
    path = write(
        pd.DataFrame({"user": [1, 2], "item": ["10000000001", "A"]}).to_parquet(), "days/2.parquet"
    )
    with pytest.warns(ra.DataWarning, match="1 of 4"):
        assert ra.read(path.parent).item_ids.tolist() == ["10000000001", "A"]


def test_a_readme_in_a_folder_is_no_data(write):
    write("# Exports\n\nOne file a day.\n", "log/README.md")
    assert len(ra.read(write("user,item\n1,2\n", "log/monday.csv").parent)) == 1
