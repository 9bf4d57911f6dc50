"""Finds a Chromium on this machine, and tells its build and fonts apart from another's."""

import hashlib
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from weblica.core.errors import EnvError

SETTING = "WEBLICA_BROWSER"
WINDOW_SETTING = "WEBLICA_HEADED_BROWSER"

_SHELLS = ("chromium-headless-shell", "chrome-headless-shell", "headless_shell")
_FULL = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
    "Chromium",
    "Google Chrome for Testing",
)


def find_browser(headed: bool = False) -> Path:
    """Looks in the setting, Playwright's downloads and PATH. It prefers the headless shell, for exact mode."""
    setting = WINDOW_SETTING if headed else SETTING
    if chosen := os.environ.get(setting):
        if found := shutil.which(chosen):
            return Path(found)
        raise EnvError(f"{setting} is {chosen}, which is not a program. Point it at a Chromium, or unset it.")
    for names in (_FULL,) if headed else (_SHELLS, _FULL):
        on_path = (Path(found) for name in names if (found := shutil.which(name)))
        if path := _downloaded(names) or next(on_path, None):
            return path
    package = "chromium" if headed else "chromium-headless-shell"
    raise EnvError(
        f"No Chromium was found. Run `{Path(sys.executable).name} -m playwright install {package}`, "
        f"or install your system's {package} package, or set {setting}."
    )


def _downloaded(names: tuple[str, ...]) -> Path | None:
    caches = Path.home() / "Library/Caches" if sys.platform == "darwin" else os.environ.get("XDG_CACHE_HOME")
    root = Path(os.environ.get("PLAYWRIGHT_BROWSERS_PATH") or Path(caches or Path.home() / ".cache", "ms-playwright"))
    for build in sorted(
        root.glob("chromium*-*"), key=lambda build: build.name.rpartition("-")[2].zfill(9), reverse=True
    ):
        for path in (*build.glob("*/*"), *build.glob("*/*.app/Contents/MacOS/*")):
            if path.name in names and path.is_file() and os.access(path, os.X_OK):
                return path
    return None


@cache
def font_digest() -> str:
    """A digest of the installed fonts' names and versions, wherever their files are."""
    try:
        listing = subprocess.run(
            ["fc-list", "--format", "%{family} %{style} %{fontversion}\n"], capture_output=True, timeout=30, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return sys.platform
    return hashlib.sha256(b"\n".join(sorted(set(listing.stdout.splitlines())))).hexdigest()[:16]
