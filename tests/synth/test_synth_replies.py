"""The form of a reply with code, and the prompt that explains it."""

import pytest
from hypothesis import given, settings, strategies as st

from weblica.synth.site import TaskDraft, draw_spec
from weblica.synth.skills import choose_skills, known_skills
from weblica.synth.writers.code import source
from weblica.synth.writers.code.source import Block, SiteSource, read_blocks
from weblica.synth.writers.code.write import prompt

CODE = "if (a === b) {\n  end();\n}"


@pytest.mark.parametrize(
    "reply",
    [
        f"=== FILE a.js ===\n{CODE}\n=== END ===",
        f"Sure!\n\n```\n=== FILE a.js ===\n{CODE}\n=== END ===\n```\nEnjoy.",
        f"\ufeff===file: `a.js`===\r\n{CODE.replace(chr(10), chr(13) + chr(10))}\r\n=== end file ===\r\n",
        f"**=== FILE a.js ===**\n\n```js\n{CODE}\n```\nThat is all.",
        f"## ==== FILE a.js\n{CODE}\n",
    ],
)
def test_ordinary_variants_of_a_block_are_read(reply):
    assert read_blocks(reply) == [Block("FILE", "a.js", CODE)]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("ab =\n<", min_size=1).map(lambda text: f"x{text}x"), min_size=1, max_size=3), st.data())
def test_a_cut_reply_gives_only_whole_files(bodies, data):
    reply = "".join(f"=== FILE {name} ===\n{body}\n=== END ===\n" for name, body in enumerate(bodies))
    whole = [Block("FILE", str(name), body) for name, body in enumerate(bodies)]
    part = reply[: data.draw(st.integers(0, len(reply)))]
    assert read_blocks(reply) == whole and read_blocks(part, is_cut=True) == whole[: part.count("=== END")]


def test_a_repair_changes_only_what_it_names_and_a_bad_block_loses_no_other():
    site = SiteSource("Teas", {"a.js": "one two two", "old.js": ""}, {"1": "{}", "2": "{}"})
    edits = "".join(f"=== EDIT a.js ===\n{old}\n=== WITH ===\n1\n=== END ===\n" for old in ("two", "six", "one"))
    others = "=== DELETE old.js ===\n=== DELETE TASK 1 ===\n=== FILE /../b.js ===\n=== FILE ./c.js ===\nc"
    refused = site.take(read_blocks(edits + others))
    assert site == SiteSource("Teas", {"a.js": "1 two two", "c.js": "c"}, {"2": "{}"})
    assert [why.rpartition(", ")[2] for why in refused] == [
        "and is there 2 times",
        "and is there 0 times",
        "such as css/site.css",
    ]


def test_the_limits_hold():
    site = SiteSource()
    assert site.take([Block("FILE", "big", "x" * (source.MOST_BYTES + 1)), Block("TASK", "1", "x" * 7000)])[1]
    assert len(site.take(Block(kind, str(name), "x") for kind in ("FILE", "TASK") for name in range(50))) == 30
    assert (len(site.files), len(site.tasks)) == (source.MOST_FILES, source.MOST_TASKS)


@pytest.mark.parametrize("text", ["", "[1]", '{"instruction": ', '{"a":' * 1100, '{"instruction": "\\ud800"}'])
def test_a_malformed_task_is_a_rejection(text):
    [(_, rejection)] = SiteSource(tasks={"7": text}).drafts()
    assert (rejection.reason, rejection.instruction) == ("malformed", "Task 7")


def brief(skills):
    spec = draw_spec(0, 0, choose_skills(skills, known_skills()))
    return prompt("brief", spec=spec, like=None, category="tea", style="plain", initial="T")


def test_the_prompt_names_every_field_of_a_task_and_nothing_that_a_site_cannot_use():
    text = brief("nav")
    assert all(f'"{name}"' in text.partition("# The proof")[0] for name in TaskDraft.model_fields)
    assert '"rivals"?: [string]' in text and "`rivals`: Other values" in text
    assert not [name for name in ("goto", "stop", "say", "request", "nothing_else") if f'"{name}"' in text]


@pytest.mark.parametrize("skills", ["search", "form"])
def test_the_prompts_example_keeps_the_prompts_rules(skills):
    example = SiteSource()
    assert not example.take(read_blocks(brief(skills)))
    _, both = drafts = example.site("tea", "plain").drafts
    for draft in drafts:
        for skill in choose_skills(draft.skills, known_skills()):
            assert {step.do for step in draft.steps} & set(skill.actions)
    assert {check.kind for check in both.checks} == {"storage", "answer"}
    assert [check.key for check in both.checks if check.kind == "storage" and check.value is None]
