"""What a model is shown of an episode. Whatever a page or the agent wrote goes through `quoted`.

Here a screen is known by its index in the episode. A model is told its number, which counts from 1 as in the report.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from weblica.core.actions import Action, Stop, action_json
from weblica.core.episode import Episode, Screen, Turn
from weblica.core.observation import Observation
from weblica.core.prompts import inert_json

T = TypeVar("T")

MOST_SCREENS = 48
PAGE_CHARACTERS = 16_000
ALL_PAGES_CHARACTERS = 64_000

_FIELD_CHARACTERS = 300
_NOT_RECORDED = "Not recorded"
"""The title of the page that a replay shows for a miss."""


@dataclass(frozen=True)
class Evidence:
    """One distinct screen, and the indices at which the episode saw it."""

    indices: tuple[int, ...]
    seen: Observation
    as_text: bool


def quoted(**fields: Any) -> str:
    """The fields as JSON inside an `<evidence>` tag, which no text among them can close."""
    return f"<evidence>{inert_json(fields)}</evidence>"


def site_screen_indices(episode: Episode) -> list[int]:
    """The indices of the screens that came from the site, and are not Weblica's page for a miss."""
    screens = enumerate(episode.screens)
    return [index for index, screen in screens if not (episode.digest and screen.title == _NOT_RECORDED)]


def true_screen_indices(episode: Episode) -> list[int]:
    """The indices of the screens that the live site would have shown at that point."""
    screens = episode.screens
    return [index for index in site_screen_indices(episode) if not screens[index].is_false]


def step_lines(episode: Episode, indices: Iterable[int]) -> str:
    """One line for each of these screens, with the actions that led to it. The agent's own words are left out."""
    screens = episode.screens
    return "\n".join(_step(index, screens[index], episode.turns[index - 1] if index else None) for index in indices)


def distinct_screens(
    episode: Episode, seen: Sequence[Observation], indices: Iterable[int], text: bool
) -> list[Evidence]:
    """The distinct screens among these, in the order in which each was last seen.

    They are compared and shown as screenshots, or as text if `text` is set or the screenshot is withheld.
    """
    screens = episode.screens
    alike: dict[str | bytes, list[int]] = defaultdict(list)
    for index in indices:
        alike[seen[index].text if text or screens[index].withheld else seen[index].screenshot].append(index)
    distinct = [Evidence(tuple(same), seen[same[-1]], isinstance(content, str)) for content, same in alike.items()]
    return sorted(distinct, key=lambda screen: screen.indices[-1])


def screen_parts(screens: Sequence[Evidence]) -> list[str | bytes]:
    """The screens as the parts of a message: for each a label, then its screenshot or its share of text."""
    parts: list[str | bytes] = []
    lengths = [len(screen.seen.text) for screen in screens if screen.as_text]
    limit = fair_share(lengths, PAGE_CHARACTERS, ALL_PAGES_CHARACTERS)
    for screen in screens:
        parts.append(f"Screen {' and '.join(str(index + 1) for index in screen.indices)}:")
        text = screen.seen.text
        cut = {"characters_left_out": len(text) - limit} if len(text) > limit else {}
        parts.append(quoted(text=text[:limit], **cut) if screen.as_text else screen.seen.screenshot)
    return parts


def cited_indices(screens: Sequence[Evidence], numbers: Iterable[int]) -> list[int]:
    """The indices of the screens with these numbers. A number that none of the screens has is dropped."""
    return sorted({number - 1 for number in numbers} & {index for screen in screens for index in screen.indices})


def fit_one_prompt(screens: Sequence[Evidence]) -> bool:
    """Whether they can all be shown, each with as much of its text as it would get alone."""
    characters = sum(min(len(screen.seen.text), PAGE_CHARACTERS) for screen in screens if screen.as_text)
    return len(screens) <= MOST_SCREENS and characters <= ALL_PAGES_CHARACTERS


def evenly_spaced(items: Sequence[T], most: int) -> list[T]:
    """At most `most` items, evenly spaced. They include the last, and the first if there is room for two."""
    if len(items) <= most:
        return list(items)
    if most == 1:
        return [items[-1]]
    return [items[round(number * (len(items) - 1) / (most - 1))] for number in range(most)]


def fair_share(lengths: list[int], longest: int, room: int) -> int:
    """The length to cut texts to, at most `longest`, so that all fit in `room`. Short ones leave room to long ones."""
    for done, length in enumerate(sorted(lengths)):
        if length > (share := min(longest, room // (len(lengths) - done))):
            return share
        room -= length
    return longest


def _step(index: int, screen: Screen, turn: Turn | None) -> str:
    step: dict[str, Any] = {"screen": index + 1}
    if turn:
        step["after"] = list(map(_action, turn.actions))
        if turn.error:
            step["failed"] = True
    return quoted(**step, url=screen.url[:_FIELD_CHARACTERS], title=screen.title[:_FIELD_CHARACTERS])


def _action(action: Action) -> dict[str, Any]:
    fields = {"do": "stop"} if isinstance(action, Stop) else action_json(action)
    return {name: value[:_FIELD_CHARACTERS] if isinstance(value, str) else value for name, value in fields.items()}
