"""`weblica.make` and `weblica.make_async`: check the options, and turn them into a `SessionConfig`."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, Unpack, cast, overload
from urllib.parse import urlsplit

from pydantic import Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from weblica.cache.guards.private_addresses import is_private
from weblica.cache.proxy.certificates import trusted_authorities
from weblica.cache.proxy.protocol import ChannelConfig, Guards, OnMiss, Upstream
from weblica.core.checks import NothingElseCheck, RequestCheck, singles
from weblica.core.errors import InputError, first_problem
from weblica.core.exchange import Headers
from weblica.core.io.files import StrPath
from weblica.core.io.storage_state import load_storage_state
from weblica.core.profile import Profile
from weblica.core.task import Task
from weblica.core.urls import origin_of, web_url
from weblica.env.apps.commands import check_commands
from weblica.env.apps.on_app import AppBehind
from weblica.env.apps.pool import INSTANCES, AppConfig
from weblica.env.blocking import WebEnv
from weblica.env.registry import is_env_id, make_text
from weblica.env.runtime import Mode
from weblica.env.session import SessionConfig
from weblica.env.text.base import AsyncTextEnv, TextEnv
from weblica.env.text.tasks import TextTaskEnv, make_task_env
from weblica.env.tools.toolbox import ToolOptions, make_toolbox
from weblica.env.tools.wrappers import ToolWebEnv, with_tools
from weblica.env.web.accounts import recorded_users
from weblica.env.web.env import AsyncWebEnv
from weblica.http.findings import History
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.library.find import find_referred, find_snapshot
from weblica.snapshots.library.library import Stamp, stamp
from weblica.tasks.answers import expectation_problem
from weblica.tasks.passwords import accepted_passwords, misplaced_passwords
from weblica.tasks.placeholders import require_sites


class LiveOptions(TypedDict, total=False):
    """How a live site is reached and seen. A snapshot has all this stored."""

    viewport: tuple[int, int]
    locale: str
    timezone: str
    storage_state: StrPath | Mapping[str, Any]
    headers: Mapping[str, str]
    proxy: str
    ca: StrPath


class GuardOptions(TypedDict, total=False):
    """What an agent on a live task may do. A task on a snapshot ignores them."""

    allow_writes: bool
    allow_private: bool
    rate: Annotated[float, Field(gt=0)]


class AppOptions(TypedDict, total=False):
    """The app that stands behind a snapshot. A live task ignores them."""

    app: str
    reset: str
    instances: Annotated[int, Field(gt=0)]


class Options(LiveOptions, GuardOptions, AppOptions, ToolOptions, total=False):
    """All the options of `make`."""

    tree: bool
    marks: bool
    screenshots: bool
    mode: Literal["auto", "exact", "portable"]
    on_miss: OnMiss
    miss_log: StrPath
    timeout: Annotated[float, Field(gt=0)]
    max_steps: Annotated[int, Field(gt=0)]


AGENT_RATE = 2.0

AsyncTaskEnv = AsyncWebEnv | TextTaskEnv

_OPTIONS = TypeAdapter(Options)


@overload
def make(source: os.PathLike[str] | Task, /, **options: Unpack[Options]) -> WebEnv: ...
@overload
def make(source: str, /, **options: Any) -> Any: ...
def make(source: Any, /, **options: Any) -> Any:
    """An environment on a task, on a snapshot (its file, name or digest), or on the live site at an http(s) URL.

    A registered id gives a `TextEnv`, and the options override those that it was registered with.
    """
    return _text_env(source, options) if is_env_id(source) else WebEnv(make_async(source, **options))


@overload
def make_async(source: os.PathLike[str], /, **options: Unpack[Options]) -> AsyncWebEnv: ...
@overload
def make_async(source: Task, /, **options: Unpack[Options]) -> AsyncTaskEnv: ...
@overload
def make_async(source: str, /, **options: Any) -> Any: ...
def make_async(source: Any, /, **options: Any) -> Any:
    """As `make`, with methods to await."""
    if is_env_id(source):
        return AsyncTextEnv(_text_env(source, options))
    if isinstance(source, Task) and source.env:
        checked = checked_options(cast(Options, options))  # a job gives those for pages to each of its tasks
        return TextTaskEnv(source, with_tools(make_task_env(source.env), checked))
    return _web_env(source, cast(Options, options))


def _text_env(id: str, options: dict[str, Any]) -> TextEnv:
    for_tools = {name: options.pop(name) for name in ToolOptions.__annotations__ if name in options}
    return with_tools(make_text(id, **options), checked_options(cast(Options, for_tools)))


def _web_env(source: StrPath | Task, options: Options) -> AsyncWebEnv:
    if not isinstance(source, str | os.PathLike | Task):
        raise InputError(f"Give a task, a snapshot's path or an http(s) URL, not {source!r}.")
    options = checked_options(options)
    task = source if isinstance(source, Task) else None
    config = task_config(source, options) if isinstance(source, Task) else _site_config(source, options)
    shown: dict[str, Any] = {
        name: value for name, value in options.items() if name in ("tree", "marks", "screenshots", "mode", "timeout")
    }
    miss_log = Path(options["miss_log"]) if "miss_log" in options else None
    max_steps = options.get("max_steps", task.step_cap if task else None)
    if not config.channel.snapshot and not task and has_app(options):
        raise InputError("An app stands behind a snapshot, and this is an address. Record it first.")
    app = app_behind(config.channel.snapshot, options) if config.channel.snapshot else None
    config = replace(config, **shown).with_channel(on_miss=options.get("on_miss", "page"))
    arguments = config, miss_log, task, max_steps, app
    toolbox = make_toolbox(options)
    return ToolWebEnv(toolbox, *arguments) if toolbox else AsyncWebEnv(*arguments)


def has_app(options: Options) -> bool:
    return "app" in options or "reset" in options


def grows_snapshots(options: Options) -> bool:
    return has_app(options) or options.get("on_miss") == "record"


def require_one_app(sources: Collection[object], options: Options) -> None:
    """Refuses a job whose snapshots are not all of one site, since each would be taken for the app's."""
    if not has_app(options):
        return
    tasks = {source.snapshot: source for source in sources if isinstance(source, Task) and source.snapshot}
    paths = [find_referred(reference) for reference in tasks]
    paths += [find_snapshot(each) for each in sources if isinstance(each, str | os.PathLike) and not is_env_id(each)]
    urls = {origin_of(_config_in(path.absolute(), stamp(path)).channel.start_url): path for path in paths}
    any_port = "{port}" in options.get("app", "")
    if len({urlsplit(url).hostname if any_port else url for url in urls}) > 1:
        one, other, *_ = sorted(urls)
        raise InputError(f"The snapshots are of {one} and of {other}, and there is one app. Run each site by itself.")
    for path in urls.values():
        app_behind(path, options)


