"""The registry, the games, the questions and the wrappers."""

import asyncio
import json
import random
import re
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import weblica
from tests.support.command import invoke, refusal
from weblica import InputError, WeblicaError
from weblica.env import registry
from weblica.env.text import answers
from weblica.env.text.answers import boxed, is_match, last_boxed, last_tagged
from weblica.env.text.games import GuessTheNumber, mark_guess, solutions
from weblica.env.text.questions import MathEnv, QaEnv
from weblica.env.text.tasks import env_tasks, make_task_env
from weblica.env.text.wrappers import Chat, Concat, Summarized

GAMES = [
    f"game:{name}-v0-{level}"
    for name in ("GuessTheNumber", "Wordle", "Sudoku", "Minesweeper")
    for level in ("easy", "hard")
]


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    entries = dict(registry._entries())
    monkeypatch.setattr(registry, "_entries", lambda: entries)


def played_out(env):
    steps = [env.step(env.solve())]
    while not any(steps[-1][2:4]):
        steps.append(env.step(env.solve()))
    return steps


def guessing(target, **options):
    env = weblica.make("game:GuessTheNumber-v0-hard", **options)
    env.reset()
    env.target = target
    return env


def asked(family, answer):
    env = {"math": MathEnv, "qa": QaEnv}[family]([{"question": "?", "answer": answer}])
    env.reset()
    return env


def test_ids_are_registered_once_and_options_override():
    weblica.register("mine:Guess", GuessTheNumber, max_number=5, max_turns=2)
    weblica.register("mine:Named", "weblica.env.text.games:GuessTheNumber")
    weblica.register("mine:to-*", lambda source: GuessTheNumber(1, int(source)))
    env = weblica.make("MINE:guess,max_turns=3,min_number=2", min_number=4)
    assert (env.min_number, env.max_number, env.max_turns) == (4, 5, 3)
    assert (weblica.make("mine:Named").max_number, weblica.make("mine:to-77").max_number) == (20, 77)
    with pytest.raises(InputError, match="registered already"):
        weblica.register("mine:Guess", GuessTheNumber)
    with pytest.raises(InputError, match="family:Name"):
        weblica.register("Guess", GuessTheNumber)


@pytest.mark.parametrize(
    ("id_", "message"),
    [
        ("game:Wordle-v0-eazy", "Did you mean game:Wordle-v0-easy"),
        ("game:Wordle", "Did you mean game:Wordle-v0-easy"),
        ("Wordle-v0-hard", "Did you mean game:Wordle-v0-hard"),
        ("maths:sums.jsonl", "Did you mean math:sums.jsonl"),
        ("mine:Echo-v0", "entry points"),
        ("math:", "no environment"),
        ("qa:sets/absent.csv", "There is no file sets/absent.csv. Give"),
        ("game:Wordle-v0-easy,turns=3", "Its options are word_length, max_turns"),
        ("game:Wordle-v0-easy,max_turns=many", "max_turns must be a whole number"),
        ("game:Sudoku-v0-easy,scale=5", "4 or 9"),
        ("game:Sudoku-v0-hard,clues=25", "Raise max_turns"),
        ("game:Minesweeper-v0-easy,num_mines=20", "from 1 to 16"),
        ("game:GuessTheNumber-v0-easy,min_number=10", "max_number must be"),
        ("qa:absent.jsonl", "There is no file absent.jsonl"),
        ("qa:sample,spilt=test", "no option 'spilt'"),
    ],
)
def test_a_bad_id_is_explained(id_, message):
    with pytest.raises(InputError, match=message):
        weblica.make(id_)


def test_an_environment_may_have_an_option_named_source():
    rows = [{"question": "Q", "answer": "A"}]
    assert weblica.make("qa:sample", source=rows).reset(seed=np.int64(3))[0].startswith("Q\n")
    assert weblica.make_async("qa:sample", source=rows).inner.problems[0].answer == ("A",)


def test_a_call_or_a_result_of_the_wrong_form_is_explained():
    class Careless(weblica.TextEnv):
        first = "Go."

        def begin(self):
            return self.first

        def respond(self, reply):
            return "Done.", 1.0, True, {}

    env = Careless()
    with pytest.raises(InputError, match=r"Careless.begin returned 'Go.'. It must return \(text, info\)"):
        env.reset()
    env.first = "Go.", {}
    env.reset()
    with pytest.raises(InputError, match="Give a text, not 5"):
        env.step(5)
    with pytest.raises(InputError, match="terminated, truncated, info"):
        env.step("5")
    with pytest.raises(InputError, match="tools: it should be a list"):
        weblica.make("qa:sample", tools="python")


