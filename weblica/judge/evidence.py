"""What a model is shown of an episode. Whatever a page or the agent wrote goes through `quoted`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from weblica.core.actions import Action, Stop, action_json
from weblica.core.episode import Episode
from weblica.core.observation import Observation
from weblica.core.prompts import inert_json

T = TypeVar("T")

PAGE_CHARACTERS = 16_000
ALL_PAGES_CHARACTERS = 64_000

_FIELD_CHARACTERS = 300
_NOT_RECORDED = "Not recorded"
"""The title of the page that a replay shows for a miss."""


@dataclass(frozen=True)
class Evidence:
    """One screen, and its places among the episode's screens."""

    places: tuple[int, ...]
    seen: Observation
    as_text: bool


def quoted(**fields: Any) -> str:
    return f"<evidence>{inert_json(fields)}</evidence>"


def site_places(episode: Episode) -> list[int]:
    """Those of the screens that came from the site, and not from Weblica."""
    screens = enumerate(episode.screens)
    return [index for index, screen in screens if not (episode.digest and screen.title == _NOT_RECORDED)]


def true_screens(episode: Episode) -> list[int]:
    """Those of the screens that the site would have shown at that point."""
    screens = episode.screens
    return [index for index in site_places(episode) if not screens[index].is_false]


def steps(episode: Episode, places: Iterable[int]) -> str:
    """The actions that led to each of these screens. The agent's reasoning and its answer are no part of it."""
    lines, screens = [], episode.screens
    for index in places:
        step: dict[str, Any] = {"screen": index}
        if index:
            turn = episode.turns[index - 1]
            step |= {"after": list(map(_action, turn.actions))} | ({"failed": True} if turn.error else {})
        lines.append(
            quoted(**step, url=screens[index].url[:_FIELD_CHARACTERS], title=screens[index].title[:_FIELD_CHARACTERS])
        )
    return "\n".join(lines)


def exhibits(episode: Episode, seen: Sequence[Observation], places: Iterable[int], text: bool) -> list[Evidence]:
    """Screens that look alike, or with `text` read alike, are one. They are in the order of their last showing.

    A screen whose picture is withheld is shown as text.
    """
    screens = episode.screens
    alike: dict[str | bytes, list[int]] = defaultdict(list)
    for index in places:
        alike[seen[index].text if text or screens[index].withheld else seen[index].screenshot].append(index)
    found = [Evidence(tuple(same), seen[same[-1]], isinstance(shows, str)) for shows, same in alike.items()]
    return sorted(found, key=lambda screen: screen.places[-1])


def shown(chosen: Sequence[Evidence]) -> list[str | bytes]:
    """As the parts of a message."""
    parts: list[str | bytes] = []
    lengths = [len(screen.seen.text) for screen in chosen if screen.as_text]
    limit = fair_share(lengths, PAGE_CHARACTERS, ALL_PAGES_CHARACTERS)
    for screen in chosen:
        label, words = f"Screen {' and '.join(map(str, screen.places))}:", screen.seen.text
        cut = {"characters_left_out": len(words) - limit} if len(words) > limit else {}
        parts += [label, quoted(text=words[:limit], **cut) if screen.as_text else screen.seen.screenshot]
    return parts


def evenly(items: Sequence[T], most: int) -> list[T]:
    """The last is among them, and the first unless there is room for only one."""
    if len(items) <= most:
        return list(items)
    if most == 1:
        return [items[-1]]
    return [items[round(number * (len(items) - 1) / (most - 1))] for number in range(most)]


def fair_share(lengths: list[int], longest: int, room: int) -> int:
    """The most that one text may take. Short ones leave their room to long ones."""
    for done, length in enumerate(sorted(lengths)):
        if length > (share := min(longest, room // (len(lengths) - done))):
            return share
        room -= length
    return longest


def _action(action: Action) -> dict[str, Any]:
    fields = {"do": "stop"} if isinstance(action, Stop) else action_json(action)
    return {name: value[:_FIELD_CHARACTERS] if isinstance(value, str) else value for name, value in fields.items()}
