"""`weblica tasks import`: other people's sets, and tables as they are really saved."""

import csv
import io
import json

import pytest
from hypothesis import given, settings, strategies as st

import weblica
from tests.support.command import invoke, refusal
from weblica.core.checks import singles
from weblica.core.io.text import Text
from weblica.tasks.answers import is_right
from weblica.tasks.formats.reader import sheet_rows
from weblica.tasks.merge import unique_ids

SITES = ("SHOPPING", "SHOPPING_ADMIN", "REDDIT", "GITLAB", "MAP", "WIKIPEDIA")


@pytest.fixture(autouse=True)
def no_site_variables(monkeypatch):
    for name in SITES:
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(f"WA_{name}", raising=False)


@pytest.fixture
def imported(tmp_path):
    """Takes paths and flags, bytes, and lists of rows. Gives the report and the tasks by id."""

    def run(*given):
        folder, arguments = tmp_path / str(len(list(tmp_path.iterdir()))), []
        folder.mkdir()
        for number, each in enumerate(given):
            content = "\n".join(map(json.dumps, each)).encode() if isinstance(each, list) else each
            if isinstance(content, bytes):
                (each := folder / f"set-{number}").write_bytes(content)
            arguments.append(each)
        done = invoke("tasks", "import", *arguments, "-o", folder / "out.jsonl", "--json")
        assert done.exit_code == 0, done.output
        said = json.loads(done.stdout)
        assert said["read"] == said["written"] + said["duplicates"] + said["unsupported"]
        return said, {task.id: task for task in weblica.load_tasks(folder / "out.jsonl")}

    return run


def test_every_shared_task_is_imported_once(imported, shared):
    files = sorted((shared / "tasks").glob("*.json*"))
    said, tasks = imported(*files, shared / "tasks/online-mind2web.json")
    assert (said["written"], said["duplicates"], said["unsupported"]) == (643 + 300 + 812 + 182 + 26, 300, 0)
    assert said["without_archive"] == 0
    assert tasks["online.0"].instruction != tasks["online.0-2"].instruction
    assert sum(task.source == "webvoyager" and bool(task.reference) for task in tasks.values()) == 143
    assert tasks["b7258ee05d75e6c50673a59914db412e"].band == "medium"


def test_only_golden_answers_beside_webvoyager_bind_the_judge(imported, shared):
    _, tasks = imported(shared / "tasks/webvoyager.jsonl")
    assert tasks["Allrecipes--3"].reference and not tasks["Allrecipes--0"].reference
    assert "Give its task file too" in refusal(2, "tasks", "import", shared / "tasks/webvoyager-answers.json")


def test_webarena_has_all_of_a_tasks_checks_or_none(imported, shared, monkeypatch):
    monkeypatch.setenv("GITLAB", "http://localhost:8023/")
    said, tasks = imported(shared / "tasks/webarena.json", "--site", "shopping_admin=localhost:7780/admin")
    assert said["unresolved_sites"].keys() == set(SITES) - {"GITLAB", "SHOPPING_ADMIN"}
    assert (tasks["0"].url, tasks["44"].checks[0].url) == (
        "http://localhost:7780/admin",
        "http://localhost:8023/dashboard/todos",
    )
    for row in json.loads((shared / "tasks/webarena.json").read_text()):
        task, evaluation = tasks[str(row["task_id"])], json.dumps(row["eval"])
        needs_judge = any(word in evaluation for word in ("func:", "fuzzy_match", "prep_actions"))
        assert bool(task.checks) != needs_judge == bool(task.rubric or task.reference), task.id
        assert "func:" not in task.model_dump_json() and "__" not in task.url + task.instruction
        if task.checks and (answers := row["eval"]["reference_answers"]):
            right = answers.get("exact_match") or ", ".join(answers["must_include"])
            checks = [check for check in singles(task.checks) if check.kind == "answer"]
            assert all(is_right(check, right.upper()) for check in checks), task.id
            assert not all(is_right(check, "I could not tell") for check in checks), task.id
    assert is_right(tasks["1"].checks[0], ' "sprite" ') and not is_right(tasks["1"].checks[0], "Sprite Ball")
    assert tasks["431"].instruction.count("http") == 3
    assert "no review about under water" in tasks["22"].reference and tasks["22"].instruction not in tasks["22"].facts


def arena(**evaluation):
    return {"task_id": 1, "intent": "Save it", "start_url": "__SHOPPING__", "eval": evaluation}


def test_a_webarena_task_waits_for_its_site(imported):
    said, _ = imported([arena(eval_types=["url_match"], reference_url="__SHOPPING__/a")])
    assert "--site SHOPPING=URL" in refusal(2, "eval", said["path"], "--policy", "idle", "-o", said["path"] + ".run")