def test_envs_lists_the_ids():
    assert all(id_ in invoke("envs").stdout for id_ in [*GAMES, "math:sample", "qa:*", "rg:*"])
    assert [env["id"] for env in json.loads(invoke("envs", "game", "--json").stdout)["envs"]] == GAMES
    assert "one of game, math" in refusal(2, "envs", "games")


@pytest.mark.parametrize("id_", GAMES)
def test_a_scripted_solver_wins_and_is_paid_one(id_):
    env = weblica.make(id_)
    for seed in range(20):
        _, info = env.reset(seed=seed)
        assert env.solve() in info["choices"]
        steps = played_out(env)
        assert steps[-1][2:] == (True, False, {"success": True})
        assert sum(step[1] for step in steps) == pytest.approx(1)


def test_bisection_takes_4_86_turns():
    turns = [len(played_out(guessing(target))) for target in range(1, 51)]
    assert (fmean(turns), max(turns)) == (pytest.approx(4.86), 6)


def test_guessing_pays_as_gem_does():
    env = guessing(30, max_turns=4)
    assert env.step(r"\boxed{40}, no: \boxed{ 10 }")[:4] == ("The target is higher than 10.", 0, False, False)
    assert env.step(r"\boxed{40}")[:2] == ("The target is lower than 40.", 0)
    assert env.step(r"\boxed{0}")[:3] == ("0 is not from 1 to 50.", 0, False)
    assert env.step(r"\boxed{23}")[1:] == (pytest.approx(1 - 7 / 49), False, True, {"success": False})
    with pytest.raises(WeblicaError, match="reset"):
        env.step(r"\boxed{30}")
    assert guessing(30).step("30")[1:4] == (-0.1, True, False)


def test_wordle_marks_a_letter_only_as_often_as_it_is_there():
    assert [mark_guess(*pair) for pair in (("SPEED", "ABIDE"), ("GEESE", "THOSE"), ("ALLOY", "LABEL"))] == [
        "XXYXY",
        "XXXGG",
        "YYYXX",
    ]


def test_a_sudoku_has_one_solution_and_refuses_other_numbers():
    env = weblica.make("game:Sudoku-v0-hard,clues=30,max_turns=60")
    env.reset(seed=3)
    assert (sum(map(bool, env.grid)), len(list(solutions(env.grid)))) == (30, 1)
    row, column, number = map(int, last_boxed(right := env.solve()).split())
    assert env.step(boxed(f"{row} {column} {number % 9 + 1}"))[1:3] == (0, False)
    assert [env.step(reply)[1] for reply in (r"\boxed{0 1 1}", right, right)] == [0, 1 / 51, 0]


def test_a_mine_loses_unless_it_is_flagged():
    env = weblica.make("game:Minesweeper-v0-hard")
    env.reset(seed=1)
    assert env.step(r"\boxed{reveal 0 0}")[1] >= 4 / 52
    mine = "{} {}".format(*min(env.mines))
    assert not any(env.step(boxed(f"{verb} {mine}"))[2] for verb in ("flag", "reveal", "FLAG"))
    assert env.step(boxed(f"reveal {mine}")) == ("That is a mine.", 0, True, False, {"success": False})


def test_one_seed_agrees_in_threads_too():
    def story(case):
        env = weblica.make(case[0])
        first = env.reset(seed=case[1])
        random.random()
        return first, played_out(env), env.reset(), played_out(env)

    cases = [(id_, seed) for id_ in [*GAMES, "qa:sample"] for seed in (0, 1)]
    alone = list(map(story, cases))
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(story, cases * 2)) == alone * 2
    assert all(zero != one for zero, one in zip(alone[::2], alone[1::2], strict=True))


def test_make_async_takes_an_id():
    async def first_step():
        async with weblica.make_async(GAMES[0], max_turns=1) as env:
            await env.reset(seed=1)
            return await env.step(r"\boxed{3}")

    assert asyncio.run(first_step()) == ("Yes, it is 3.", 1, True, False, {"success": True})


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.sampled_from(["\\boxed{", "}", "{", "\\", "1", " ", "9" * 30, "٣", "flag", "\ud800", "\n"])))
def test_no_reply_breaks_a_game(pieces):
    reply = "".join(pieces)
    assert last_boxed(reply + r" \boxed{\frac{1}{2} \}}") == r"\frac{1}{2} \}"
    assert last_tagged(f"<answer>no</answer>{reply}<ANSWER> yes </answer>") == "yes"
    for id_ in GAMES[::2]:
        env = weblica.make(id_)
        env.reset()
        assert -0.1 <= env.step(reply)[1] <= 1


