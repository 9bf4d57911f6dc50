"""The list of `record --urls`, as people type and save it."""

import csv
import io

import pytest
from hypothesis import given, settings, strategies as st

from weblica.core.errors import InputError
from weblica.recorder.batch import file_name, read_list
from weblica.recorder.url_list import read_urls

A, B = "https://a.example/shop", "https://b.example/cart"
MAP = "https://maps.example/@52.5,13.4,12z"


def read(folder, content):
    (path := folder / "urls.txt").write_text(content, encoding="utf-8")
    warnings = []
    return [problem or url for url, problem in read_urls(path, warnings.append)], warnings


@pytest.mark.parametrize(
    "content",
    [
        f"{A}\tShop A\n{B},Shop B",
        f"{A},Shop\n{B},Cart",
        f"{A},Shop\n{B},the cart",
        f"{A};Laden, groß\n{B};Korb",
        f"{A}, shop\n{B}; cart",
        f"{A}, shop\n{B}, cart",
        f'"{A}",shop\n"{B}",cart',
        f"{A} Shop,Inc\n{B} Cart,Ltd",
        f"{A} Shop A\n{B}   the cart",
        f"{A} - my shop\n{B} | my cart",
        f"{A},St. Louis\n{B},Booking.com",
        f'"{A},Shop A"\n"{B}\tcart"',
        f"{A},商店\n{B},корзина",
        f"url,name\n{A},shop\n{B}",
        f"sep=;\nMeine Seiten\nName;Adresse;Rang\nLaden;{A};1\n;;\nKorb;{B};2",
        f"Name\tURL\nShop #1\t{A}\nBooking.com\t{B}\t# the second",
        f'"{A}","Shop, A"\n"{B}",cart',
        f'{A},"shop, a"\n{B}',
        f"1,{A}\n2,{B}",
        f"Shop A: {A}\nCart,{B}",
        f"1. {A}\n- {B}",
        "Shop a.example/shop\nb.example/cart Cart",
        f"* [Shop]({A})\n| Cart | {B} |",
        f"[\n  \"{A}\",\n  '{B}'\n]",
        f"<{A}>\n“{B}”",
        f"{A},,\n{B};",
        f"Sites, to record\n{A}\n{B}",
    ],
)
def test_other_columns_are_no_part_of_the_address(tmp_path, content):
    assert read(tmp_path, content)[0] == [A, B]


def test_a_host_ends_at_its_delimiter(tmp_path):
    found, _ = read(tmp_path, "a.example,shop\nhttps://b.example/;cart\nlocalhost:81\n[::1]:82")
    assert found == ["https://a.example/", "https://b.example/", "http://localhost:81/", "http://[::1]:82/"]


def test_an_address_with_a_comma_among_lines_with_names(tmp_path):
    found, warnings = read(tmp_path, f"{A},Shop A\n{B}/1,2")
    assert found == [A, f"{B}/1,2"] and "line 2 was read as one address" in warnings[1]


@pytest.mark.parametrize(
    "url",
    [
        MAP,
        "https://a.example/tags/red,green",
        "https://a.example/place/Paris,France",
        "https://a.example/wiki/Washington,_D.C.",
        "https://a.example/wiki/Rock_'n'_roll_(dance)",
        "https://a.example/news/7,114883,title.html",
        "https://a.example/cart;jsessionid=A1",
        "https://a.example/list?sort=price,DESC&ids=1,2|3",
        "https://a.example/web/2020/https://b.example/",
        "https://a.example/go?to=https://b.example/",
        "https://a.example/search?q=site:https://b.example/",
        "https://a.example/#/tags/a,b",
    ],
)
def test_an_address_keeps_its_own_delimiters(tmp_path, url):
    assert read(tmp_path, url) == ([url], [])
    assert read(tmp_path, f"{A}\n{url}\n{MAP}") == ([A, url, MAP], [])
    assert read(tmp_path, f'{A},Shop A\n{url}\tName\n"{url}",Name\n{url}  Name\n{url}')[0] == [A, url, url, url, url]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        (f"{A}?q=green tea", "' ' may begin a name"),
        ("https://a.example/my files/list.html", "' ' may begin a name"),
        (f"{A},my shop", "',' may begin a name"),
        (f"{A},3M Store", "',' may begin a name"),
        (f"{A}?id=1,Shop", "',' may begin a name"),
        (f"{A}, {B}", "several addresses"),
        ("a.example b.example", "several addresses"),
        ("htp://a.example", "not a web address"),
    ],
)
def test_a_line_in_doubt_is_named_and_costs_the_others_nothing(tmp_path, line, problem):
    (first, second), _ = read(tmp_path, f"{line}\n{B}")
    assert first.startswith("Line 1") and problem in first and second == B


@pytest.mark.parametrize("content", [f"{A},shop\n{B},cart", f"{A},shop\n{B},my cart", f"{A};1\n{B};2"])
def test_a_list_that_may_be_a_table_is_refused(tmp_path, content):
    with pytest.raises(InputError, match="second column or belong to the address"):
        read(tmp_path, content)


def test_what_was_left_out_is_said(tmp_path):
    found, (heading, column) = read(tmp_path, f"url,name\n{A},Shop\n{MAP},Map")
    assert found[0] == A and "more cells" in found[1]
    assert "line 1" in heading and f"line 2 as {A}" in column


def test_a_password_in_a_list_decides_no_name_and_is_in_no_message(tmp_path):
    first, second = (f"https://ada:{password}@a.example/" for password in ("hunter-7431", "hunter-9942"))
    (path := tmp_path / "urls.txt").write_text(f"{first}\n{second}\nftp://ada:hunter-7431@a.example/")
    kept, twin, bad = read_list(path).values()
    assert file_name(first) == file_name(second) and kept is None and "only in a password" in twin.reason
    assert "not a web address" in bad.reason and "hunter" not in bad.reason


@given(
    st.lists(st.tuples(st.text("aB1,;|/ ?"), st.text('aB1,;" é')), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
    st.booleans(),
)
@settings(derandomize=True, deadline=None, max_examples=100)
def test_a_spreadsheet_with_headings_is_read_back(tmp_path_factory, rows, delimiter, name_first):
    rows = [(f"{A}{path}x", name) for path, name in rows]
    saved = io.StringIO()
    csv.writer(saved, delimiter=delimiter).writerows(
        row[::-1] if name_first else row for row in [("url", "name"), *rows]
    )
    assert read(tmp_path_factory.getbasetemp(), saved.getvalue())[0] == [url for url, _ in rows]
