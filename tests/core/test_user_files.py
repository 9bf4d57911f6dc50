"""A file that a user gives is read as it was meant, or refused with the cause."""

import json
import os
import ssl
import subprocess
import tracemalloc
from pathlib import Path

import certifi
import pytest
from hypothesis import given, settings, strategies as st

import weblica
from tests.support.command import invoke, refusal
from weblica.cache.proxy.certificates import read_authorities, trusted_authorities
from weblica.core.errors import InputError
from weblica.core.flow import load_flow
from weblica.core.io.files import read_bytes
from weblica.core.io.storage_state import load_storage_state
from weblica.core.io.text import Text
from weblica.env.text.datasets import load_problems
from weblica.env.tools.search import passages
from weblica.env.tools.terminal import TerminalProblem
from weblica.recorder.batch import read_list
from weblica.synth.skills import known_skills
from weblica.tasks.rows import json_rows

TASK = {"id": "a", "instruction": "Look", "url": "https://a.example/"}
COOKIE = {"name": "sid", "value": "s3cret", "domain": "a.example", "path": "/"}
LEGACY = {"cp1251": "Найди чайник", "cp932": "お茶の値段は", "gbk": "查找水壶", "cp1252": "Find a café for £4"}


def questions(path, options=""):
    return [(problem.question, *problem.answer) for problem in weblica.make(f"qa:{path}{options}").problems]


def corpus(path):
    return [passage.text for passage in passages(Path(path))]


def skills(path):
    return known_skills([path])


def imported(*arguments):
    done = invoke("tasks", "import", *arguments, "-o", "out.jsonl", "--json")
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout), weblica.load_tasks("out.jsonl")


def saved(name, content):
    if not isinstance(content, str | bytes):
        content = json.dumps(content)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


READERS = {
    "flow.json": load_flow,
    "state.json": load_storage_state,
    "skills.json": skills,
    "tasks.jsonl": weblica.load_tasks,
    "urls.txt": read_list,
    "set.csv": questions,
    "set.jsonl": questions,
    "corpus.txt": corpus,
    "corpus.html": corpus,
    "corpus.jsonl": corpus,
    "ca.pem": lambda path: trusted_authorities(Path(path)),
}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("encoding", LEGACY)
def test_a_table_in_another_encoding_is_read_only_once_that_is_named(encoding):
    words = LEGACY[encoding]
    saved("t.csv", f"question;url;answer\r\n{words};a.example;{words}\r\n".encode(encoding))
    saved("marked.csv", "task,url\nThé,a.example".encode("utf-8-sig"))
    saved("other.jsonl", '{"task": "Tè", "url": "a.example"}')
    assert "line 2 is not UTF-8" in (said := refusal(2, "tasks", "import", "t.csv")) and "--encoding" in said
    _, tasks = imported("t.csv", "marked.csv", "other.jsonl", "--encoding", encoding)
    assert [task.instruction for task in tasks] == [words, "Thé", "Tè"]
    unmarked = saved("unmarked.csv", f"question;url\n{words};a.example\n".encode())
    assert "would garble" in refusal(2, "tasks", "import", unmarked, "--encoding", encoding)
    with pytest.raises(InputError, match=",encoding="):
        questions("t.csv")
    assert questions("t.csv", f",encoding={encoding}") == [(words, words)]


@pytest.mark.parametrize("encoding", ["ansi", "zlib"])
def test_an_unknown_encoding_is_refused(encoding):
    assert "no encoding" in refusal(2, "tasks", "import", saved("t.csv", "a,a.example"), "--encoding", encoding)


@pytest.mark.parametrize("name", READERS)
def test_no_reader_takes_what_is_not_unicode_text(name):
    bad = [(f"\n{words}".encode(encoding), "line 2 is not UTF-8.*Save it as") for encoding, words in LEGACY.items()]
    for content, message in [*bad, (bytes(64), "not text"), (b"PK\x03\x04", "workbook")]:
        with pytest.raises(InputError, match=message):
            READERS[name](saved(name, content))


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize(("size", "message"), [(3 << 30, "is larger than"), (60 << 20, "not text")])
def test_a_huge_file_is_refused_without_being_loaded(name, size, message):
    os.truncate(saved(name, b""), size)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            READERS[name](name)
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


