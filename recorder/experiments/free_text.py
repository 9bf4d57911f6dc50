"""Finds the fields that take any text, by playing a flow with markers in place of what it types.

The run with markers is kept. Runs with long and with short texts show which of its responses follow from the text alone.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from weblica.core.actions import Action, Fill, Type
from weblica.core.exchange import Exchange, Request
from weblica.http.fields import request_fields
from weblica.http.findings import FreeText
from weblica.http.kinds import operation_of, template_of
from weblica.http.rules import endpoint
from weblica.http.spellings import to_bytes, to_text
from weblica.http.texts import PUNCTUATION, is_prose, show, slug
from weblica.recorder.experiments.run import Run
from weblica.recorder.experiments.trials import Trial, forked, paired
from weblica.recorder.lab.state import KnownState
from weblica.recorder.reading.searches import unescaped

MOST_ALSO_READ = 8
_QUERY_FIELD = re.compile(r".*\.(q|s|query|search\w*|keywords?|terms?)", re.IGNORECASE)

# A marker sorts last and a long text first, so a list that is ordered by the text cannot pass for the same.
_LONGEST = (
    "Amber {} isn't well-known, yet: 42 of them stood by the gate. Why so many? Nobody could say! They had come in the "
    "night and they were gone by noon."
)
_LONG_TEXTS = (
    (PUNCTUATION, _LONGEST),
    (".,!?", "Amber {}, 42 of them. Why so many? Nobody knew!"),
    ("", "Amber {} by gate 42"),
)
_SYLLABLES = (
    "vor",
    "lek",
    "mun",
    "dav",
    "rix",
    "pol",
    "tev",
    "gub",
    "nal",
    "fex",
    "sov",
    "kri",
    "bem",
    "jat",
    "wul",
    "hiz",
)

Texts = Mapping[int, str]
"""By step, what is typed in place of the last line of the flow's text."""


@dataclass(frozen=True)
class MarkedFlow:
    """A flow with markers in the fields that were found to be free."""

    actions: Sequence[Action]
    markers: Texts
    doubtful: frozenset[str]
    """The templates of the responses that depend on the text in some other way than by showing it."""
    takes_own_text: bool
    """Whether the flow's own texts are of the kind that was tested."""


