import recsys_accel as ra
from tests.conftest import log_of


def test_titles_stay_text():
    data = log_of(("<u>", 1, "<script>\x1b[2J"), ("v", 2, None), columns=("user", "item", "title"))
    found = ra.Popular().fit(data).recommend()
    assert "<td>&lt;script&gt;" in found._repr_html_()
    assert "<u>" not in found._repr_html_()
    assert "<script>\\x1b[2J" in repr(found)
    assert [row["title"] for row in found.to_records(titles=True)] == [None, "<script>\x1b[2J"]


def test_a_long_result_shows_its_start():
    found = ra.Popular().fit(ra.datasets.load()).recommend()
    assert repr(found).endswith("and 14,970 more rows")
    assert found._repr_html_().count("<tr>") == 31
