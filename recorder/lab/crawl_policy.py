"""What an explorer owes the site: to stay on it, to obey its robots.txt, and to keep to a pace."""

import asyncio
import time
from collections import Counter

import aiohttp
from protego import Protego

from weblica.cache.proxy.certificates import trusted_authorities
from weblica.core.exchange import header
from weblica.core.urls import host_of, origin_of
from weblica.env.web.blocked import pause_before_retry
from weblica.recorder.job import RecordingJob
from weblica.recorder.site_client import Reply

ROBOT_NAME = "Weblica"
MOST_REFUSALS = 12
_LIMIT_COUNTS = 4
"""A rate limit counts as this many refusals."""
_LARGEST_ROBOTS = 512 << 10
_NOTHING_ALLOWED = "User-agent: *\nDisallow: /"


class CrawlPolicy:
    """Says which pages may be opened, and when. It starts at `rate` actions a second, and slows down if asked to."""

    def __init__(self, job: RecordingJob, rate: float) -> None:
        self._job = job
        self._gap_s = 1 / rate
        self._hosts = {host_of(job.live.channel.start_url)}
        self._robots: dict[str, Protego] = {}
        self._last = 0.0
        self._refusals: Counter[str] = Counter()

    def settle_at(self, url: str) -> None:
        """Counts this address's host as part of the site, since the start page led there."""
        self._hosts.add(host_of(url))

    def is_on_site(self, url: str) -> bool:
        return url.startswith(("http://", "https://")) and host_of(url) in self._hosts

    async def allows(self, url: str) -> bool:
        if not self.is_on_site(url):
            return False
        if self._job.live.disposable:  # robots.txt speaks to strangers, and this is the user's own app
            return True
        if (origin := origin_of(url)) not in self._robots:
            self._robots[origin] = robots = Protego.parse(await self._read_robots(f"{origin}/robots.txt"))
            if (delay := robots.crawl_delay(ROBOT_NAME) or 0) > self._gap_s:
                self._job.progress(f"robots.txt asks for {delay:g} seconds between pages")
                self._gap_s = delay
        return self._robots[origin].can_fetch(url, ROBOT_NAME)

    async def wait_turn(self) -> None:
        await asyncio.sleep(self._last + self._gap_s - time.monotonic())

    def asked_at(self, moment: float) -> None:
        self._last = moment

    def refuses_reads(self, url: str) -> bool:
        """Whether the host has turned away so many reads in a row that it is sent no more of them."""
        return self._refusals[host_of(url)] >= MOST_REFUSALS

    async def note_read(self, url: str, reply: Reply | None) -> None:
        """Takes the reply to a read that no browser made, or None if it failed, and waits if the site asks for that."""
        host = host_of(url)
        if reply and reply.status not in (403, 429) and reply.status < 500:
            self._refusals[host] = 0
        elif reply and reply.status == 429:
            pause = pause_before_retry(header(reply.headers, "retry-after"), self._refusals[host] // _LIMIT_COUNTS)
            self._refusals[host] = MOST_REFUSALS if pause is None else self._refusals[host] + _LIMIT_COUNTS
            self.slow_down()
            await asyncio.sleep(pause or 0)
        elif not (self._job.live.disposable and self.is_on_site(url)):  # the user's own app takes no offence
            self._refusals[host] += 1
        if self.refuses_reads(url) and self.is_on_site(url):
            self._job.warn(f"{host} turned away many reads in a row, so the experiments stopped early.")

    def slow_down(self) -> None:
        self._gap_s = max(self._gap_s, min(2 * self._gap_s, 5))

    async def _read_robots(self, url: str) -> str:
        """As RFC 9309 has it, a missing file allows everything and an unreachable one nothing."""
        content = b""
        try:
            async with (
                aiohttp.ClientSession(
                    connector=aiohttp.TCPConnector(ssl=trusted_authorities(self._job.live.upstream.ca)),
                    timeout=aiohttp.ClientTimeout(total=20),
                    proxy=self._job.live.upstream.proxy,
                    headers={"User-Agent": ROBOT_NAME},
                ) as client,
                client.get(url) as response,
            ):
                if response.status < 500 and response.status != 429:
                    while len(content) < _LARGEST_ROBOTS and (chunk := await response.content.readany()):
                        content += chunk
                    return content.decode("utf-8-sig", "replace") if response.status == 200 else ""
        except aiohttp.TooManyRedirects:
            return ""
        except (aiohttp.ClientError, TimeoutError):
            pass
        self._job.warn(f"{url} could not be read, so no further page of that site was opened.")
        return _NOTHING_ALLOWED
