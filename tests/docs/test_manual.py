"""The manual against the product: its links, commands, flags, names and files. test_examples.py runs its Python."""

import json
import pkgutil
import re
import runpy
import shlex
import tomllib

import click
import pytest

import weblica
from tests.docs.examples import PAGES, ROOT, anchors, blocks, inline
from weblica.cli import main
from weblica.core.flow import load_flow
from weblica.http.rules import Rules
from weblica.synth.skills import known_skills

SOURCE = ("weblica", "recorder", "snapshots", "synth", "train")
ABOUT_OTHER_PROGRAMS = {"benchmarks.md", "dependencies.md", "development.md", "vllm.md"}
"""A flag that stands alone on one of these pages need not be ours."""

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def links(page):
    targets = [token.attrs.get("href") or token.attrs["src"] for token in inline(page, "link_open", "image")]
    relative = [target.partition("#") for target in targets if not re.match(r"\w+:", target)]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in relative]


def spans(page):
    return [token.content for token in inline(page, "code_inline")]


def command_lines(page):
    """The arguments of each `weblica` in a shell block, without what the shell would take."""
    for block in blocks(page, "sh", "console"):
        for line in block.code.replace("\\\n", " ").splitlines():
            if found := re.match(r"(?:\$ )?(?:[A-Z_]+=\S+ +)*(?:\S*/)?weblica (.*)", line):
                yield shlex.split(re.split(r" (?:>|\||&)", found[1])[0], comments=True)


def resolved(words):
    command = main
    while isinstance(command, click.Group) and words and words[0] in command.commands:
        command, words = command.commands[words[0]], words[1:]
    return command, words


def flags_of(command):
    own = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
    return own.union({"--help"}, *map(flags_of, getattr(command, "commands", {}).values()))


def test_the_command_reference_is_fresh():
    script = runpy.run_path(str(ROOT / "docs/write_commands.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["reference"](), "Run `make reference`."


def test_the_reference_has_every_variable():
    source = "".join(path.read_text() for part in SOURCE for path in (ROOT / part).rglob("*.py"))
    documented = re.findall(r"WEBLICA_\w+", (ROOT / "docs/commands.md").read_text())
    assert set(re.findall(r"WEBLICA_\w+", source)) == set(documented)


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) - {path for path, _ in links(PAGES[0])} == set()


@every_page
def test_links_lead_somewhere(page):
    broken = [
        f"{path.name}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


@every_page
def test_command_lines_parse(page):
    for words in command_lines(page):
        command, arguments = resolved(words)
        assert not isinstance(command, click.Group), f"weblica {shlex.join(words)}"
        command.make_context(words[0], arguments)


@every_page
def test_commands_flags_and_targets_in_the_text_exist(page):
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    unknown = []
    for span in spans(page):
        first, *rest = span.split() or [""]
        command, words = resolved(rest if first == "weblica" else [first, *rest])
        if first == "weblica" and isinstance(command, click.Group) and words and words[0].islower():
            unknown += [span] * (words[0] not in flags_of(command))
        elif first == "make" and rest and rest[0].islower():
            unknown += [span] * (rest[0] not in targets)
        elif command is not main or (first.startswith("--") and page.name not in ABOUT_OTHER_PROGRAMS):
            flags = {word for word in words if re.fullmatch(r"--?[a-z][a-z-]*", word)}
            unknown += [span] * bool(flags - flags_of(command))
    assert unknown == []


@every_page
def test_python_compiles_and_its_names_exist(page):
    code = [block.code for block in blocks(page, "python")]
    for source in code:
        compile(source, page.name, "exec")
    text = "\n".join([*code, *spans(page)])
    names = set(re.findall(r"(?<![\w\"./-])weblica(?:\.\w+)+", text)) - {"weblica.json"}
    for module, imported in re.findall(r"from (weblica\S*) import (.+)", text):
        names |= {f"{module}.{name}" for name in imported.split(", ")}
    for name in names - {"weblica.adapters.gem"}:  # which needs gem-llm, and test_counterparts.py imports
        pkgutil.resolve_name(name)


@every_page
def test_files_load(page, tmp_path):
    for block in blocks(page, "toml"):
        tomllib.loads(block.code)
    for block in blocks(page, "json"):
        (path := tmp_path / "example.json").write_text(block.code)
        first, end = json.JSONDecoder().raw_decode(block.code)
        for line in block.code[end:].strip().splitlines():
            json.loads(line)
        if "steps" in first:
            load_flow(path)
        elif "rules" in first:
            Rules.from_json(first, page.name)
        elif "instruction" in first:
            weblica.load_tasks(path)
        elif "skills" in first:
            known_skills([path])