def test_maths_is_judged_by_equivalence_outside_the_main_thread():
    cases = [
        (r"\frac{1}{2}", r"\boxed{0.5}", 1),
        ("x^2-2x-15", r"\boxed{(x+3)(x-5)}", 1),
        ("She has 3 and 4.\n#### 1,200", r"\boxed{1200}", 1),
        (r"So it is $\boxed{5\sqrt{2}}$.", r"\boxed{\sqrt{50}}", 1),
        (12, r"\boxed{12.0}", 1),
        (r"\frac{1}{2}", r"\boxed{\frac{1}{3}}", 0),
        (12, r"\boxed{13}", 0),
        (12, "12", 0),
        (0.00001, r"\boxed{0.00001}", 1),
        (0.00001, r"\boxed{10^{-5}}", 1),
        (6.02e23, r"\boxed{6.02\times10^{23}}", 1),
        ("6.02e23", r"\boxed{6.02\times10^{23}}", 1),
        ("6.02e23", r"\boxed{6.03\times10^{23}}", 0),
        ("0.0000001", r"\boxed{0.0000002}", 0),
        (r"6.6\times10^{-34}", r"\boxed{1.6\times10^{-19}}", 0),
        ("10^{20}", r"\boxed{10^{20}+1}", 0),
        (r"\frac{1}{30}", r"\boxed{0.033333}", 1),
        (r"9\%", r"\boxed{9}", 1),
        (0, r"\boxed{0.0}", 1),
    ]
    with ThreadPoolExecutor(3) as threads:
        rewards = list(threads.map(lambda case: asked("math", case[0]).step(case[1])[1], cases))
    assert rewards == [case[2] for case in cases]


@pytest.mark.long
def test_an_endless_answer_is_wrong_and_the_next_is_judged(monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(answers, "SECONDS", 1)
        assert not answers.is_equivalent("9^{9^{9^{9}}}", "1.5")
    assert answers.is_equivalent("3/2", "1.5")


@pytest.mark.parametrize(
    ("answer", "reply", "reward"),
    [
        (["Nile", "River Nile"], "<answer>the  river nile.</answer>", 1),
        ({"text": ["Lima"]}, r"\boxed{\text{Lima}}", 1),
        (True, "<answer>true</answer>", 1),
        ("Lima", "<answer>not Lima</answer>", 0),
        ("A", "<answer>the</answer>", 0),
        ("Lima", "Lima", 0),
        (1945.0, "<answer>1945</answer>", 1),
    ],
)
def test_a_short_answer_must_match(answer, reply, reward):
    assert asked("qa", answer).step(reply)[1:4] == (reward, True, False)


def test_punctuation_counts_where_it_has_a_meaning():
    unlike = ["3.14 314", "-5 5", "1/2 12", "-3.5 35", "C++ C#", "C# C", ".5 5", "3:30 330", "1,2 12", "B- B", "कि का"]
    assert not [pair for pair in unlike if is_match(*pair.split())]
    alike = [
        "1,200|1200.",
        "$2.50|2.5",
        "\u22125|-5",
        "U.S.|us",
        "COVID-19|covid19",
        "1939\u20131945|1939 - 1945",
        "½|1/2",
    ]
    assert not [pair for pair in alike if not is_match(*pair.split("|"))]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (b'\xef\xbb\xbf{"Problem": "Q", "ANSWER": 7}\r\n\r\n', ""),
        ('{"question": "Q", "golden_answers": ["7"], "id": 1}'.encode("utf-16"), ""),
        (b'[\n {"prompt": "Q",\n "answer": "7"}\n]', ""),
        (b'{"Q": "Q", "gold": 7, "answer": "other"}', ",question_key=Q,answer_key=gold"),
        (b'{"version": 2, "data": [{"question": "Q", "answer": 7.0}]}', ""),
        (b'{"prompt": [{"role": "user", "content": "Q"}], "reward_model": {"ground_truth": "7"}}', ""),
    ],
)
def test_variants_of_a_data_file(tmp_path, content, options):
    (file := tmp_path / "my, set.jsonl").write_bytes(content)
    [problem] = weblica.make(f"qa:{file}{options}").problems
    assert (problem.question, problem.answer) == ("Q", ("7",))


def test_a_table_is_a_data_file_too(tmp_path):
    (file := tmp_path / "set.CSV").write_bytes(b'\xef\xbb\xbfQuestion;Answer\r\n"Q;\r\nR";7\r\n;\r\n\r\n')
    [problem] = weblica.make(f"qa:{file}").problems
    assert (problem.question, problem.answer) == ("Q;\nR", ("7",))
    file.write_text("question,answer\nWell, what?,7\n")
    with pytest.raises(InputError, match="line 2: it has more cells"):
        weblica.make(f"qa:{file}")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", "", "no problem in it"),
        ('{"question": "Q", "answer": 1}\n{"question": "Q"', "", "line 2 is not valid JSON"),
        ('{"q": "Q", "answer": 1}', "", "line 1 has no question. Its columns are q, answer. Add ,question_key="),
        ('{"question": " ", "answer": 1}', "", "question is empty"),
        ('{"question": "Q", "answer": null}', "", "line 1: answer is empty"),
        ('{"question": "Q", "answer": NaN}', "", "line 1: answer is empty"),
        ('{"question": "Q", "answer": 1,}', "", r"Mend it there\.$"),
        ('{"question": "Q", "answer": []}', "", "line 1: answer"),
        ("[1]", "", "not an object"),
        ('{"question": "Q", "answer": 1}', ",answer_key=gold", "no column 'gold'"),
        ('{"question": "Q", "answer": 1}', ",split=test", "no split"),
    ],
)
def test_faults_in_a_data_file(tmp_path, content, options, message):
    (file := tmp_path / "set.jsonl").write_text(content)
    with pytest.raises(InputError, match=message):
        weblica.make(f"math:{file}{options}")