def app_behind(snapshot: Path, options: Options) -> AppBehind | None:
    if not has_app(options):
        return None
    command = options.get("app") or options["reset"]
    config = AppConfig(command, "reset" in options, options.get("instances", INSTANCES))
    url = _config_in(snapshot.absolute(), stamp(snapshot)).channel.start_url
    if config.resets and not options.get("allow_writes") and not is_private(urlsplit(url).hostname or ""):
        raise InputError(
            f"With --reset, episodes write to {origin_of(url)} and send it your passwords. "
            "If that is the app which the command puts back, add --allow-writes."
        )
    storage = load_storage_state(options["storage_state"]) if "storage_state" in options else None
    return AppBehind(config, _histories_in(snapshot, stamp(snapshot)), storage)


@lru_cache(maxsize=4096)
def _histories_in(path: Path, _: Stamp) -> tuple[History, ...]:
    with Snapshot(path) as snapshot:
        return snapshot.rules.findings.histories


def task_config(task: Task, options: Options) -> SessionConfig:
    """The session that a task's episodes start from."""
    require_sites(task)
    if problem := expectation_problem(task.checks):
        raise InputError(f"The task {task.id} cannot be checked: {problem}.")
    if task.snapshot:
        path = find_referred(task.snapshot)
        config = _stored_config(path, options).with_channel(
            passwords=accepted_passwords(task), misplaced_passwords=misplaced_passwords(task, recorded_users(path))
        )
    else:
        guards = Guards(options.get("allow_writes", False), options.get("allow_private", False))
        config = replace(live_config(task.url or "", options), rate=options.get("rate", AGENT_RATE)).with_channel(
            guards=guards
        )
    methods = {check.method.upper() for check in singles(task.checks) if isinstance(check, RequestCheck)}
    if any(isinstance(check, NothingElseCheck) for check in task.checks):
        methods.add("POST")  # with any method, all writes are watched
    config = config.with_channel(
        watched=tuple(methods), clock=task.clock.timestamp() if task.clock else config.channel.clock
    )
    return replace(
        config, profile=config.profile.model_copy(update={"timezone": task.timezone or config.profile.timezone})
    )


def replay_config(snapshot: Snapshot, mode: Mode = "auto") -> SessionConfig:
    """A session on a snapshot, with the recording's clock, seed and profile."""
    manifest = snapshot.manifest
    channel = ChannelConfig(manifest.start_url, manifest.started.timestamp(), snapshot.path.absolute(), snapshot.digest)
    return SessionConfig(channel, manifest.profile, manifest.seed, mode)


