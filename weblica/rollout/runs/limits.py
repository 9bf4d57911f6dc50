"""How much of an episode a run keeps, so that no page and no reply can make one too large to read back."""

from collections.abc import Callable, Iterator
from typing import Any

from weblica.core.episode import Episode, Screen
from weblica.judge.evidence import fair_share

LONGEST_TEXT = 1_000_000
ALL_TEXTS = 16_000_000
"""The most characters in an episode's pages, and again in its replies, reasoning and tool output."""
ALL_ACTIONS = 64_000_000
LONGEST_URL = 2000

_LONGEST_TITLE = 200
_LONGEST_REQUEST = 160
_NEVER_CUT = 1000
"""No text is cut below this length, so ids and the names of actions stay whole."""


def bounded_episode(episode: Episode) -> dict[str, Any]:
    """The episode as JSON, with long texts cut. Actions have a larger bound, since a cut one cannot be replayed."""
    turns = tuple(turn.model_copy(update={"screen": _shorten(turn.screen)}) for turn in episode.turns)
    episode = episode.model_copy(update={"start": episode.start and _shorten(episode.start), "turns": turns})
    content = episode.model_dump(mode="json", exclude_defaults=True)
    actions = [turn.pop("actions", []) for turn in content.get("turns", ())]
    kept = _cut_texts(actions, ALL_ACTIONS, ALL_ACTIONS)
    record: dict[str, Any] = bounded_texts(content)
    for turn, taken in zip(record.get("turns", ()), kept, strict=True):
        turn["actions"] = taken
    if kept != actions:
        record["altered"] = True
    return record


def bounded_texts(content: Any) -> Any:
    """A copy of JSON data, with its longest texts cut."""
    return _cut_texts(content, LONGEST_TEXT, ALL_TEXTS)


def map_texts(content: Any, change: Callable[[str], str]) -> Any:
    """A copy of JSON data, with `change` applied to each text but the keys."""
    if isinstance(content, dict):
        return {key: map_texts(value, change) for key, value in content.items()}
    if isinstance(content, list):
        return [map_texts(value, change) for value in content]
    return change(content) if isinstance(content, str) else content


def texts_in(content: Any) -> Iterator[str]:
    if isinstance(content, str):
        yield content
    elif isinstance(content, dict | list):
        for value in content.values() if isinstance(content, dict) else content:
            yield from texts_in(value)


def _shorten(screen: Screen) -> Screen:
    return screen.model_copy(
        update={
            "url": screen.url[:LONGEST_URL],
            "title": screen.title[:_LONGEST_TITLE],
            "misses": tuple(request[:_LONGEST_REQUEST] for request in screen.misses),
            "stale": tuple(request[:_LONGEST_REQUEST] for request in screen.stale),
        }
    )


def _cut_texts(content: Any, longest: int, room: int) -> Any:
    limit = max(_NEVER_CUT, fair_share([len(text) for text in texts_in(content)], longest, room))

    def cut(text: str) -> str:
        return text if len(text) <= limit else f"{text[:limit]}\n[{len(text) - limit:,} more characters were not kept]"

    return map_texts(content, cut)
