"""Tracks whether an episode's screen is one that the site would have shown, so that no check is paid on another."""

from dataclasses import dataclass, field, replace

from weblica.browser.window import PageResponse, Window
from weblica.core.actions import Action, Wait
from weblica.core.observation import Observation
from weblica.core.traffic import Doubts, SentRequest
from weblica.core.urls import same_site, without_login

MOST_KEPT = 10_000


@dataclass
class _Document:
    """One load of a page, with the requests since then whose true responses it does not show."""

    page: SentRequest | None = None
    """The request that brought it, after redirects."""
    untrue: list[SentRequest] = field(default_factory=list)
    fallback: set[str] = field(default_factory=set)
    """The lines that came up in the steps in which its data was missed, such as "No results"."""

    def add(self, request: SentRequest) -> None:
        if len(self.untrue) < MOST_KEPT:
            self.untrue.append(request)

    def supersede(self, answered: SentRequest) -> None:
        """Forgets earlier misses at this endpoint, as when a search now works. Data for other cookies may still show."""
        self.untrue = [old for old in self.untrue if old.endpoint != answered.endpoint or old.had_other_cookies]

    def change_view(self) -> None:
        """Forgets missed data after a script has changed the address, since the new view does not need it."""
        self.untrue = [old for old in self.untrue if old.kind == "page" or old.writes or old.had_other_cookies]


class Fidelity:
    """How far one episode has kept to what the site would have done."""

    def __init__(self) -> None:
        self.watched: list[SentRequest] = []
        """The requests that a check may ask about."""
        self.left_snapshot = False
        """Whether the latest action missed a page, a write or the site's data."""
        self._unknown_writes: dict[str, SentRequest] = {}
        """The writes after which nothing was recorded, by endpoint."""
        self._unmade_write: SentRequest | None = None
        self._document = _Document()
        self._address = ""
        self._response: PageResponse | None = None
        self._in_tab: dict[str, tuple[int, _Document]] = {}
        self._at_address: dict[str, _Document] = {}
        self._started = False
        self._text = ""

    def note(self, action: Action, requests: list[SentRequest], window: Window, seen: Observation) -> None:
        """Call this after each action, with the requests that it led to and what is now shown."""
        by_agent = self._started and not isinstance(action, Wait)
        earlier = self._document
        first = self._follow(window, _as_sent(seen.url), requests)
        self.left_snapshot = False
        for place, request in enumerate(requests):
            if request.fields and len(self.watched) < MOST_KEPT:
                is_own_write = request.writes and self._started
                self.watched.append(replace(self._in_known_state(request), writes=is_own_write))
            if request.fate == "missed" and self._started:
                self.left_snapshot |= request.writes or request.kind == "page" or (request.kind == "data" and by_agent)
            if request is self._document.page and not request.is_sound:
                self._document.add(request)
            if request.writes and self._started:  # what the start page tries by itself is not the agent's doing
                self._note_write(request)
            elif request.kind == "page" or (request.kind == "data" and place >= first):
                self._note_read(request, by_agent)
        if self._document is earlier and any(request in earlier.untrue for request in requests if not request.is_sound):
            earlier.fallback |= set(seen.text.splitlines()) - set(self._text.splitlines())
        self._text = seen.text
        self._started = True

    def end_setup(self) -> None:
        """What has been sent so far is not the agent's doing, so no check sees it."""
        self.watched.clear()

    @property
    def status(self) -> int:
        """The HTTP status of the page on the screen, or 0 if a script has changed its address since."""
        page = self._document.page
        return page.status if page and page.url == self._address else 0

    @property
    def doubts(self) -> Doubts:
        whole = [*self._unknown_writes.values(), *self._document.untrue]
        shown = [request for request in whole if request.kind == "page" or request.writes or request.is_familiar]
        page = [request for request in shown if request.kind == "page" or request.writes]
        page = [request for request in page if request.fate != "other cookies"]
        done = [*shown, self._unmade_write] if self._unmade_write else shown
        fallback = frozenset(self._document.fallback if self._document.untrue else ())
        return Doubts(_first(page), _first(shown), _first(whole), _first(done), fallback)

    def _follow(self, window: Window, address: str, requests: list[SentRequest]) -> int:
        """Finds the document on the screen, and returns the place of the first of these requests that are its own."""
        tab = window.tab
        first = 0
        loads, document = self._in_tab.get(tab.target, (-1, _Document()))
        if loads != tab.documents:
            source = _as_sent(window.response.url) if window.response else address
            places = [place for place, request in enumerate(requests) if _brings(request, source)]
            if places:
                first = places[-1]
                document = _Document(requests[first])
                self._at_address[source] = document
            elif window.response is not self._response:  # from the browser's cache, and no truer than it was before
                document = self._at_address.get(source, _Document())
            elif address.startswith("http"):  # the browser's own error page
                document = _Document(untrue=[SentRequest("GET", address, "page", False, "failed", 0)])
            else:
                document = _Document()
            self._in_tab[tab.target] = tab.documents, document
        elif address != self._address and document is self._document:
            document.change_view()
        self._document = document
        self._address = address
        self._response = window.response
        return first

    def _in_known_state(self, request: SentRequest) -> SentRequest:
        """Marks a request whose response a missed write may have changed. An earlier try at it has not."""
        after_unknown_write = any(endpoint != request.endpoint for endpoint in self._unknown_writes)
        return replace(request, fate="after a miss") if after_unknown_write and request.fate == "answered" else request

    def _note_write(self, write: SentRequest) -> None:
        if write.fate == "missed":
            self._unknown_writes.setdefault(write.endpoint, write)
        elif write.is_sound:
            self._document.supersede(write)
            if self._unmade_write and self._unmade_write.endpoint == write.endpoint:
                self._unmade_write = None
        elif write.kind != "other":
            self._unmade_write = self._unmade_write or write
            if write.kind == "data":  # its script may show it as done all the same
                self._document.add(write)

    def _note_read(self, read: SentRequest, by_agent: bool) -> None:
        if read.is_sound:
            self._document.supersede(read)
        elif read.had_other_cookies:
            self._document.add(read)
        elif not by_agent:
            return  # what a page polls for by itself is not what it was asked to show
        elif read.kind == "data":
            self._document.add(read)
        elif read.status != 204 and read is not self._document.page and same_site(read.url, self._address):
            self._document.add(replace(read, kind="data", is_familiar=True))  # a frame


def _as_sent(url: str) -> str:
    """The address as a request has it, without login and fragment."""
    return without_login(url.partition("#")[0])


def _brings(request: SentRequest, address: str) -> bool:
    shows_nothing = request.status in (204, 205) or 300 <= request.status < 400
    return request.kind == "page" and request.url == address and not shows_nothing


def _first(requests: list[SentRequest]) -> str | None:
    return requests[0].describe() if requests else None