def live_config(url: str, options: LiveOptions) -> SessionConfig:
    """A session on a live site. It has no seed, and the caller sets its clock."""
    channel = ChannelConfig(web_url(url), 0, headers=_headers(options.get("headers", {})))
    return SessionConfig(channel, _profile(options), None, upstream=_upstream(options))


def _site_config(source: StrPath, options: Options) -> SessionConfig:
    if given := sorted((options.keys() & GuardOptions.__annotations__.keys()) - _for_fetching(options)):
        raise InputError(f"The option {given[0]} is for tasks, since only those are guarded. Leave it out.")
    if isinstance(source, str) and re.match(r"\s*[a-z][a-z0-9+.-]*://", source, re.IGNORECASE):
        return live_config(source, options)
    if Path(source).suffix.lower() == ".jsonl":
        raise InputError(f"{source} is a task file. Give one of its tasks, from weblica.load_tasks().")
    return _stored_config(find_snapshot(source), options)


def _stored_config(path: Path, options: Options) -> SessionConfig:
    if given := sorted((options.keys() & LiveOptions.__annotations__.keys()) - _for_fetching(options)):
        raise InputError(
            f"A snapshot replays as it was recorded, so {given[0]} is for live sites only. Record it again."
        )
    config = _config_in(path.absolute(), stamp(path)).with_channel(headers=_headers(options.get("headers", {})))
    return replace(config, upstream=_upstream(options))


@lru_cache(maxsize=4096)
def _config_in(path: Path, _: Stamp) -> SessionConfig:
    with Snapshot(path) as snapshot:
        return replay_config(snapshot)


def checked_options(given: LiveOptions, kind: type = Options) -> Options:
    """Validates options against the TypedDict `kind`. One that is None counts as not given."""
    if unknown := sorted(given.keys() - kind.__annotations__.keys()):
        raise InputError(f"There is no option {unknown[0]!r}. The options are {', '.join(kind.__annotations__)}.")
    try:
        options = _OPTIONS.validate_python({name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        raise InputError(f"The option {first_problem(error)}.") from None
    check_commands(options.get("app"), options.get("reset"))
    if has_app(options) and options.get("on_miss") == "record":
        raise InputError('With an app, a miss goes to the app. Leave out on_miss="record".')
    if "instances" in options and not has_app(options):
        raise InputError("--instances is the most instances of an app. Give its command with --app.")
    if "miss_log" in options and not Path(options["miss_log"]).parent.is_dir():
        raise InputError(f"The folder of {options['miss_log']} does not exist. Make it first.")
    return options


def options_for_tasks(given: Options | None) -> Options:
    """Checks the options before a job begins, so that a bad option is the user's to mend, and no task's failure."""
    options = checked_options(given or Options())
    live_config("http://localhost/", options)
    return options


def for_snapshots(options: Options) -> Options:
    """The options without those that only live tasks can use."""
    live = (LiveOptions.__annotations__ | GuardOptions.__annotations__).keys() - _for_fetching(options)
    return cast(Options, {name: value for name, value in options.items() if name not in live})


def _for_fetching(options: Options) -> set[str]:
    """The options for live sites that a snapshot takes too, where it may grow."""
    if has_app(options):
        return {"ca", "headers", "storage_state", "allow_writes"}
    return {"ca", "headers"} if options.get("on_miss") == "record" else set()


def _profile(options: LiveOptions) -> Profile:
    storage = options.get("storage_state")
    content = None if storage is None else load_storage_state(storage)
    width, height = options.get("viewport", (1280, 720))
    named = {name: options.get(name) for name in ("locale", "timezone") if name in options}
    try:
        return Profile.model_validate({"width": width, "height": height, "storage": content, **named})
    except ValidationError as error:
        raise InputError(f"Cannot set up the browser so. {first_problem(error)}.") from None


def _headers(headers: Mapping[str, str]) -> Headers:
    for name, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) or re.search(r"[\x00-\x08\x0a-\x1f]", value):
            raise InputError(f"{name!r} and its value do not make a header. Give one like 'X-Team: blue'.")
    return tuple(headers.items())


def _upstream(options: LiveOptions) -> Upstream:
    ca = Path(options["ca"]).absolute() if "ca" in options else None
    if ca:
        trusted_authorities(ca)
    if proxy := options.get("proxy"):
        try:
            proxy = urlsplit(web_url(proxy if "://" in proxy else f"http://{proxy}"))._replace(path="").geturl()
        except InputError:
            raise InputError(
                "The proxy's address is not usable. Give one like http://proxy.example.com:3128."
            ) from None
    return Upstream(ca, proxy)
