"""`weblica doctor`: tries each thing that Weblica needs from the machine."""

import asyncio
import shutil
import subprocess
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from weblica.browser.process.find import find_browser, font_digest
from weblica.cache.proxy.certificates import certificate_path, ensure_key
from weblica.cache.proxy.protocol import ChannelConfig, Upstream
from weblica.core.errors import WeblicaError
from weblica.env.external_clients import require_display
from weblica.env.runtime import Runtime
from weblica.env.tools.sandbox import Sandbox

_GET_FONTS = "Install fontconfig and some fonts; on Debian, `apt-get install fontconfig fonts-liberation`."
_GET_SHELL = (
    "Episodes will work, but not repeat to the pixel. On Linux, install chromium-headless-shell, "
    "from your system's packages or with `python -m playwright install`, and unset WEBLICA_BROWSER."
)


@dataclass
class DoctorCheck:
    """The result of trying one thing, such as the browser or the fonts."""

    name: str
    ok: bool
    needed: bool
    """Whether recording and replaying fail without it."""
    detail: str
    """What was found, or what is wrong and how to mend it."""


@dataclass
class Diagnosis:
    """The result of `weblica doctor`. It is `ok` if every needed check is."""

    ok: bool
    exact: bool
    findings: list[DoctorCheck]


async def diagnose() -> Diagnosis:
    findings = []

    async def run_check(name: str, probe: Callable[[Runtime], Awaitable[str]], needed: bool = True) -> bool:
        try:
            findings.append(DoctorCheck(name, True, needed, await probe(runtime)))
        except WeblicaError as error:
            findings.append(DoctorCheck(name, False, needed, str(error).removesuffix(" Run `weblica doctor`.")))
        return findings[-1].ok

    async with Runtime.shared() as runtime:
        usable = (
            await run_check("key", _key) and await run_check("proxy", _proxy) and await run_check("browser", _browser)
        )
        exact = usable and await run_check("exact mode", _exact_mode, needed=False)
        await run_check("fonts", _fonts)
        await run_check("window", _window, needed=False)
        await run_check("sandbox", _sandbox, needed=False)
    return Diagnosis(all(finding.ok for finding in findings if finding.needed), exact, findings)


async def _key(_: Runtime) -> str:
    ensure_key()
    return str(certificate_path())


async def _proxy(runtime: Runtime) -> str:
    channel = await (await runtime.cache(Upstream())).open(ChannelConfig("http://127.0.0.1/", time.time()))
    await channel.close()
    return "starts and listens on loopback"


async def _browser(runtime: Runtime) -> str:
    chromium = await runtime.borrow("auto")
    await runtime.give_back(chromium)
    caveat = (
        "" if chromium.sandboxed else ", without its sandbox, which needs user namespaces and a user other than root"
    )
    return f"{chromium.fingerprint.browser} at {find_browser()}{caveat}"


async def _exact_mode(runtime: Runtime) -> str:
    if runtime.why_not_exact:
        raise WeblicaError(f"It is off: {runtime.why_not_exact}. {_GET_SHELL}")
    return "page time and frames follow the environment"


async def _fonts(_: Runtime) -> str:
    if not shutil.which("fc-list"):
        return "not listed, since fc-list is absent; if pages show no text, install fontconfig and some fonts"
    lister = await asyncio.create_subprocess_exec("fc-list", "--format", "%{family[0]}\n", stdout=subprocess.PIPE)
    listing, _errors = await lister.communicate()
    if not (families := set(listing.splitlines())):
        raise WeblicaError(f"There are none, so pages would show no text. {_GET_FONTS}")
    return f"{len(families)} {'family' if len(families) == 1 else 'families'}, fingerprint {font_digest()}"


async def _window(_: Runtime) -> str:
    require_display("do without `record --headed`, and give `replay` a --port")
    return str(find_browser(headed=True))


async def _sandbox(_: Runtime) -> str:
    with Sandbox() as sandbox:
        ran = await asyncio.to_thread(sandbox.python, "-c", "import subprocess; subprocess.run('true', check=True)")
    if sandbox.why_unconfined:
        raise WeblicaError(f"There is none: {sandbox.why_unconfined}. As you allowed, a model's code has your rights.")
    if not ran.ok:
        last_line = ran.stderr.strip().rpartition("\n")[2]
        raise WeblicaError(f"Python fails in it: {last_line}. It needs Linux 5.14, and a Python that all may read.")
    return "bubblewrap confines a model's code"
