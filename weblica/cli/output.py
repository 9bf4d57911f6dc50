"""What all commands share: `--json`, exit statuses, progress and Ctrl-C."""

import json
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sized
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import asdict, is_dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import click

from weblica.core.progress import Progress, Thinned

if TYPE_CHECKING:
    from weblica.llm import Usage

T = TypeVar("T")

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def reports(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `--json`, and turns an expected failure into its message and exit status."""

    @click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
    @wraps(command)
    def guarded(as_json: bool, **arguments: Any) -> None:
        from weblica.core.errors import InputError, WeblicaError

        click.get_current_context().meta["json"] = as_json
        try:
            with _signals_as_ctrl_c():
                command(**arguments)
        except WeblicaError as error:
            _fail(str(error), BAD_INPUT if isinstance(error, InputError) else FAILED)
        except BrokenPipeError:
            raise
        except OSError as error:
            _fail(f"{error.filename or _likely_places()}: {error.strerror}. Mend that and try again.", FAILED)
        except KeyboardInterrupt as stop:
            _fail(f"Interrupted. {stop}".strip(), INTERRUPTED)

    return guarded


def report(result: Any, lines: Iterable[str], ok: bool = True) -> None:
    """Prints `result`, a dataclass or a dict, under `--json`, and else `lines`. Exits with 1 unless `ok`."""
    from weblica.core.io.files import writing

    with writing("Standard output"):
        if click.get_current_context().meta["json"]:
            click.echo(json.dumps(asdict(result) if is_dataclass(result) and not isinstance(result, type) else result))
        else:
            for line in lines:
                click.echo(plain(line))
    if not ok:
        sys.exit(FAILED)


def run(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine, which Ctrl-C, SIGTERM and SIGHUP cancel.

    It may catch the cancellation and still return a result, or add a note to it that says how to go on.
    """
    import asyncio

    async def cancellable() -> T:
        task = asyncio.ensure_future(work)
        for number in (signal.SIGINT, *_ending_signals()):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        return await task

    try:
        return asyncio.run(cancellable())
    except asyncio.CancelledError as stop:
        raise KeyboardInterrupt(" ".join(getattr(stop, "__notes__", ()))) from None


@contextmanager
def progress() -> Iterator[Progress]:
    """Shows progress on standard error: as one changing line on a terminal, and as plain lines anywhere else.

    What Ray or a user's policy prints meanwhile goes to standard error too, since it is no part of the result.
    """
    with _status() as say, redirect_stdout(sys.stderr):
        yield say


@contextmanager
def _status() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        log = Thinned(echo_err)
        try:
            yield log
        finally:
            log.flush()
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("Starting") as status:
        yield lambda message: status.update(Text(plain(message)))


def echo_err(message: str) -> None:
    click.echo(plain(message), err=True)


def plain(text: str) -> str:
    """Replaces control characters, so that text from pages and files cannot steer the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)


def count(number: int, thing: str) -> str:
    """The number with its noun, as in "1 miss" and "2 misses"."""
    plural = f"{thing}es" if thing.endswith("s") else f"{thing}s"
    return f"{number:,} {thing if number == 1 else plural}"


def percent(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.1%}"


def rest_line(things: Sized, shown: int, indent: str = "") -> Iterator[str]:
    """Yields a line that counts the items beyond the first `shown`, if there are any."""
    if len(things) > shown:
        yield f"{indent}... and {len(things) - shown:,} more; --json lists them all."


def usage_line(usage: "Usage", who: str = "The model") -> str:
    cached = f" and {usage.cached_calls:,} from the cache" if usage.cached_calls else ""
    about = "about " if usage.estimated_calls else ""
    cost = "" if usage.cost is None else f", ${usage.cost:,.2f}"
    return f"{who}: {count(usage.calls, 'call')}{cached}, {about}{usage.tokens_in:,} tokens in, {usage.tokens_out:,} out{cost}."


@contextmanager
def _signals_as_ctrl_c() -> Iterator[None]:
    """Makes SIGTERM and SIGHUP raise KeyboardInterrupt, so that temporary files are cleaned up after them too."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handlers = {number: signal.signal(number, signal.default_int_handler) for number in _ending_signals()}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _ending_signals() -> list[signal.Signals]:
    """SIGTERM, and the SIGHUP of a closed terminal unless `nohup` has set it to be ignored."""
    ignores_hangup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return [signal.SIGTERM] if ignores_hangup else [signal.SIGTERM, signal.SIGHUP]


def _likely_places() -> str:
    """Names the folders that a command writes to, for an OSError that names no file."""
    import tempfile

    from weblica.core.io.files import user_folder

    output = click.get_current_context().params.get("output") or os.getcwd()
    return f"A file in {output}, {user_folder()} or {tempfile.gettempdir()}"


def _fail(message: str, status: int) -> NoReturn:
    if click.get_current_context().meta["json"]:
        with suppress(OSError):  # standard output may be what has failed
            click.echo(json.dumps({"ok": False, "error": message}))
    echo_err(f"Error: {message}")
    sys.exit(status)
