"""Rate limits and tests for humans (R1)."""

import time
from email.utils import formatdate

import pytest
from aiohttp import web

import weblica
from tests.support.origin import page
from tests.support.steps import click, goto, take
from weblica.cache.record.bot_walls import is_bot_wall
from weblica.env.web.blocked import pause_before_retry

CHALLENGE = "<title>One moment</title><h1>Please prove you are human</h1><input type=checkbox onclick=fetch('/solved')>"


def limited_once(content, body="slow down"):
    answers = iter([web.Response(status=429, text=body, headers={"Retry-After": "1"})])
    return lambda _: next(answers, content)


@pytest.mark.parametrize("status", [200, 403])
def test_a_blocked_start_page_fails_the_recording(serve, record, tmp_path, status):
    origin = serve({"/": lambda _: page(CHALLENGE, status=status)})
    with pytest.raises(weblica.WeblicaError, match="is blocked: the site asks for proof"):
        record(origin)
    assert not list(tmp_path.iterdir()) and "GET /solved" not in origin.requests


def test_a_rate_limit_is_waited_out_in_a_flow(serve, record, make):
    origin = serve({"/": limited_once("<a href=/next>on</a>", body=""), "/next": limited_once("the next page")})
    recorded = record(origin, [click("a", "the next page")])
    assert recorded.check.ok and not recorded.warnings
    assert take(make(recorded), click("a"))[0].text == "the next page"


def test_a_long_rate_limit_is_not_waited_for(serve, record):
    origin = serve({"/": lambda _: web.Response(status=429, text="no", headers={"Retry-After": "3600"})})
    with pytest.raises(weblica.WeblicaError, match="is blocked: .*429"):
        record(origin)
    assert origin.requests.count("GET /") == 1


def test_the_explorer_names_blocked_pages_and_only_those(serve, record, make):
    pages = {
        "/guarded": CHALLENGE,
        "/widget": "<h1>Hetkinen</h1><div class=cf-turnstile></div><input name=trap style='display:none'>",
        "/busy": limited_once("worth the wait"),
        "/staff": lambda _: page("Forbidden", status=403),
        "/shop": "<script src=/recaptcha/api.js></script><h1>Our teas</h1>",
        "/contact": "<input name=name><textarea></textarea><p>Verify you are human</p>",
        "/essay": "Why must you prove you are human? " + "It is a long story. " * 80,
    }
    origin = serve({"/": "".join(f"<a href={path}>{path}</a> " for path in pages), **pages})
    recorded = record(origin, explore=10, rate=1000)
    assert (
        recorded.blocked == [f"{origin.url}/guarded", f"{origin.url}/widget"] and "GET /solved" not in origin.requests
    )
    assert len(recorded.warnings) == 2 and "/guarded is blocked" in recorded.warnings[0]
    env = make(recorded)
    assert take(env, goto("/guarded"))[1]["misses"]
    assert take(env, goto("/busy"))[0].text == "worth the wait"
    assert take(env, goto("/staff"))[0].text == "Forbidden"


WIDGET, SCRIPT = "<div class=g-recaptcha></div>", "<script src=https://js.hcaptcha.com/1/api.js></script>"


@pytest.mark.parametrize(
    ("status", "header", "body", "is_wall"),
    [
        (202, ("x-amzn-waf-action", "challenge"), "", True),
        (200, None, f"<h1>Hetkinen</h1><form>{WIDGET}<button>Jatka</button></form>", True),
        (200, None, "<img src=/captcha.png><input name=answer>", True),
        (200, None, "<iframe src=https://geo.captcha-delivery.com/c></iframe>", True),
        (403, None, SCRIPT, True),
        (200, None, "Bitte bestätigen Sie, dass Sie kein Roboter sind.", True),
        (200, None, "あなたが人間であることを確認してください", True),
        (200, None, f"{SCRIPT}<h1>Our teas</h1><div class=grecaptcha-badge></div>", False),
        (200, None, f"<input name=user>{WIDGET} I'm not a robot", False),
        (403, None, f"<input type=password>{WIDGET}{SCRIPT}", False),
        (200, None, f"{WIDGET}{'Tea is a drink. ' * 80}", False),
        (403, None, "Forbidden", False),
    ],
)
def test_a_wall_is_known_by_its_structure_or_by_its_words(status, header, body, is_wall):
    headers = (("Content-Type", "text/html"), *[header] * bool(header))
    assert is_bot_wall(status, headers, body.encode()) == is_wall


def test_a_wall_is_read_in_its_own_charset():
    headers = (("Content-Type", "text/html; charset=windows-1251"),)
    assert is_bot_wall(200, headers, "Подтвердите, что вы не робот.".encode("cp1251"))


def test_pauses_follow_retry_after_and_grow():
    assert [pause_before_retry("", attempt) for attempt in range(4)] == [1, 2, 4, None]
    assert [pause_before_retry(asked, 0) for asked in ("30", "soon", "1.2.3", "9999")] == [30, 1, 1, None]
    assert pause_before_retry(formatdate(time.time() + 86_400, usegmt=True), 0) is None