class FreeTextExperiment:
    """The runs for one recorded flow."""

    def __init__(self, record: Run, states: Mapping[int, KnownState]) -> None:
        self._record = record
        self._lab = record.lab
        self._typed = dict(_written_texts(record))
        writes = [write.asked.step for write in record.writes()]
        self._fork = max((step for step in writes if step < min(self._typed, default=0)), default=0)
        self._start = states[0]
        self._known = states[max(step for step in states if step <= self._fork)]
        pages = (e.request for e in record.exchanges if self._lab.is_own(e) and e.request.is_navigation)
        reads = {request.url: request for request in pages if request not in self._lab.unrepeatable}
        self._also_read = [*reads.values()][-MOST_ALSO_READ:]

    async def run(self) -> MarkedFlow | None:
        markers = self._markers()
        while markers:
            marked = await self._play(markers, "markers")
            if marked.has_lost_news:
                self._fork, self._known = 0, self._start
                continue
            if (refused := self._first_refused(marked)) is None:
                return await self._test(marked, markers)
            last_write = max((w.asked.step for w in self._record.writes() if w.asked.step < refused), default=0)
            to_blame = [step for step in markers if last_write < step <= refused] or list(markers)
            markers = {step: marker for step, marker in markers.items() if step not in to_blame}
        return None

    def _markers(self) -> dict[int, str]:
        """A marker depends on its field, so two flows that make the same write come to the same state."""
        names: list[str] = []
        for step in self._typed:
            write, field = next(_fields_with(self._record, step))
            name = f"{operation_of(write.request)} {field}"
            names.append(f"{name} {sum(other.startswith(name) for other in names)}")
        return {
            step: f"Z{_made_up(name)} {_made_up(name + '.')}" for step, name in zip(self._typed, names, strict=True)
        }

    def _actions(self, texts: Texts) -> list[Action]:
        """The flow's actions with these texts, also where a selector names one."""
        actions = []
        for number, step in enumerate(self._record.flow.steps, 1):
            action = step.action
            if number in texts and isinstance(action, Fill | Type):
                before, _, after = action.text.rpartition(self._typed[number])
                action = action.model_copy(update={"text": before + texts[number] + after})
            for earlier in (earlier for earlier in texts if earlier < number):
                if selector := getattr(action, "selector", None):
                    action = action.model_copy(
                        update={"selector": selector.replace(self._typed[earlier], texts[earlier])}
                    )
            actions.append(action)
        return actions

    async def _play(self, texts: Texts, what: str) -> Trial:
        self._lab.job.progress(f"Playing {self._record.flow.name or 'the flow'} with {what} in place of its texts")
        async with forked(self._record, self._fork) as trial:
            await trial.take(self._actions(texts)[self._fork :], self._also_read)
        return trial

    def _first_refused(self, marked: Trial) -> int | None:
        """The first step at which the site did not take a write as it had taken the flow's."""
        for step in dict.fromkeys(w.asked.step for w in self._record.writes() if w.asked.step > self._fork):
            runs = self._record, marked.run
            theirs, ours = ([w.status for w in run.writes() if w.asked.step == step][:1] for run in runs)
            if theirs != ours:
                return step
        return None

    async def _test(self, marked: Trial, markers: Texts) -> MarkedFlow | None:
        if not self._may_be_kept(marked, markers):
            return None
        unlike, punctuation, long = await self._longest_that_holds(marked, markers)
        short = await self._play({step: "Q" + chr(97 + step % 26) for step in markers}, "short texts")
        unlike |= self._unlike(marked, short.run, short.nearby, markers)
        takes_own = all(is_prose(self._typed[step], punctuation) for step in markers)
        if takes_own:  # a code or a query is not free, though all made-up ones fare alike
            unlike |= self._unlike(marked, self._record, None, markers)
        unlike |= {read for read in marked.reads_from(min(markers)) if searches(self._record, read.request)}
        last_step = self._last_true(marked, unlike)
        if not (found := list(self._findings(marked, long, markers, punctuation, last_step))):
            return None
        marked.run.exchanges = [each for each in marked.run.exchanges if each not in unlike]
        marked.nearby = {step: [e for e in reads if e not in unlike] for step, reads in marked.nearby.items()}
        marked.keep(f"{self._record.flow.name or 'the flow'} with markers", self._known, last_step)
        self._lab.find(texts=found)
        free = {step: marker for step, marker in markers.items() if any(text.marker == marker for text in found)}
        doubtful = frozenset(response_template(e.request) for e in unlike if not searches(self._record, e.request))
        return MarkedFlow(self._actions(free), free, doubtful, takes_own)

    async def _longest_that_holds(self, marked: Trial, markers: Texts) -> tuple[set[Exchange], str, Trial]:
        """Tries ever plainer long texts. Returns the best one's unlike responses, its punctuation and its run."""
        results = []
        writing_steps = {write.asked.step for write in marked.writes}
        for punctuation, pattern in _LONG_TEXTS:
            long = await self._play({step: pattern.format(_made_up(m)) for step, m in markers.items()}, "long texts")
            unlike = self._unlike(marked, long.run, long.nearby, markers)
            results.append((unlike, punctuation, long))
            if not any(each in unlike for step in writing_steps for each in marked.run.in_step(step)):
                break
        return min(results, key=lambda result: (-self._last_true(marked, result[0]), len(result[0])))

    def _may_be_kept(self, marked: Trial, markers: Texts) -> bool:
        """Whether the writes may store their texts. One that only comes back at once may have been a search."""

        def show_a_marker(exchanges: Sequence[Exchange]) -> bool:
            bodies = (self._lab.read(each.body) for each in exchanges if self._lab.is_own(each))
            return any(to_bytes(marker) in body for body in bodies for marker in markers.values())

        if show_a_marker(marked.reads_from(min(markers))):
            return True
        can_be_compared = all(is_prose(self._typed[step], PUNCTUATION) for step in markers)
        return can_be_compared and not show_a_marker(marked.writes)

    def _unlike(
        self, marked: Trial, other: Run, nearby: Mapping[int, list[Exchange]] | None, markers: Texts
    ) -> set[Exchange]:
        """The responses to markers that are not the other run's, with its texts in their place."""
        lab, texts = self._lab, _sent_texts(marked.run, other, markers)

        def respell(text: str) -> str:
            return to_text(show(to_bytes(text), texts))

        unlike = set()
        for step in range(self._fork + 1, marked.run.step + 1):
            sides = [(marked.run.in_step(step), other.in_step(step))]
            sides += [(marked.nearby.get(step, []), nearby.get(step, []))] if nearby is not None else []
            for ours, theirs in (pair for own, others in sides for pair in paired(own, others, respell)):
                before = lab.answer(ours)
                shown = replace(before, head=respell(before.head), body=show(before.body, texts))
                is_like = theirs and lab.comparer.same(unescaped(shown), unescaped(lab.answer(theirs)))
                if not is_like and lab.is_content(ours) and (theirs or nearby is not None):
                    unlike.add(ours)
        return unlike

    def _last_true(self, marked: Trial, unlike: set[Exchange]) -> int:
        """The last step that can be kept. Without one of its changes of state, a run would name later states wrongly."""
        changes = (entry.exchange for entry in marked.run.index()[0] if entry.changes_state)
        return min((each.asked.step - 1 for each in changes if each in unlike), default=marked.run.step)

    def _findings(
        self, marked: Trial, long: Trial, markers: Texts, punctuation: str, last_step: int
    ) -> Iterator[FreeText]:
        sent = _sent_texts(marked.run, long.run, markers)
        requests = " ".join(f"{each.request.url} {each.request.body!r}" for each in marked.own)
        slugs = tuple(sorted({*re.findall(r"(?<=[/=])[a-z0-9-]+", " ".join(self._known.known_pages()))}))
        why = "with a marker, a long text and a short one, the responses differed only by the text"
        for step, marker in markers.items():
            names_address = slug(marker) in requests
            for write, field in _fields_with(marked.run, step):
                before, _, after = dict(request_fields(write.request))[field].rpartition(marker)
                if write.asked.step <= last_step and marker in sent:
                    yield FreeText(
                        operation=operation_of(write.request),
                        field=field,
                        marker=marker,
                        before=before,
                        after=after,
                        punctuation=punctuation,
                        shortest=2,
                        longest=len(sent[marker]),
                        taken=slugs if names_address else (),
                        why=why,
                    )


