"""Checks in words, and the screens on which one failed."""

from typing import Literal

import pytest
from pydantic import BaseModel

from tests.support.scripted_judge import episode_on, live_task, screen
from weblica.core.actions import parse_action
from weblica.core.episode import Verdict
from weblica.report.checks import in_words
from weblica.report.failure import failed_check
from weblica.report.film import caption

SITE = "https://teas.example"
ADD = {"kind": "request", "url": "/add", "fields": {"form.tea": "Assam"}, "count": 1}
LONG = f"{SITE}/find?q={'x' * 300}"


def sentence(check):
    return "".join(f"[{text}]" if is_value else text for text, is_value in in_words(check))


@pytest.mark.parametrize(
    ("check", "words"),
    [
        (ADD, "The page sent [POST] [/add], with [form.tea] = [Assam], exactly [1]×"),
        ({"kind": "nothing_else", "allow": [{"url": "/a"}]}, "The page made no other write, apart from [POST /a]"),
        ({"kind": "text", "text": "{at}", "match": "absent", "at": "/x"}, "The page does not show [{at}], at [/x]"),
        ({"kind": "storage", "key": "cart", "value": []}, "The stored item [cart] is [[]]"),
        (
            {"kind": "answer", "type": "list", "expected": ["Oak", "Elm"], "ordered": True},
            "The answer is [Oak], [Elm], compared as [list], in this order",
        ),
        (
            {"kind": "any", "of": [{"kind": "url", "url": "/a", "match": "within"}, {"kind": "url", "url": "/b"}]},
            "The address is [/a] or below it. Or: The address is [/b]",
        ),
    ],
)
def test_a_check_is_put_into_words(check, words):
    assert sentence(live_task(checks=[check]).checks[0]) == words


def test_a_check_without_a_phrase_is_still_shown_whole():
    class Download(BaseModel):
        kind: Literal["download"] = "download"
        name: str

    assert sentence(Download(name="a.pdf")) == "The check “download” holds, with name [a.pdf]"


@pytest.mark.parametrize(
    ("number", "found", "screens"),
    [
        (1, "the text is not there", [6]),
        (1, f"GET {LONG[:200]} is not in the snapshot", [4]),
        (2, "it was sent 2 times", [1, 3]),
        (3, f"POST {SITE}/delete?id=2 was sent, which the task does not ask for", [2]),
        (3, "POST /delete was sent", [2, 3]),
        (3, "POST http://[ was sent", [6]),
        (4, "there is no such check", None),
    ],
)
def test_a_failure_is_placed_on_the_screens_that_sent_its_requests(number, found, screens):
    task = live_task(checks=[{"kind": "text", "text": "Thanks"}, ADD, {"kind": "nothing_else"}])
    verdict = Verdict(outcome="failure", by="checks", reason=f"Check {number} (kind) does not hold: {found}.")
    episode = episode_on([screen(n) for n in range(6)], verdict=verdict)
    sent = [
        {"writes": (f"POST {SITE}/add",)},
        {"writes": (f"POST {SITE}/delete?id=2",)},
        {"writes": (f"POST {SITE}/add?again", f"POST {SITE}/delete?id=3")},
        {"misses": (f"GET {LONG}"[:160],)},
        {},
    ]
    turns = [
        turn.model_copy(update={"screen": turn.screen.model_copy(update=requests)})
        for turn, requests in zip(episode.turns, sent, strict=True)
    ]
    failed = failed_check(task, episode.model_copy(update={"turns": turns}))
    assert (failed and (failed.found, failed.screens)) == (screens and (found, screens))


def test_keys_that_leave_no_ink_are_drawn():
    assert caption(parse_action({"do": "type", "text": "a\tb\n"}))[1] == "“a⇥b⏎”"
    assert caption(parse_action({"do": "press", "key": " "}))[1] == "Space"
