"""An archive of an `http://` site replays, though the browser now asks for that host by HTTPS alone."""

from tests.support.foreign import JSON, imported, response
from tests.support.steps import click, take

WIKI = "http://en.wikipedia.org"
"""On Chromium's HSTS preload list. Replay never contacts it."""
START = f"""<p>Main page <a id=tea href={WIKI}/wiki/Tea>Tea</a> <a id=login href=/login>Log in</a>
<a id=urn href=/wiki/Urn>Urn</a><p id=out></p><script src=http://static.example/site.js></script>"""
SCRIPT = b"fetch('http://api.example/count').then(answer => answer.text()).then(text => out.textContent = text)"


def wiki(folder):
    records = [
        response(f"{WIKI}/wiki/Main", START.encode()),
        response("http://static.example/site.js", SCRIPT, {"Content-Type": "text/javascript"}),
        response("http://api.example/count", b"42", JSON | {"Access-Control-Allow-Origin": WIKI}),
        response(f"{WIKI}/wiki/Tea", b"A drink"),
        response(f"{WIKI}/login", b"", {"Location": "https://en.wikipedia.org/login"}, 301),
    ]
    return imported(folder, b"".join(records))


def test_its_pages_show_with_their_scripts_and_data(tmp_path, make):
    env = make(wiki(tmp_path))
    observation, info = env.first
    assert observation.text.split() == ["Main", "page", "Tea", "Log", "in", "Urn", "42"] and not info["misses"]
    assert take(env, click("#tea"))[0].text == "A drink"


def test_what_it_lacks_is_a_miss_and_no_endless_redirect(tmp_path, make):
    env = make(wiki(tmp_path))
    for link in ("#urn", "#login"):
        env.reset()
        observation, info = take(env, click(link))
        assert observation.text.startswith("Not recorded") and len(info["misses"]) == 1


def test_an_https_site_gets_nothing_that_was_recorded_over_http(tmp_path, make):
    records = response("/", b"<a href=/old>Old</a>") + response("http://shop.example/old", b"Plain", at=1)
    assert take(make(imported(tmp_path, records)), click("a"))[0].text.startswith("Not recorded")
