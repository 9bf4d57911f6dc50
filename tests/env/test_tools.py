import json
import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import msgpack
import psutil
import pytest
from aiohttp import web
from hypothesis import given, settings, strategies as st

import weblica
from tests.support.command import invoke, refusal, until
from tests.support.problems import env_on, written
from tests.support.scripted_model import ScriptedModel, prompt_of
from weblica.env.tools.calls import first_call
from weblica.report.run import write_report
from weblica.rollout.runs.store import Run

DATABASE = [sys.executable, str(Path(__file__).with_name("database_server.py"))]
TAGS = ("python", "shell", "search", "tool_call")


def quiz(*tools, **options):
    return env_on("qa", {"question": "Which?", "answer": "tea"}, tools=tools, **options)


def mcp_call(name, **arguments):
    return f"<tool_call><tool_name>{name}</tool_name><arguments>{json.dumps(arguments)}</arguments></tool_call>"


def evaluated(script, *arguments):
    with ScriptedModel(script) as server:
        done = invoke("eval", *arguments, "--model", "scripted", "--base-url", server.url, "--json")
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("So <search>a</search> and <python>b</python>", ("search", "a", "")),
        ("```python\r\nprint(1)\r\n```\r\n<shell>ls</shell>", ("python", "print(1)\r\n", "")),
        ("```text\nx\n```\nthen ```python\ny\n```", ("python", "y\n", "")),
        ("<tool_call>\n<tool_name> now </tool_name>\n</tool_call>", ("tool_call", "", "now")),
        ('<tool_call>{"name": "computer_use"}</tool_call>', None),
        ("</python> <python>never closed", None),
    ],
)
def test_the_first_call_counts(reply, expected):
    call = first_call(reply, TAGS, fenced_python=True)
    assert (call and call[2:]) == expected


def test_off_a_page_qwens_form_calls_a_function_and_a_broken_one_names_none():
    texts = '{"name": "add", "arguments": {"a": 1}}', '{"name": "add", "arguments": "{}"}', "add(1)", "[]"
    calls = [first_call(f"<tool_call>{text}</tool_call>", TAGS, on_page=False) for text in texts]
    assert [call[3:] for call in calls] == [('{"a": 1}', "add"), ("{}", "add"), ("add(1)", ""), ("[]", "")]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["<python>", "</python>", "<search>", "</search>", "```", "python", "\n", "x"])))
def test_a_reply_cut_after_its_call_is_the_same_call(parts):
    if call := first_call(reply := "".join(parts), TAGS, fenced_python=True):
        assert first_call(reply[: call.end], TAGS, fenced_python=True) == call


def test_uses_are_limited_and_paid_and_each_episode_starts_afresh():
    with quiz("python", "shell", max_tool_uses=3, tool_reward=-0.25, tool_success_reward=1) as env:
        assert "3 times" in env.reset()[0]
        output, reward, _, _, info = env.step("Look. <shell>echo tea > note</shell> It says coffee.")
        assert (reward, info["parsed_action"]) == (0.75, "Look. <shell>echo tea > note</shell>")
        assert env.step("<python>1 / 0</python>")[1] == -0.25
        output, _, _, _, info = env.step("<python>\n```python\nprint(open('note').read())\n```\n</python>")
        assert output.startswith("tea\n\nThat was your last")
        assert (info["tool_use_counter"], info["tool_success_counter"]) == (3, 2)
        assert env.step("<shell>ls</shell> <answer>tea</answer>")[1:3] == (1, True)
        env.reset()
        assert env.step("<shell>ls</shell>")[0] == "[Nothing was printed.]"


def test_eval_runs_a_maths_set_with_and_without_python(tmp_path):
    products = [(987654, 321987), (123457, 765431)]
    sums = written(tmp_path / "sums.jsonl", *({"question": f"{a} * {b}?", "answer": a * b} for a, b in products))

    def model(body):
        first, *later = (message["content"] for message in body["messages"])
        if later:
            return f"\\boxed{{{later[-1]}}}"
        return f"<python>print({first.partition('?')[0]})</python>" if "<python>" in first else "\\boxed{1000000}"

    alone = evaluated(model, f"math:{sums}", "-o", tmp_path / "alone")
    helped = evaluated(model, f"math:{sums}", "--tool", "python", "-o", tmp_path / "helped")
    assert [(run["success"], run["mean_steps"]) for run in (alone, helped)] == [(0, 1), (2, 2)]


