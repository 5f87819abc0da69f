"""Columns get their roles by their names' words, and only where their cells bear that out."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import recsys_accel as ra
from recsys_accel.data.ratings import liking_threshold
from tests.conftest import events_of

STARS = (4, 2, 4, 5, 1, 5, 3)
EVENTS = [
    {"n": n, "user": n // 5 + 1, "item": n * 3 % 7 + 11, "stars": STARS[n % 7]} for n in range(30)
]
for event in EVENTS:
    event |= {"unix": 1_400_000_000 + 60 * event["n"], "day": f"2024-03-{event['n'] + 1:02}"}
RATINGS = [(one["user"], one["item"], one["stars"]) for one in EVENTS]


def text(header, row):
    return "".join(f"{line}\n" for line in [header, *map(row.format_map, EVENTS)] if line)


@pytest.mark.parametrize(
    ("header", "row", "roles"),
    [
        ("household_id,sku,review_score", "{user},{item},{stars}", "user item value"),
        ("t_dat,customer_id,article_id,price", "{day},{user},{item},0.05", "time user item -"),
        (
            "user_id:token\titem_id:token\trating:float\ttimestamp:float",
            "{user}\t{item}\t{stars}\t{unix}",
            "user item value time",
        ),
        (
            "Name,Email,Created at,Lineitem quantity,Lineitem name,Lineitem sku",
            "#{n},c{user}@example.com,{day} 09:00:00 -0400,1,Thing {item},S{item}",
            "- user time value title item",
        ),
        ("InvoiceNo,StockCode,CustomerID", "{n},{item},{user}", "order item user"),
        ("user_pseudo_id,item_id,release_date", "{user},{item},{day}", "user item -"),
        ("Member_number,Date,itemDescription", "{user},{day},tea {item}", "user time item"),
        ("user,item,grade", "{user},{item},{stars}", "user item value"),
        ("user,item,when", "{user},{item},{unix}", "user item time"),
        ("user,item,unit_price", "{user},{item},{stars}", "user item -"),
        ("user,item,is_returned", "{user},{item},0", "user item -"),
        ("user,item,price,ratingValue", "{user},{item},2,{stars}", "user item - value"),
        ("user,item,category_id", "{user},{item},{stars}", "user item -"),
        ("user,item,weight_kg", "{user},{item},{stars}", "user item -"),
        ("user,item,a,b", "{user},{item},{stars},1", "user item - -"),
        ("line,user,item", "{n},{user},{item}", "- user item"),
    ],
)
def test_names_are_matched_by_their_words(write, header, row, roles):
    source = ra.read(write(text(header, row))).source
    named = list(zip(roles.split(), header.replace("\t", ",").split(","), strict=True))
    assert source.columns == {role: name for role, name in named if role != "-"}
    assert source.unused == [name for role, name in named if role == "-"]


@pytest.mark.parametrize(
    ("header", "row", "cause"),
    [
        ("", "{user},{day}T10:04:00Z,{item}", "Column 1 holds times.*2024-03-01T10.*item="),
        ("", "{unix},{user},{item}", "Column 0 holds times"),
        ("", "{user},{unix},{item},{stars}", "Column 1 holds times"),
        ("", "{n},{user},{item}", "Column 0 holds row numbers"),
        ("", "{n},{user},{item},{stars}", "Column 0 holds row numbers"),
        ("", "{user},0.{stars},{stars}", "fractions.*layout='wide'"),
        ("user_id,items", "{user},{item} 2 3 4", "lists.*layout='lists'"),
        ("user_id,item", '{user},"[{item}, 2]"', "lists"),
        ("user_id,products", "{user},tea;jam;figs;oil", "lists"),
        ("user,10,20", "{n},{stars},", "no item column.*layout='wide'"),
        ("buyer_user_id,seller_user_id,item", "{user},1,{item}", "Choose one with user="),
    ],
)
def test_what_cannot_be_ids_is_refused_by_its_cause(write, header, row, cause):
    with pytest.raises(ra.DataError, match=cause):
        ra.read(write(text(header, row)))


def test_a_named_column_is_taken_at_its_word(write):
    data = ra.read(write(text("", "{user},{day},{item}")), item=2)
    assert events_of(data)[0] == (1, 11, pd.Timestamp("2024-03-01"))
    assert ra.read(write(text("", "{unix},{item}")), user=0).user_ids[0] == 1_400_000_000


def test_a_test_part_with_one_row_a_user_has_no_row_numbers(write):
    assert len(ra.read(write(text("", "{n}\t{item}\t{stars}\t{unix}"))).users) == 30


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (",0,1,2", "{n},{user},{item},{stars}"),
        ("Unnamed: 0,0,1,2", "{n},{user},{item},{stars}"),
        ('"","V1","V2","V3"', '"{n}",{user},{item},{stars}'),
        (",user,item,rating", "{n},{user},{item},{stars}"),
        ("0,1,2", "{user},{item},{stars}.0"),
        ("0,1,2", "{user},{item},{stars}"),
    ],
)
def test_the_numbers_that_pandas_and_r_add_are_no_data(write, header, row):
    assert events_of(ra.read(write(text(header, row)))) == RATINGS


@pytest.mark.parametrize(
    ("header", "values", "likes"),
    [
        ("User_ID,Item_ID,Feedback\n", [8, 4, 8, 10, 2, 6], [8, 8, 10]),
        ("", [4, 2, 4, 0.5, 2.5, 4], [4, 4, 4]),
        ("", [1, 1, 2, 1, 5, 1], None),
        ("user,item,hours\n", [4, 5, 3, 5, 4, 1], None),
    ],
)
def test_ratings_are_told_from_amounts(write, header, values, likes):
    data = ra.read(write(header + "".join(f"1,{at + 9},{one}\n" for at, one in enumerate(values))))
    assert data.source.has_ratings == (likes is not None)
    threshold = liking_threshold(data)
    assert likes == (threshold and [one for one in values if one >= threshold])


def test_a_label_of_zero_is_no_like(write):
    data = ra.read(write("user_id,item_id,label\n1,a,1\n1,b,0\n2,b,0\n3,b,0\n2,a,1\n4,c,1\n"))
    assert ra.Popular().fit(data).recommend(4, k=1).item.tolist() == ["a"]


def test_a_view_without_a_quantity_is_an_event(write):
    data = ra.read(write("user,item,event,quantity\n1,a,view,\n1,a,buy,2\n2,b,buy,3\n"))
    assert events_of(data) == [(1, "a", 1), (1, "a", 2), (2, "b", 3)]


@pytest.mark.parametrize("nobody", ["(not set)", "-", "unknown", "<none>", "guest"])
def test_nobody_is_not_one_giant_customer(write, nobody):
    content = text("user,item", "{user},{item}") + text("", nobody + ",{item}")
    with pytest.warns(ra.DataWarning, match="30 of 60"):
        data = ra.read(write(content))
    assert (data.user_ids.tolist(), data.source.left_out) == ([1, 2, 3, 4, 5, 6], 30)


def reviews(write, **fields):
    records = (
        {"user_id": one["user"], "asin": one["item"]}
        | {name: spelling.format_map(one) for name, spelling in fields.items()}
        for one in EVENTS
    )
    return write("\n".join(map(json.dumps, records)), "reviews.jsonl")


def test_a_title_is_constant_for_its_item(write):
    data = ra.read(reviews(write, title="Review {n}"))
    assert (data.titles, data.source.unused) == (None, ["title"])
    assert ra.read(reviews(write, title="Thing {item}")).titles[0] == "Thing 11"
    assert ra.read(reviews(write, title="Review {n}"), title="title").titles[0] == "Review 0"


def test_of_two_times_the_exact_one_is_taken(write):
    data = ra.read(reviews(write, reviewTime="05 13, 2014", unixReviewTime="{unix}"))
    assert data.times[1] == np.datetime64(1_400_000_060, "s")


def test_a_catalogue_has_its_titles_found_or_chosen(write):
    log = write("user,item\n1,7\n")
    titles = write("product_id,manufacturer_id,label\n7,31,Tea\n", "titles.csv")
    assert ra.read(log, titles=titles).titles.tolist() == ["Tea"]
    titles = write("product_id,manufacturer_id,brand,label\n7,31,Acme,Tea\n", "titles.csv")
    with pytest.raises(ra.DataError, match=r"titles\.csv.*'manufacturer_id'.*title="):
        ra.read(log, titles=titles)
    assert ra.read(log, titles=titles, title="label").titles.tolist() == ["Tea"]


def test_an_order_has_one_hash_in_every_format(write):
    orders = ra.read(write("order_id,user,item\n17,1,a\n17,1,b\n18,1,a\n,1,a\n")).orders
    assert (orders[0] == orders[1] != orders[2], orders[3]) == (True, 0)
    assert orders[0] == 1568588710791152757  # Saved models hold it.
    for cells in ([17], [17.0], ["17"]):
        frame = pa.table({"user": [1], "item": ["a"], "bill": cells})
        assert ra.Interactions.from_frame(frame, order="bill").orders == orders[:1]
    assert ra.read(write("order_id,user,item\n17,1,a\n"), order=False).orders is None


@pytest.mark.parametrize(
    ("header", "row", "slip"),
    [
        ("user,item,review_score,shop", "{user},{item},{stars},x", "7,11,#VALUE!,x"),
        ("user,item,grade", "{user},{item},{stars}", "7,11,about 4"),
        ("user,item,shop,viewed_at", "{user},{item},x,{day}", "7,11,x,yesterday"),
    ],
)
def test_one_bad_cell_is_named_and_hides_no_column(write, header, row, slip):
    with pytest.raises(ra.DataError, match="line 32"):
        ra.read(write(text(header, row) + slip))


@pytest.mark.parametrize("slip", [6, 8, -1, 55])
def test_a_slip_makes_no_amounts_of_ratings_without_a_header(write, slip):
    data = ra.read(write(3 * text("", "{user},{item},{stars}") + f"7,11,{slip}"))
    with pytest.warns(ra.DataWarning, match=f"such as {slip}"):
        assert liking_threshold(data) == 4


@pytest.mark.parametrize("nobody", ["(not set)", "NULL", "\\N", "Grand Total"])
def test_nobody_is_no_customer_among_text_either(write, nobody):
    content = text("user,item", "U{user},{item}") + text("", nobody + ",{item}")
    with pytest.warns(ra.DataWarning, match="30 of 60"):
        assert len(ra.read(write(content)).users) == 6


def test_a_product_may_end_in_total(write):
    assert events_of(ra.read(write("user,item\n1,Paste Total\n"))) == [(1, "Paste Total")]


def test_a_user_0_with_further_rows_is_no_header(write):
    assert len(ra.read(write(text("0,1,2\n0,5,4", "{user},{item},{stars}")))) == 32