def test_a_file_cannot_read_any_variable(imported, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "https://user:secret@db.example.com")
    _, tasks = imported([arena(eval_types=[]) | {"start_url": "https://example.com/?q=__DATABASE_URL__"}])
    assert "secret" not in tasks["1"].url


@pytest.mark.parametrize(("path", "reward"), [("/list/7", 1), ("/", 0)])
def test_webarena_checks_hold_on_a_live_site(imported, serve, path, reward):
    origin = serve({"/": "Home", "/list/7": "<input value=Oak>", "/saved": "<p>Salt &amp; Pepper</p><b>2</b>"})
    pages = [
        {
            "url": "last",
            "locator": "document.querySelector('input').value",
            "required_contents": {"exact_match": "oak"},
        },
        {"url": "__SHOPPING__/saved", "locator": "", "required_contents": {"must_include": ["Tea |OR| Salt & Pepper"]}},
        {"url": "last", "locator": "document.querySelector('b').outerText", "required_contents": {"exact_match": "2"}},
    ]
    row = arena(eval_types=["url_match", "program_html"], reference_url="__SHOPPING__/list", program_html=pages)
    with weblica.make(imported([row], "--site", f"SHOPPING={origin.url}")[1]["1"]) as env:
        env.reset()
        env.step({"do": "goto", "path": path})
        assert env.step({"do": "stop"})[1] == reward


@pytest.mark.parametrize(
    ("rubric", "sizes"),
    [
        ([{"id": 1, "description": "Kettle", "facts": ["steel", "cheap"]}, {"id": 2, "facts": ["warranty"]}], [2, 1]),
        ("One fact", [1]),
        (["a", "b", " "], [1, 1]),
        ([{"description": "a"}, {"description": "b"}], [1, 1]),
        ('[{"facts": ["a", "b"]}]', [2]),
        ([], []),
    ],
)
def test_webgym_rubrics_of_every_age(imported, rubric, sizes):
    row = {"task_id": 7, "task_name": "Find it", "website": "shop.example.com", "domain": "Shopping", "difficulty": 5}
    task = imported([row | {"definite_answer": "", "evaluator_reference": rubric}])[1]["7"]
    assert [len(group.facts) for group in task.rubric] == sizes and task.difficulty == (sum(sizes) or 5)
    assert (task.url, task.domain, task.reference) == ("https://shop.example.com/", "Shopping", None)


def test_duplicates_go_by_content_and_children_follow_their_parents(imported):
    def own(name, instruction, **fields):
        return {"id": name, "instruction": instruction, "url": "https://a.example/", **fields}

    said, tasks = imported(
        [own("t", "Find tea"), own("u", "Find milk")],
        [own("t", "Find jam"), own("t-2", "Find a jar", parent="t"), own("w", "Find a cow", parent="v")]
        + [own("v", "find  MILK", url="http://WWW.a.example"), own("x", "Find milk", url="https://b.example")],
        [own("rich", "Find tea", reference="Sencha")],
    )
    assert said["duplicates"] == 2 and tasks["rich"].reference == "Sencha"
    assert tasks[tasks["t-2"].parent].instruction == "Find jam" and tasks["w"].parent == "u"


@given(st.lists(st.sampled_from(["a", "a-2", "a-3", "a-2-2", "b"]), max_size=12))
@settings(derandomize=True, deadline=None, max_examples=50)
def test_ids_are_made_unique_and_none_is_lost(ids):
    unique = list(unique_ids(ids))
    assert len(set(unique)) == len(ids) and set(ids) <= set(unique)


KETTLE, CREME = "Find a kettle, steel; small", "Price of the\ncrème?"
ROWS = f'"{KETTLE}",https://a.example/\n"{CREME}",b.example\n'
SHEETS = {
    "bom and crlf": f"instruction,url\n{ROWS}".replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16 and tabs": f'Task\tWebsite\n{KETTLE}\ta.example\n"{CREME}"\tb.example'.encode("utf-16"),
    "sep and order": f'sep=;\nStart URL;Notes;GOAL\na.example;;"{KETTLE}"\nb.example;x;"{CREME}"\n;;\n'.encode(),
    "title and gaps": f"My tasks,\n,\n Instructions , Link \n\n{ROWS},\n".encode(),
    "no header": ROWS.encode(),
    "foreign header": f'Aufgabe;Adresse\n"{KETTLE}";a.example\n"{CREME}";b.example'.encode(),
    "joined": f"task,url\n{ROWS}\ufefftask,url\n{ROWS}".encode(),
    "json array": json.dumps([{"Task": KETTLE, "URL": "a.example"}, {"Task": CREME, "URL": "b.example"}]).encode(),
}