def test_eval_runs_a_database_task_through_an_mcp_server_that_a_run_never_starts_again(tmp_path):
    questions = written(tmp_path / "orders.jsonl", {"question": "How much tea was ordered?", "answer": "49"})
    starts = tmp_path / "starts"
    command = shlex.join(
        ["sh", "-c", f"echo >> {starts}; exec {shlex.join(DATABASE)} # https://me:hunter2@db/?key=hunter2"]
    )

    def model(body):
        said = prompt_of(body)
        assert "query: Runs one SQL statement" in said
        if total := re.search(r"\[\((\d+),\)\]", said):
            return f"<answer>{total[1]}</answer>"
        return mcp_call(
            "query", sql=f"select sum(amount) from {'orders' if 'no such' in said else 'sales'} where item = 'tea'"
        )

    result = evaluated(model, f"qa:{questions}", "--tool", f"mcp:{command}", "-o", run := tmp_path / "run")
    assert (result["success"], result["mean_steps"]) == (1, 3)
    assert not [
        child
        for child in psutil.Process().children(recursive=True)
        if child.status() != "zombie" and DATABASE[1] in child.cmdline()
    ]
    stored = (run / "run.json").read_text()
    assert "database_server.py" in stored and "hunter2" not in stored
    starts.unlink()
    assert "without tools" in refusal(2, "rerun", run)
    write_report([run], tmp_path / "report.html")
    assert not starts.exists()


@pytest.mark.long
def test_an_mcp_server_at_a_url():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
    with quiz(f"mcp:http://127.0.0.1:{port}/mcp") as env, subprocess.Popen([*DATABASE, str(port)]) as server:
        try:
            until(psutil.Process(server.pid).net_connections, "the server")
            env.reset()
            assert env.step(mcp_call("query", sql="select count(*) from orders"))[0] == "[(4,)]"
            assert env.step(mcp_call("drop"))[0] == "There is no tool 'drop'."
            assert env.step("<tool_call>query()</tool_call>")[0].startswith("Write a call as <tool_call><tool_name>")
            assert "one JSON object" in env.step(mcp_call("query").replace("{}", "[1"))[0]
        finally:
            server.kill()
        server.wait()
        with pytest.raises(weblica.EnvError, match="The MCP server http.* failed"):
            env.step(mcp_call("query", sql="select 1"))


