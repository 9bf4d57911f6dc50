"""Two other ways to replay a flow, to set beside Weblica: Playwright's HAR replay and mitmproxy's server replay."""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Error, Page, sync_playwright

from weblica.browser.process.find import find_browser
from weblica.core.flow import shows

PATIENCE_S = 15
PAUSE_MS = 700
"""Lets scripts attach and debounced requests leave, as a person's pace would."""
NO_NAMES = "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1"


def with_har(url: str, flow: dict, folder: Path, replay: bool) -> int:
    """Records the flow or replays it. Returns how many steps passed."""
    har = folder / "site.har.zip"
    with _page(**({} if replay else {"record_har_path": har})) as page:
        if replay:
            page.context.route_from_har(har, not_found="abort")
        return _play(page, url, flow)


def with_mitmproxy(url: str, flow: dict, folder: Path, replay: bool) -> int:
    dump = str(folder / "site.mitm")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    job = ["--server-replay", dump, "--set", "server_replay_extra=kill"] if replay else ["-w", dump]
    common = [
        "-q",
        "--mode",
        f"regular@127.0.0.1:{port}",
        "--set",
        f"confdir={folder}",
        "--set",
        "connection_strategy=lazy",
    ]
    command = [Path(sys.executable).with_name("mitmdump"), *common, *job]
    with (folder / "mitmdump.log").open("a") as log, subprocess.Popen(command, stdout=log, stderr=log) as proxy:
        try:
            while proxy.poll() is None and not _listens(port):
                time.sleep(0.1)
            with _page(proxy={"server": f"http://127.0.0.1:{port}", "bypass": "<-loopback>"}) as page:
                return _play(page, url, flow)
        finally:
            proxy.terminate()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def _page(**options) -> Iterator[Page]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_browser(), args=[NO_NAMES])
        with browser.new_context(**options) as context:
            context.set_default_timeout(1000 * PATIENCE_S)
            yield context.new_page()


def _play(page: Page, url: str, flow: dict) -> int:
    for number, step in enumerate([{"do": "goto", "path": flow["start"]}, *flow["steps"]]):
        try:
            _do(page, url, step)
        except (Error, TimeoutError):
            return max(0, number - 1)
    return len(flow["steps"])


def _do(page: Page, url: str, step: dict) -> None:
    if step["do"] == "goto":
        page.goto(url + step["path"])
    else:
        target = page.locator(step["selector"]).filter(visible=True).first
        act = {"click": target.click, "fill": target.fill, "press": target.press, "select": target.select_option}
        act[step["do"]](*(step[name] for name in ("text", "key", "value") if name in step))
    deadline = time.monotonic() + PATIENCE_S
    page.wait_for_timeout(PAUSE_MS)
    while "expect" in step and not shows(page.locator("body").inner_text(), step["expect"]):
        if time.monotonic() > deadline:
            raise TimeoutError
        page.wait_for_timeout(200)
