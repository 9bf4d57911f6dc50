"""JSON documents: parsing those that people write, checking their keys, and walking their texts."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from weblica.core.errors import InputError, no_such_field


class RepeatedKey(ValueError):
    """An object has one key twice. JSON parsers keep the last value, and say nothing."""

    def __init__(self, key: str) -> None:
        super().__init__(f"has the key {key!r:.80} twice in one object. Keep one of them.")


class _SpelledFloat(float):
    """A number that stays as it was typed where text is wanted: 3.10 is not 3.1."""

    spelling: str

    def __str__(self) -> str:
        return self.spelling


def json_decoder(strict: bool = True) -> json.JSONDecoder:
    """A decoder that raises `RepeatedKey`. Unless it is `strict`, a string may hold a raw tab or line break."""
    return json.JSONDecoder(object_pairs_hook=_object, parse_float=_float, strict=strict)


def require_keys(given: Iterable[object], known: Collection[str], label: str) -> None:
    """`label` says where the keys stand, as in "The flow buy.json"."""
    for key in map(str, given):
        if key not in known:
            raise InputError(f"{label}: {key:.80}: {no_such_field(key, known)}. Mend it there.")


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


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content = dict(pairs)
    if len(content) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise RepeatedKey(key)
    return content


def _float(spelling: str) -> float:
    number = float(spelling)
    if str(number) == spelling:
        return number
    spelled = _SpelledFloat(number)
    spelled.spelling = spelling
    return spelled
