"""Proof, on a small site whose drafts are each wrong in one way."""

import pytest

import weblica
from tests.support.steps import click, fill, goto, take
from weblica.env.blocking import run_blocking
from weblica.synth.pack import is_file_name, pack_site
from weblica.synth.proof import prove
from weblica.synth.site import Site, TaskDraft, draw_spec
from weblica.synth.skills import choose_skills, known_skills

FILES = {
    "index.html": """<title>Teas</title><h1>Open since 1998</h1><a id=sencha href=/tea/sencha>Sencha</a>
        <form action=/search><input name=q></form>
        <div style="position:relative"><a id=under href=/about.html>Under</a><div style="position:absolute;inset:0"></div></div>
        <a id=ghost href=/tea/sencha style="opacity:0">Ghost</a> <a id=dead href=/nowhere>Dead</a>
        <button id=crash onclick="missing()">Crash</button>
        <div style="height:100px;overflow:auto"><p style="height:400px">Terms</p><a id=terms href=/about.html>Agree</a></div>
        <p style="height:1800px"></p><a id=about href=/about.html>About</a><p id=foot>Lot 7731</p>""",
    "about.html": "<p id=staff>We are 14 people</p>",
    "search": "<a id=s href=/tea/sencha>Sencha</a> <a id=a href=/tea/assam>Assam</a> <a id=out href=/about.html>Basket</a>"
    "<button onclick=localStorage.wanted=1>Want</button>",
    "tea/sencha": "<p id=price>$12.50</p><button onclick=\"localStorage.cart='[&quot;sencha&quot;]'\">Add</button>",
    "tea/assam": "<p id=price>$9.00</p><button onclick=\"localStorage.cart='[&quot;assam&quot;]'\">Add</button>",
}
SEARCH = [fill("input", "tea"), {"do": "press", "key": "Enter"}]


def answer(expected, kind="number"):
    return {"checks": [{"kind": "answer", "type": kind, "expected": expected}], "answer": expected}


def at(url):
    return {"checks": [{"kind": "url", "url": url}]}


def script(expression):
    return {"checks": [{"kind": "script", "expression": expression}]}


DRAFTS = {
    "kept: far down": {"steps": [click("#about")], **answer("14"), "evidence": "#staff"},
    "kept: in a panel": {"steps": [click("#terms")], **at("/about.html")},
    "kept: searched": {"steps": [*SEARCH, click("#a")], "skills": ["search"], **answer("$9", "money")},
    "kept: read": {"skills": ["scroll"], **answer("7731"), "evidence": "#foot"},
    "kept: stored": {
        "steps": [click("#sencha"), click("button")],
        "near_miss": [*SEARCH, click("#a"), click("button")],
        "checks": [{"kind": "storage", "key": "cart", "value": ["sencha"]}],
    },
    "kept: searched, and then a link that every page has": {
        "steps": [*SEARCH, click("button"), click("#out")],
        "skills": ["search"],
        "checks": [{"kind": "storage", "key": "wanted", "value": 1}],
    },
    "duplicate": {"steps": [click("#about")], **at("/about.html")},
    "malformed": {"steps": [click("#about")], **answer("many")},
    "malformed: opens a page": {"checks": [{"kind": "text", "text": "15", "at": "/about.html"}]},
    "malformed: script": {"steps": [click("#about")], **script("document.title.includes(")},
    "skill not needed: linked": {"steps": [*SEARCH, click("#s")], "skills": ["search"], **answer("$12.50", "money")},
    "skill not needed: no typing": {"steps": [click("#sencha")], "skills": ["search"], **at("/tea/sencha")},
    "answer in the instruction: is it 15?": {"steps": [click("#about")], **answer("15")},
    "answer on the first page": {"steps": [click("#about")], **answer("1998")},
    "answer not shown": {"steps": [click("#about")], **answer("41")},
    "idle passes": {"steps": [click("#about")], **script("!localStorage.cart")},
    "idle passes: in time": {
        "steps": [click("#about")],
        **script("performance.now() > 8000 || location.pathname != '/'"),
    },
    "claim passes": {"steps": [click("#about")], **answer("yes", "text")},
    "near miss passes: early": {"steps": [click("#sencha"), click("button")], **script("location.pathname != '/'")},
    "near miss passes: any item": {
        "steps": [click("#sencha"), click("button")],
        "near_miss": [*SEARCH, click("#a"), click("button")],
        **script("localStorage.cart"),
    },
    "solution uses goto": {"steps": [goto("/tea/assam")], **at("/tea/assam")},
    "solution is stuck: covered": {"steps": [click("#under")], **at("/about.html?covered")},
    "solution is stuck: invisible": {"steps": [click("#ghost")], **at("/tea/sencha?ghost")},
    "solution is stuck: absent": {"steps": [click("#crash"), click("#none")], **at("/none")},
    "solution leaves the site": {"steps": [click("#dead")], **at("/nowhere")},
    "solution earns nothing": {"steps": [click("#sencha")], **at("/tea")},
}


@pytest.fixture(scope="module")
def proof(tmp_path_factory):
    drafts = [
        TaskDraft(**{"instruction": name, "skills": ["nav"], "facts": ["It is done"], **d})
        for name, d in DRAFTS.items()
    ]
    path = tmp_path_factory.mktemp("proof") / "teas.wacz"
    pack_site(Site("Teas", "tea", "plain", {name: text.encode() for name, text in FILES.items()}, drafts), path)
    return run_blocking(prove(path, drafts, known_skills().values()))


def test_each_draft_is_rejected_for_its_own_fault(proof):
    verdicts = {task.instruction: "kept" for task in proof.tasks} | {r.instruction: r.reason for r in proof.rejections}
    assert verdicts == {name: name.partition(":")[0] for name in DRAFTS}


def test_errors_and_missing_files_are_reported(proof):
    assert any("missing is not defined" in fault for fault in proof.faults)
    assert "no file for GET https://teas.example/nowhere" in proof.faults


def test_a_kept_solution_scrolls_as_a_person_would_and_earns_one(proof):
    assert [action.do for action in proof.tasks[0].solution] == ["scroll", "scroll", "scroll", "click", "stop"]
    assert proof.tasks[1].solution[0].x is not None
    for task in proof.tasks:
        with weblica.make(task) as env:
            env.reset()
            if task.solution[:-1]:
                take(env, *task.solution[:-1])
            assert env.step(task.solution[-1])[1:3] == (1, True)


@pytest.mark.parametrize("name", ["../x", "/etc/x", "a/../b", "a//b", "a\\b", "", ".env", "a b", "a?b", "x/", "a\n"])
def test_a_file_name_cannot_leave_its_site(name):
    assert not is_file_name(name)


def test_an_unknown_skill_lists_the_known_ones():
    assert [skill.name for skill in choose_skills(" Search,NAV,, nav", known_skills())] == ["nav", "search"]
    with pytest.raises(weblica.InputError, match="no skill 'serch'. Did you mean search.*nav, search, filter.*scroll"):
        choose_skills("nav,serch", known_skills())


def test_a_run_shares_out_the_skills_evenly():
    skills = choose_skills("all", known_skills())
    drawn = [skill.name for number in range(32) for skill in draw_spec(3, number, skills).skills]
    assert len(skills) == 16 and all(8 <= drawn.count(skill.name) <= 10 for skill in skills)