def test_a_pipe_is_read_and_has_the_same_limit():
    with subprocess.Popen(["echo", json.dumps(TASK)], stdout=subprocess.PIPE) as writer:
        assert weblica.load_tasks(f"/dev/fd/{writer.stdout.fileno()}")[0].id == "a"
    with pytest.raises(InputError, match="larger than 2 MB"):
        read_bytes("/dev/zero", "file", 2 << 20)


def endless(start, filler):
    yield start
    for _ in range(20):
        yield filler * (1 << 20)
    pytest.fail("it was read on and on")


@pytest.mark.parametrize(
    ("start", "filler", "message"),
    [(b"aaaa", b"a", "not valid JSON"), (b'{"id": "', b"a", "more than 2 MB"), (b'{"id": [', b"1,", "more than 2 MB")],
)
def test_one_giant_line_is_not_read_to_its_end(start, filler, message):
    with pytest.raises(InputError, match=message):
        list(json_rows(Text(endless(start, filler), "f"), 2 << 20))
    with pytest.raises(InputError, match="line 1 is longer than 16 MB"):
        list(Text(endless(start, filler), "f").lines())


def in_chunks(content, size):
    return Text((content[place : place + size] for place in range(0, len(content), size)), "f")


def test_a_set_on_one_line_may_be_longer_than_a_row():
    rows = [{"question": "Q"}] * 100
    assert len(list(json_rows(in_chunks(json.dumps(rows).encode(), 64), 200))) == 100
    assert list(json_rows(in_chunks(json.dumps({"data": rows}).encode(), 64), 200)) == [(1, {"data": rows})]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text('aé😀"\\\n'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab"), inner, max_size=3),
)


@given(
    st.lists(VALUES, max_size=4),
    st.integers(4, 40),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([None, 1]),
    st.booleans(),
)
@settings(derandomize=True, deadline=None, max_examples=100)
def test_rows_and_their_lines_do_not_depend_on_the_chunks(values, size, encoding, newline, indent, escaped):
    content, expected = "", []
    for value in values:
        expected.append((content.count("\n") + 1, {"value": value}))
        content += json.dumps({"value": value}, indent=indent, ensure_ascii=escaped) + "\n"
    assert list(json_rows(in_chunks(content.replace("\n", newline).encode(encoding), size))) == expected


