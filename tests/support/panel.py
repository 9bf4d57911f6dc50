"""A page of buttons, each of which runs one line of script and shows what came of it."""

from contextlib import contextmanager

import weblica
from tests.support.origin import Origin
from tests.support.steps import click, take

_HELPERS = """
const text = async (url, options) => (await fetch(url, options)).text();
const send = (method, url, data) =>
  text(url, {method, headers: {"Content-Type": "application/json"}, body: JSON.stringify(data)});
const post = (url, data) => send("POST", url, data);
const form = (fields) => { const data = new FormData(); for (const k in fields) data.append(k, fields[k]); return data; };
const run = async (work) => { try { out.textContent = await work(); } catch (error) { out.textContent = error; } };
"""


def panel(scripts, before=""):
    buttons = "".join(f"<button id={name}>.</button>" for name in scripts)
    wiring = "".join(
        f"document.getElementById('{name}').onclick = () => run(async () => {script});"
        for name, script in scripts.items()
    )
    return f"{buttons}<p>Result:<p id=out></p><script>{_HELPERS}{before};{wiring}</script>"


def presses(*names):
    return [click(f"#{name}") for name in names]


def press(env, *names):
    """What the last button showed, and that step's info."""
    observation, info = take(env, *presses(*names))
    return observation.text.partition("Result:")[2].strip(), info


def shown(env, *names):
    """What the last button showed, when none of them missed."""
    for name in names:
        result, info = press(env, name)
        assert info["misses"] == []
    return result


def missed(env, name):
    """The one miss that a button caused."""
    result, info = press(env, name)
    assert len(info["misses"]) == 1, result
    return info["misses"][0]


@contextmanager
def recording(tmp_path_factory, routes, *flows, **options):
    """For a whole module. The origin, which is stopped by then, is `recorded.origin`."""
    origin = Origin(routes)
    try:
        path, flows = tmp_path_factory.mktemp("site") / "site.wacz", [{"steps": steps} for steps in flows]
        recorded = weblica.record(origin.url, path, flows=flows, **options)
    finally:
        origin.stop()
    recorded.origin = origin
    yield recorded
