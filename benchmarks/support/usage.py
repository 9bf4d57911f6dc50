"""What this process and all its descendants use."""

import time
from collections import Counter
from contextlib import suppress
from typing import Self

import psutil

from weblica.env.runtime import cores

_KINDS = {
    "--type=renderer": "renderers",
    "--type=zygote": "renderers",  # it inherits the CPU time of those that ended
    "--type=": "browser helpers",
    "--remote-debugging-pipe": "browsers",
    "run-driver": "Playwright",
    "weblica.cache.proxy.server": "proxy",
    "python": "Python",
}


def by_kind(measure) -> Counter[str]:
    totals, me = Counter[str](), psutil.Process()
    for process in (me, *me.children(recursive=True)):
        with suppress(psutil.Error):
            command = " ".join(process.cmdline())
            totals[next((kind for word, kind in _KINDS.items() if word in command), "ending")] += measure(process)
    return totals


def megabytes() -> Counter[str]:
    """PSS, which counts a shared page once."""
    return by_kind(lambda process: process.memory_full_info().pss / 1e6)


def cpu_seconds() -> Counter[str]:
    return by_kind(lambda process: sum(process.cpu_times()[:4]))


def parts(totals: Counter[str], scale: float = 1) -> str:
    return ", ".join(f"{kind} {amount * scale:.0f}" for kind, amount in totals.most_common())


class Meter:
    """Times a block. Processes must not end inside it, if `kinds` is to be right."""

    def __enter__(self) -> Self:
        self._before, self._began = cpu_seconds(), time.perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        self.wall, after = time.perf_counter() - self._began, cpu_seconds()
        self.kinds, self.cpu = after - self._before, after.total() - self._before.total()
        self.busy = self.cpu / self.wall / cores()
