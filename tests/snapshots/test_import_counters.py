"""An imported page that numbers its requests replays when the agent strays."""

import json

import pytest

from tests.support.foreign import JSON, entry, har, imported
from tests.support.panel import missed, panel, shown
from weblica.snapshots.format.reader import Snapshot

ASK = """let count = 0;
const ask = async what => {
  const draw = ++count, answer = JSON.parse(await text(`/api/${what}?draw=${draw}`));
  return answer.draw === draw ? answer.name : 'Out of turn';
}"""


def test_requests_are_answered_in_any_order_with_their_own_number(tmp_path, make):
    names = ["tea", "pot", "urn"]
    reads = [
        entry(f"/api/{name}?draw={number}", json.dumps({"draw": number, "name": name}), JSON, at=number)
        for number, name in enumerate(names, 1)
    ]
    start = entry("/", panel({name: f"ask('{name}')" for name in [*names, "jug"]}, ASK))
    env = make(imported(tmp_path, har(start, *reads)))
    assert [shown(env, name) for name in ("urn", "urn", "tea", "pot")] == ["urn", "urn", "tea", "pot"]
    assert missed(env, "jug")


def reads(*addresses, same=False):
    return [(address, {}, "The same" if same else address) for address in addresses]


def posts(*bodies):
    return [("/search", {"method": "POST", "sent": body}, str(body)) for body in bodies]


@pytest.mark.parametrize(
    ("requests", "expected"),
    [
        (reads("/a?rid=1", "/b?rid=2"), {"/a", "/b"}),
        (reads("/a?rid=1", "/a?rid=2", same=True), {"/a"}),
        (reads("/a?n=1", "/b?n=2", "/c?n=3"), {"/a", "/b", "/c"}),
        (reads("/a?turn=1", "/a?turn=2", "/b?turn=3", "/c?turn=4", same=True), {"/a", "/b", "/c"}),
        (reads("/a?rid=1", "/b?rid=2", "/", "/b?rid=1", same=True), {"/a", "/b"}),
        (posts({"q": "tea", "draw": 1}, {"q": "pot", "draw": 2}), {"/search"}),
        ([(f"/{n}", {"asked": {"X-Seq": str(n)}}, "Text") for n in (1, 2)], {"/1", "/2"}),
        (reads("/a?rid=1", "/news?rid=2", "/news?rid=3"), {"/a"}),
        (reads("/list?n=1", "/list?n=2", "/list?n=3"), set()),
        (reads("/list?n=1", "/list?n=2", same=True), set()),
        (reads("/a?n=1", "/b?n=2"), set()),
        (reads("/a?page=1", "/a?page=2", "/b?page=3", "/c?page=4", same=True), set()),
        (reads("/a?floor=1", "/b?floor=2", "/c?floor=3"), set()),
        (reads("/ticket?request_id=7", "/notes?request_id=7", "/ticket?request_id=8"), set()),
        ([(f"/item/{n}", {"method": "PUT", "sent": {"seq": n}}, "Moved") for n in (1, 2, 3)], set()),
    ],
)
def test_only_a_number_that_selects_nothing_gets_a_rule(tmp_path, requests, expected):
    entries = [
        entry(address, text, at=at, **more) if address == "/" else entry(address, text, JSON, at=at, **more)
        for at, (address, more, text) in enumerate([("/", {}, "Home"), *requests])
    ]
    with Snapshot(imported(tmp_path, har(*entries)).path) as snapshot:
        assert {rule.endpoint.partition(".example")[2] for rule in snapshot.rules.all} == expected