@pytest.mark.parametrize("size", [4, 9, 1000])
def test_a_fault_has_its_line_and_column_whatever_the_chunks(size):
    with pytest.raises(InputError, match=r"line 2 is not valid JSON \(Expecting value: column 21\)"):
        list(json_rows(in_chunks(b'{"a": 1}\n{"a": 2}, {"other": }\n{"a": 3, "more": "text"}\n', size)))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("flow.json", {"start_url": "/a", "steps": []}, "start_url: .*mean start"),
        ("flow.json", {"url": "/a", "steps": []}, "url: .*mean start"),
        ("flow.json", {"Steps": []}, "Steps: .*mean steps"),
        ("flow.json", {"steps": [], "colour": 1}, "colour: .*fields are version, name, start, steps"),
        ("flow.json", {"steps": [{"do": "back", "expected": "a"}]}, "step 1: expected: .*mean expect"),
        ("flow.json", {"steps": [{"do": "fill", "txt": "a"}]}, "step 1: fill: txt: .*mean text"),
        ("flow.json", {"start": "a.example/shop", "steps": []}, "may be a host or a path"),
        ("flow.json", {"version": "2", "steps": []}, "version 2.*Upgrade"),
        ("flow.json", {"version": "one", "steps": []}, "no whole number"),
        ("flow.json", '{"start": "/a", "steps": [], "start": "/b"}', "'start' twice"),
        ("flow.json", '{"steps": [], "version": 1' + "0" * 5000 + "}", "endless number"),
        ("tasks.jsonl", {"id": "a", "instuction": "b"}, "instuction: .*mean instruction"),
        ("tasks.jsonl", TASK | {"check": []}, "check: .*mean checks"),
        ("tasks.jsonl", TASK | {"checks": [{"kind": "answer", "expect": "1"}]}, "expect: .*mean expected"),
        ("tasks.jsonl", TASK | {"checks": [{"kind": "any", "of": [{"kind": "url", "URL": "/"}]}]}, "mean url"),
        ("tasks.jsonl", TASK | {"snapshot": {"path": "a", "digset": ""}}, "digset: .*mean digest"),
        ("tasks.jsonl", TASK | {"clock": 20260110}, "clock: write it as"),
        ("tasks.jsonl", '\n{"instruction": "a", "checks": [], "checks": []}', "line 2 has the key 'checks' twice"),
        ("state.json", {"cookies": [], "origin": []}, "origin: .*mean origins"),
        ("state.json", {"cookies": [COOKIE | {"httponly": True}]}, "httponly: .*mean httpOnly"),
        ("state.json", {"cookies": [COOKIE | {"expires": "soon"}]}, "cookies.0.expires"),
        ("state.json", {"origins": [{"origin": "https://a.example", "localstorage": []}]}, "mean localStorage"),
        ("state.json", [COOKIE], "neither cookies nor origins"),
        ("skills.json", {"skills": [], "verison": 1}, "verison: .*mean version"),
        ("skills.json", {"skills": [{"name": "a", "descripton": "b"}]}, "skill 1: descripton: .*mean description"),
        ("skills.json", {"skills": [{"name": "a", "description": "b", "actions": ["clik"]}]}, "no action 'clik'"),
        ("skills.json", {"skills": [{"name": name, "description": "b"} for name in "aA"]}, "skill a twice"),
        ("set.csv", "question,answer,Answer\nQ,1,2", "'answer' twice"),
        ("set.csv", "Q,1\nquestion,answer\nR,2", "line 1 stands above the headings"),
        ("set.csv", "question,answer\n" + "Q" * 200_000 + ",1", "line 2: a cell has more than"),
        ("set.jsonl", {"question": "Q", "answer": 1, "Answer": 2}, "'answer' twice"),
        ("corpus.jsonl", '{"text": "a"}\n{"txet": "b"}', "line 2 has no column text.*txet"),
        ("ca.pem", b"\x30\x82\x03\xff", "not PEM"),
        ("ca.pem", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----", "damaged"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_what_would_be_misread_is_refused_by_name(name, content, message):
    with pytest.raises(InputError, match=message) as refused:
        READERS[name](saved(name, content))
    assert name in str(refused.value) and COOKIE["value"] not in str(refused.value)


@pytest.mark.parametrize("version", [1, "1", 1.0, "1.0", " v1", None])
def test_a_version_is_read_however_it_is_written(version):
    assert load_flow({"version": version, "steps": []}).version == 1
    assert weblica.load_tasks(saved("t.jsonl", TASK | {"version": version}))[0].id == "a"
    assert "map" in skills(saved("s.json", {"version": version, "skills": [{"name": "Map", "description": "Pan."}]}))


def test_a_number_in_place_of_a_text_keeps_its_spelling():
    flow = load_flow(saved("f.json", '{"steps": [{"do": "fill", "text": 3.10}, {"do": "wait", "seconds": 1.50}]}'))
    assert (flow.steps[0].action.text, flow.steps[1].action.seconds) == ("3.10", 1.5)
    checks = '[{"kind": "text", "text": 12.50}, {"kind": "storage", "key": "k", "value": 2.50}]'
    [task] = weblica.load_tasks(saved("t.jsonl", f'{json.dumps(TASK)[:-1]}, "checks": {checks}}}'))
    weblica.save_tasks("again.jsonl", [task])
    assert (task.checks[0].text, task.checks[1].value) == ("12.50", 2.5) and weblica.load_tasks("again.jsonl") == [task]


@pytest.mark.parametrize("start", ["/a.example", "shop/tea", "index.php?page=2", "index.php/Tea", "http://a.example/"])
def test_a_start_that_is_clear_is_kept(start):
    assert load_flow({"start": f" {start}", "steps": []}).start == start


def test_what_playwright_and_devtools_save_is_a_storage_state():
    cookie = COOKIE | {"expires": -1, "httpOnly": True, "sameSite": "Lax", "_crHasCrossSiteAncestor": False}
    origin = {"origin": "https://a.example", "localStorage": [{"name": "k", "value": " v"}], "indexedDB": [{"a": 1}]}
    state = load_storage_state({"cookies": [cookie | {"size": 9}], "origins": [origin], "credentials": []})
    assert (state.cookies, state.origins) == ([cookie], [origin])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_certificate_as_it_is_pasted_and_saved(encoding):
    end = "-----END CERTIFICATE-----"
    clean = read_authorities(Path(certifi.where())).partition(end)[0] + end + "\n"
    pasted = "# Zertifikat für uns\n" + clean.replace("\n", " \r\n    ")
    assert read_authorities(Path(saved("ca.pem", pasted.encode(encoding)))) == clean
    assert len(ssl.create_default_context(cadata=clean).get_ca_certs()) == 1


def test_a_page_in_a_corpus_has_the_encoding_that_it_declares():
    assert corpus(saved("a.html", '<META CHARSET="windows-1251"><p>чай'.encode("cp1251"))) == ["чай"]
    assert corpus(saved("b.html", "<p>Write charset=latin1 for thé")) == ["Write charset=latin1 for thé"]


@pytest.mark.parametrize(
    "content",
    [
        'sep=;\nquestion;answer\nA, b?;"1,5"\nC;2',
        '\nMy questions, 2026;\n;\n Question ; Answer\nA, b?; "1,5"\nC;2;\n',
        'question,answer\n"A, b?","1,5"\n\ufeff"question","answer"\nC,2',
    ],
)
def test_a_data_set_as_spreadsheets_save_it(content):
    assert questions(saved("set.csv", content)) == [("A, b?", "1,5"), ("C", "2")]


def test_a_misspelt_optional_column_of_a_data_set_is_refused():
    row = {"question": "Q", "check": "true", "set_up": "touch a", "solutions": []}
    with pytest.raises(InputError, match="'set_up', but no setup"):
        load_problems([row], TerminalProblem, None, None, {})
    assert load_problems([row], TerminalProblem, None, None, {"setup_key": "set_up"})[0].setup == "touch a"


def test_rows_with_different_answers_are_no_duplicates():
    rows = ["Tea?,a.example,,Food", "Tea?,a.example,4,", "tea?,a.example,5,", "Tea?,a.example,5,", "Tea?,a.example,4,"]
    said, tasks = imported(saved("t.csv", "\n".join(["question,url,answer,domain", *rows])))
    assert [(task.reference, task.domain) for task in tasks] == [("4", "Food"), ("5", None)]
    assert said["duplicates"] == 3 and tasks[1].id in said["warnings"][0]


def test_a_duplicate_with_checks_does_not_cost_a_task_its_reference():
    checked = TASK | {"checks": [{"kind": "url", "url": "/"}]}
    _, [task] = imported(saved("t.json", [TASK | {"reference": "Tea"}, checked]))
    assert task.reference == "Tea" and task.checks


def test_labels_are_counted_without_case_and_spacing():
    labels = ["FOOD", "food", "food ", "Home  office", "home office"]
    tasks = [
        weblica.Task(**TASK | {"id": n, "domain": each, "skills": ["Nav", "nav"]}) for n, each in enumerate(labels)
    ]
    weblica.save_tasks("t.jsonl", tasks)
    stats = json.loads(invoke("tasks", "stats", "t.jsonl", "--json").stdout)
    assert stats["domain"] == {"food": 3, "Home  office": 2} and stats["skill"] == {"nav": 5}


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("task,url,anwser\nTea,a.example,4", "anwser (did you mean answer?)"),
        ([{"task": "Tea", "url": "a.example", "anwser": 4}], "anwser (did you mean answer?)"),
        ("Jam,b.example\ntask,url\nTea,a.example", "stand above the headings, and were not read: 1"),
    ],
)
def test_what_an_import_leaves_out_is_named(content, note):
    said, _ = imported(saved("set", content))
    assert note in said["warnings"][0]


def test_misspelt_checks_are_not_imported_as_a_spare_column():
    assert "did you mean checks" in refusal(2, "tasks", "import", saved("t.jsonl", TASK | {"chekcs": []}))


def test_known_headings_count_beside_a_misspelt_one():
    _, [task] = imported(saved("t.csv", "id,intruction,url,answer\nt1,Find tea,a.example,Sencha"))
    assert (task.id, task.instruction, task.reference) == ("t1", "Find tea", "Sencha")


def test_a_table_that_was_joined_on_has_its_own_columns():
    content = "task,url,answer,id\nTea,a.example,4,t1\ntask,url,id,answer\nJam,a.example,t2,5\n#NAME?,a.example,t3,6"
    said, tasks = imported(saved("t.csv", content))
    assert [(task.id, task.reference) for task in tasks] == [("t1", "4"), ("t2", "5")]
    assert ["spreadsheet's error" in reason for reason in said["reasons"]] == [True]