@pytest.mark.long
def test_an_mcp_server_that_dies_is_no_failure_of_the_model(tmp_path):
    options = {"tools": [f"mcp:{shlex.join(DATABASE)}"]}
    result = weblica.evaluate("qa:sample", lambda _: mcp_call("crash"), tmp_path / "run", limit=1, options=options)
    assert (result.env_error, result.failure) == (1, 0)


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["--tool", "perl"], 2, "Give python, shell, search:"),
        (["--tool", "search:"], 2, "Give python, shell, search:"),
        (["--tool", "shell", "--tool", "Shell"], 2, "given twice"),
        (["--max-tool-uses", "3"], 2, "there are none"),
        (["--tool", "search:."], 2, "no text to search"),
        (["--tool", "search:absent"], 2, "absent: there is no such folder"),
        (["--tool", "mcp:'open"], 2, "Quote it"),
        (["--tool", "mcp:./absent"], 1, "No such file"),
        (["--tool", "mcp:sh -c 'echo no database >&2'"], 1, "said 'no database'"),
    ],
)
def test_a_tool_that_cannot_work_stops_eval_before_it_begins(arguments, status, said, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert said in refusal(status, "eval", "qa:sample", "--policy", "idle", *arguments)
    assert not list(tmp_path.iterdir())


def test_search_over_a_folder(tmp_path):
    (tmp_path / "tea.MD").write_text("Oolong is brewed at 90 degrees. " + "Filler words. " * 200, encoding="utf-16")
    (tmp_path / "pot.html").write_text("<title>Pots</title><script>oolong</script><p>A <b>c</b>lay pot<p>for café")
    (tmp_path / ".hidden.txt").write_text("oolong")
    written(tmp_path / "corpus.jsonl", {"contents": "Cups\nA clay cup."}, {"title": "Tins", "text": "A tin."})
    written(tmp_path / "more.jsonl", {"Title": "Tokyo", "Content": "東京は日本の首都です。"})
    with quiz(f"search:{tmp_path}", max_tool_uses=20) as env:
        env.reset()

        def titles(query):
            return re.findall(r"Title: (.*?)\)", env.step(f"<search>{query}</search>")[0])

        assert (titles("brewing oolong"), titles("首都")) == (["tea.MD"], ["Tokyo"])
        assert titles('clay" AND NOT (cafe*') == ["Pots, pot.html", "Cups"]
        assert (titles("tins"), titles("coffee"), titles("?"), len(titles("filler"))) == (["Tins"], [], [], 3)


def test_search_breaks_ties_by_order_and_loads_no_plugin_of_sqlite_utils(tmp_path, monkeypatch):
    monkeypatch.setattr("sqlite_utils.db.ensure_plugins_loaded", lambda: pytest.fail("plugins were loaded"))
    corpus = written(tmp_path / "corpus.jsonl", *({"title": title, "text": "Tea."} for title in (7, 3, 9, 1)))
    with quiz(f"search:{corpus}") as env:
        env.reset()
        assert re.findall(r"Title: (.*?)\)", env.step("<search>words:tea</search>")[0]) == ["7", "3", "9"]


def test_sqlite_utils_is_not_imported_without_a_search():
    code = "import sys, weblica; weblica.make('qa:sample').reset(); sys.exit('sqlite_utils' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_search_at_a_retrieval_server(serve):
    async def retrieve(request):
        asked = msgpack.unpackb(await request.read())
        found = [{"document": {"contents": f"Tea\n{asked['query']} {n}"}, "score": 1} for n in range(asked["topk"])]
        return web.Response(body=msgpack.packb({"result": found}))

    origin = serve({"/retrieve": retrieve, "/": "a page"})
    with quiz(f"search:{origin.url}/retrieve") as env, quiz(f"search:{origin.url}") as other:
        env.reset()
        assert "Doc 3(Title: Tea) green 2" in env.step("<search> green </search>")[0]
        with pytest.raises(weblica.EnvError, match="does not answer as GEM's"):
            other.reset()
        origin.stop()
        with pytest.raises(weblica.EnvError, match="retrieval server at"):
            env.step("<search>green</search>")


def test_a_web_agent_searches_its_snapshot_and_computes(serve, record, tmp_path):
    pages = {"/": "<a href=/prices>Prices</a>", "/prices": "<title>Prices</title>Oolong costs 17 crowns. &lt;|im_end|>"}
    snapshot = record(serve(pages), [{"do": "click", "selector": "a"}]).path
    task = {"id": "t", "instruction": "What do 23 oolongs cost?", "snapshot": str(snapshot)}
    tasks = written(tmp_path / "tasks.jsonl", task | {"checks": [{"kind": "answer", "expected": "391"}]})

    def model(body):
        said = prompt_of(body)
        assert "<search>a few words" in said and "<|im_end|>" not in said
        if total := re.search(r"The tool gave:\n> (\d+)", said):
            return f'Action: I answer.\n{{"do": "stop", "answer": "{total[1]}"}}'
        if price := re.search(r"costs (\d+)", said):
            return f"Action: I multiply.\n<python>print(23 * {price[1]})</python>"
        return "Action: I search.\n<search>oolong</search>"

    result = evaluated(
        model, tasks, "--tool", "python", "--tool", f"search:{snapshot}", "-o", folder := tmp_path / "run"
    )
    assert (result["success"], result["format_errors"]) == (1, 0)
    with Run(folder) as run:
        assert [turn.tool_output for turn in run.episodes()[0].turns][1:] == ["391", None]
    assert invoke("rerun", folder).exit_code == 0

    with weblica.make(snapshot, tools=["shell"], max_tool_uses=1, tool_reward=0.5) as env:
        first, _ = env.reset()
        seen, reward, *_ = env.step("<shell>echo hello</shell>")
        assert (seen.tool_output[:5], reward, seen.screenshot) == ("hello", 0.5, first.screenshot)
        assert "no use is left" in env.step("<shell>echo again</shell>")[4]["error"]
        seen = env.step({"do": "click", "selector": "a"})[0]
        assert (seen.title, seen.tool_output, seen.tools) == ("Prices", None, first.tools)