@pytest.mark.parametrize("name", SHEETS)
def test_a_table_gives_the_same_tasks_however_it_was_saved(imported, name):
    said, tasks = imported(SHEETS[name])
    assert [(task.instruction, task.url) for task in tasks.values()] == [
        (KETTLE, "https://a.example/"),
        (CREME, "https://b.example/"),
    ]
    assert not said["unsupported"] and tasks == imported(ROWS.encode())[1]


@given(st.lists(st.text('ab ,;"\n\t|é', min_size=1).filter(str.strip), min_size=1, max_size=5), st.sampled_from(",;\t"))
@settings(derandomize=True, deadline=None, max_examples=60)
def test_what_a_csv_writer_saves_is_read_back(instructions, delimiter):
    saved = io.StringIO()
    rows = [("task", "url"), *((instruction, "a.example") for instruction in instructions)]
    csv.writer(saved, delimiter=delimiter, lineterminator="\n").writerows(rows)
    table = Text(iter([saved.getvalue().encode()]), "t.csv")
    read = [row["instruction"] for _, row in sheet_rows(table, pytest.fail)]
    assert read == [instruction.strip() for instruction in instructions]


def test_rows_that_give_no_task_are_named_by_line_and_reason(imported):
    said, _ = imported(b'task,url\n"Two\nlines",a.example\nNo address,\nBad,nowhere\nTea, hot,a.example\n,a.example')
    lines = {reason[:24]: [place.split()[-1] for place in places] for reason, places in said["reasons"].items()}
    assert lines == {
        "it has no start URL": ["4"],
        "its start URL is not a w": ["5"],
        "it has more cells than t": ["6"],
        "it has no instruction": ["7"],
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"[]", "has no task"),
        (b'task,url\nTea,a.example\n"Open,a.example\nMore,b.example', "line 3: a quote"),
        (b"task\nFind tea", "line 1: there is no instruction beside a URL"),
        (b'[\n{"ques": "a", "web": "a.example"},\n{"ques": }]', "line 3 is not valid JSON"),
        (b'[\n{"ques": "a", "web": "a.example"},\n', "cut off"),
        (b'{"name": "package"}', "line 1: it is in no known format"),
        (b'{"goal": "a", "env": 3}', "not laid out"),
        (b"id,url\na1,a.example", "line 1: there is no instruction beside a URL"),
        (b'// mine\n[{"ques": "a", "web": "a.example"}]', "line 1 is not valid JSON"),
        (b"[" * 100_000, "nested too deeply"),
        (b"file\tsource\tnotes\na.jsonl\tx/y\twhole file\nREADME.md\tx/z\tcut", "headings file, source, notes do not"),
        (b"name,licence,home\nTea set,Apache-2.0,https://a.example", "headings name, licence, home do not"),
        (b"Find tea,tasks.jsonl\nFind more,notes.md", "there is no instruction beside a URL"),
        (b"PK\x03\x04", "workbook"),
        ("task,url\né,a.example\n".encode() + b"\xe9,b.example", "line 3 is not UTF-8"),
        (b'{"version": 3, "id": "a", "instruction": "b"}', "Upgrade"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_and_nothing_is_written(tmp_path, content, message):
    (tmp_path / "set").write_bytes(content)
    assert message in refusal(2, "tasks", "import", tmp_path / "set", "-o", tmp_path / "out.jsonl")
    assert not (tmp_path / "out.jsonl").exists()


def test_a_guessed_column_takes_hosts_but_no_file_names(imported):
    said, tasks = imported("Tea,bbc.co.uk\nMore,a.jsonl\nCake,localhost:81\nJam,10.0.0.1\nBun,пример.рф".encode())
    assert [task.instruction for task in tasks.values()] == ["Tea", "Cake", "Jam", "Bun"] and said["unsupported"] == 1


def test_a_difficulty_that_cannot_be_read_is_noted(imported):
    said, tasks = imported(b"task;url;level\na;a.example;2,0\nb;a.example;Hard\nc;a.example;#N/A")
    assert [task.difficulty for task in tasks.values()] == [2, 7, None] and "line 4" in said["warnings"][0]


def test_no_file_is_overwritten(tmp_path):
    (sheet := tmp_path / "set.csv").write_text(ROWS)
    assert "exists already" in refusal(2, "tasks", "import", sheet, "-o", sheet)
    assert sheet.read_text() == ROWS