def searches(record: Run, read: Request) -> bool:
    """Whether a read looks for words, which an agent's text may hold though a marker does not."""
    typed = {step.action.text.strip() for step in record.flow.steps if isinstance(step.action, Fill | Type)}
    # What went into a write was no query. A user's name, for one, is in many addresses.
    typed -= {value for write in record.writes() for _, value in request_fields(write.request)}
    known = {search.field for search in record.lab.findings.searches if search.endpoint == endpoint(read)}
    fields = ((name, value) for name, value in request_fields(read) if value and not name.startswith("header."))
    return any(value in typed or name in known or _QUERY_FIELD.fullmatch(name) for name, value in fields)


def response_template(request: Request) -> str:
    """What the responses to a request and to its like for another item have in common."""
    return f"{request.method} {template_of(request.url)} {sorted(name for name, _ in request_fields(request))}"


def _written_texts(record: Run) -> Iterator[tuple[int, str]]:
    """The last line of each typed text that went into a write and may be words. An address or a number is not."""
    for number, step in enumerate(record.flow.steps, 1):
        if isinstance(step.action, Fill | Type) and (lines := step.action.text.strip().splitlines()):
            is_words = re.search(r"[^\W\d]{2}", lines[-1]) and not re.search(r"\S@\S|://", lines[-1])
            if is_words and any(not record.lab.has_secret(write) for write, _ in _fields_with(record, number)):
                yield number, lines[-1]


def _fields_with(run: Run, step: int) -> Iterator[tuple[Exchange, str]]:
    """The writes that hold what was typed in this step as a whole field, and the name of that field."""
    with suppress(IndexError):
        action = run.flow.steps[step - 1].action
        typed = action.text.split() if isinstance(action, Fill | Type) else None
        for write in (write for write in run.writes() if write.asked.step >= step and write.request.body):
            fields = dict(request_fields(write.request))
            yield from ((write, name) for name, value in fields.items() if value.split() == typed)


def _sent_texts(marked: Run, other: Run, markers: Texts) -> dict[str, str]:
    """By marker, what the other run sent in its place. A field may have cut that short."""
    texts: dict[str, str] = {}
    for step, marker in markers.items():
        for write, field in _fields_with(marked, step):
            before, _, after = dict(request_fields(write.request))[field].rpartition(marker)
            for theirs in (each for each in other.writes() if each.asked.step == write.asked.step):
                if value := dict(request_fields(theirs.request)).get(field):
                    texts.setdefault(marker, value.removeprefix(before).removesuffix(after).strip())
    return texts


def _made_up(name: str) -> str:
    return "".join(_SYLLABLES[byte % len(_SYLLABLES)] for byte in hashlib.sha256(to_bytes(name)).digest()[:2])