@pytest.mark.long
def test_reasoning_gym_scores_an_answer_without_running_it_here(tmp_path):
    [task] = env_tasks("rg:chain_sum,min_terms=5,max_terms=5", 1, 0)
    assert len(re.findall(r"\d+", make_task_env(task.env).reset(seed=task.env.seed)[0])) == 5
    env = weblica.make("rg:spiral_matrix")
    assert env.reset(seed=1) == env.reset(seed=1) != env.reset(seed=2)
    numbers = last_tagged(env.solve()).split()
    assert env.step(env.solve())[1:3] == (1, True)
    env.reset(seed=2)
    planted = tmp_path / "planted"
    planted.touch()
    # This scorer evaluates the answer, and pays a little for the right numbers as a list.
    assert env.step(f"<answer>{numbers}</answer>")[1] == 0.1
    env.reset(seed=2)
    assert env.step(f"<answer>{numbers} if open('{planted}') else []</answer>")[1] == 0
    with pytest.raises(InputError, match="Did you mean rg:leg_counting"):
        weblica.make("rg:legcounting")


@pytest.mark.long
@pytest.mark.parametrize("generator", ["spiral_matrix", "countdown", "simple_integration", "polynomial_multiplication"])
def test_a_reasoning_gym_answer_cannot_print_its_own_score(generator):
    env = weblica.make(f"rg:{generator}")
    forged = "print(chr(10) + '1.0', flush=True) or __import__('os')._exit(0)"
    for answer in (forged, f"sin({forged!r})"):
        env.reset(seed=1)
        assert env.step(f"<answer>{answer}</answer>")[1] <= 0.01


@pytest.mark.long
@pytest.mark.parametrize("generator", ["countdown", "simple_integration", "intermediate_integration"])
def test_a_reasoning_gym_formula_is_paid_in_another_spelling(generator):
    env = weblica.make(f"rg:{generator}")
    env.reset(seed=1)
    assert env.step(f"<answer>({last_tagged(env.solve())})</answer>")[1] == 1


def shown_after(wrap, *guesses):
    inner = weblica.make(GAMES[1])
    env = wrap(inner)
    rules, _ = env.reset(seed=0)
    inner.target = 50
    text, *_, info = [env.step(boxed(guess)) for guess in guesses][-1]
    assert env.reset(seed=0)[0] == rules
    return text.replace(info["messages"][0]["content"].partition("\n")[0], "rules").replace("The target is ", ""), info


def test_histories_are_concatenated_within_a_window():
    assert shown_after(Concat, 1, 2)[0] == "rules\nhigher than 1.\nhigher than 2."
    text, info = shown_after(lambda env: Concat(env, actions=True, window=2), 1, 2, 3)
    assert text == "rules\n\\boxed{2}\nhigher than 2.\n\\boxed{3}\nhigher than 3."
    assert [message["role"] for message in info["messages"]] == ["user", "assistant", "user", "assistant", "user"]


def test_a_chat_goes_through_the_tokenizers_template():
    class Tokenizer:
        def apply_chat_template(self, messages, tokenize, add_generation_prompt):
            return (
                "".join("<{role}>{content}".format(**one) for one in messages) + "<assistant>" * add_generation_prompt
            )

    text, _ = shown_after(lambda env: Chat(env, Tokenizer()), 1)
    assert text == "<user>rules<assistant>\\boxed{1}<user>higher than 1.<assistant>"


def test_a_model_summarises_older_turns_with_its_last_summary():
    prompts = []

    def model(prompt):
        prompts.append(prompt)
        return f"summary {len(prompts)}"

    text, _ = shown_after(lambda env: Summarized(env, model, window=2), 1, 2, 3, 4, 5)
    assert text == "rules\nSo far: summary 2\n\\boxed{5}\nhigher than 5."
    assert [part in prompts[1] for part in ("summary 1", "than 2", "than 3", "than 4", "than 5")] == [1, 0, 1, 1, 0]
