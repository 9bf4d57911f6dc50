"""Compares answers by the type of their value. Form is forgiven; naming several values in the hope of one is not."""

import json
import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise

from weblica.core.checks import AnswerCheck, Check, singles
from weblica.tasks.quantities import Amount, amounts, dates, spelled_amounts, without_dates

LONGEST_ANSWER = 10_000
SPARE_WORDS = 12
"""How many words an answer may have that are not the expected ones, the instruction's or those of any sentence."""

Words = tuple[str, ...]

_WORD = re.compile(r"\d+(?:[.,:]\d+)*|[^\W\d_]+[+#]*")
_ARTICLES = ("a", "an", "the")
_DOUBTS = frozenset(("not", "no", "never", "neither", "nor", "cannot", "unable", "or", "either"))
_DENIAL = re.compile(r"(\bnot|n['’]t( be)?|\bnever|\bother than) (\S+ )?\W?\d", re.IGNORECASE)
_ALTERNATIVE = re.compile(r"\d ?[^\s\d,.;]*,? (or|maybe|perhaps|possibly)( maybe)? \W?\d", re.IGNORECASE)
_RANGE = re.compile(r"(?<![\w./-])\d{1,3}(\.\d+)?[-–]\d{1,3}(?![\w/-])")
_GUESS = re.compile(r"(?i)\b((could|can|did) ?(not|n?['’]t) (find|tell|see)|unable to|not sure|guess|maybe|perhaps)\b")
_COMPARED = re.compile(r"(?i)\bthan \W?\d[\d.,]*")
_NO_DOUBT = re.compile(r"(?i)\bor (less|fewer|more|lower|higher|under|over|below|above)\b|\bno (others?|more)\b")
_NUMBERING = re.compile(r"(?m)^\s*\d+[.)] (?=\S)")
_SENTENCE_WORDS = (
    "a an the and is are was were be has have had it its this that these those they them their there here which whose "
    "with of for to in on at by as from so i me my you your we sure answer result found find according page site list "
    "listed shown shows says gives following follows sorted matching matches named called let know if need anything else"
)
_SPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=\w\w)ie?s?$|(?<=\w\w)y$", "i"),
        (r"(?<=ch|sh|ss|\wx)es$|(?<=\w\w[^su])s$", ""),
        (r"(?<=\w{3})our(?=$|ite|ed|ing|ful)", "or"),
        (r"(?<=\w{3})is(?=e$|ed$|ing$|er$|ation$)", "iz"),
        (r"(?<=\w\w[bt])re$", "er"),
        (r"(?<=\w{3})ogue$", "og"),
        (r"^grey$|^grei$", "grai"),
        (r"inium$", "inum"),
    )
]


def why_wrong(check: AnswerCheck, answer: str | None, instruction: str = "") -> str | None:
    """A short clause for people, or None if the answer is right."""
    if not answer:
        return "no answer was given"
    return None if is_right(check, answer, instruction) else "it does not give the expected value alone"


def is_right(check: AnswerCheck, answer: str | None, instruction: str = "") -> bool:
    """What the answer repeats from the `instruction` does not count against it."""
    if not answer or len(answer) > LONGEST_ANSWER:
        return False
    expected, plain = check.values[0], _without_mentions(check, answer)
    match check.type:
        case "exact":
            return answer.strip() == expected.strip()
        case "caseless":
            return _unquoted(answer).casefold() == _unquoted(expected).casefold()
        case "json":
            return _as_json(answer) == _as_json(expected)
        case "contains":
            return all(_holds(words(answer), value, answer) for value in check.values)
        case "number" | "money":
            claimed = _COMPARED.sub("", plain)  # "more than 7" claims no 7, and "7, less than 9" no 9
            is_only = _has_only_amount(claimed, amounts(expected)[0], instruction, check.type == "money")
            return is_only and not _is_hedged(plain, instruction)
        case "date":
            [day], named = dates(expected)[0], dates(instruction)
            given = [readings for readings in dates(plain) if day in readings or readings not in named]
            return bool(given) and all(day in readings for readings in given) and not _is_hedged(plain, instruction)
        case "text" | "list":
            return _names_only(check, plain, instruction)


def is_shown(check: AnswerCheck, text: str) -> bool:
    """Whether the expected value stands anywhere in this text, among whatever else."""
    expected = check.values[0]
    if check.type in ("number", "money"):
        wanted = amounts(expected)[0]
        return any(_is_amount(amount, wanted) for amount in amounts(text))
    if check.type == "date":
        return any(dates(expected)[0] <= readings for readings in dates(text))
    found = words(text)
    return all(_holds(found, value, text) for value in check.values)


def expectation_problem(checks: tuple[Check, ...]) -> str | None:
    """Why no answer could be compared with one of these checks."""
    for check in (check for check in singles(checks) if isinstance(check, AnswerCheck)):
        expected = check.values[0]
        if check.type in ("number", "money") and len(amounts(expected)) != 1:
            return f"the expected answer {expected!r} is not one number"
        if check.type == "date" and [len(readings) for readings in dates(expected)] != [1]:
            return f"the expected answer {expected!r} is not one clear date, such as 2027-03-05"
        if check.type == "json" and _as_json(expected) is NotImplemented:
            return f"the expected answer {expected!r} is not JSON"
        if check.type in ("text", "list") and not all(words(value) for value in check.values):
            return f'the expected answer {expected!r} has no word in it, so it needs the type "exact"'
    return None


def words(text: str) -> Words:
    """Without case, accents, punctuation, a leading article, plurals, leading zeros and the commonest British spellings."""
    text = re.sub(r"n['’]t\b", " not", unicodedata.normalize("NFKD", text).casefold()).replace("&", " and ")
    found = _WORD.findall(re.sub(r"[\u0300-\u036f]|['’](?=s\b)", "", text))
    kept = found[1:] if len(found) > 1 and found[0] in _ARTICLES else found
    return tuple(word if word in _DOUBTS else _stem(word) for word in kept)


def _without_mentions(check: AnswerCheck, answer: str) -> str:
    """Denied rivals go too. A mention that is a part of a value stays, or else "navy" would make "navy blue" into "blue"."""
    values = "\n".join((*check.values, *check.rivals)).casefold() if check.type in ("text", "list") else ""
    for rival in check.rivals if values else ():
        answer = re.sub(rf"(?i),? \(?(and |but )?not {re.escape(rival)}(?!\w)", " ", answer)
    for mention in sorted(check.mentions, key=len, reverse=True):
        phrase = r"\s+".join(re.escape(word).replace("'", "['’]") for word in mention.split())
        pattern = re.compile(rf"(?<!\w)(?<!\d[.,]){phrase}(?!\w|[.,]\d)", re.IGNORECASE)
        if phrase and not pattern.search(values):
            answer = pattern.sub(" ", answer)
    return answer


def _is_hedged(answer: str, instruction: str) -> bool:
    """Such as "not 7", "7 or 8", "7-8" and "I guess 7"."""
    return any(
        found[0].casefold() not in instruction.casefold()
        for pattern in (_DENIAL, _ALTERNATIVE, _RANGE, _GUESS)
        for found in pattern.finditer(answer)
    )


def _stem(word: str) -> str:
    if word[0].isdigit():
        return re.sub(r"^0+(?=\d)|,(?=\d{3}\b)|\.0+$", "", word)
    for pattern, replacement in _SPELLINGS:
        word = pattern.sub(replacement, word)
    return word


_FILLERS = frozenset(map(_stem, _SENTENCE_WORDS.split()))


def _place(found: Sequence[str], wanted: Words) -> int | None:
    starts = (place for place, word in enumerate(found) if wanted and word == wanted[0])
    return next((place for place in starts if tuple(found[place : place + len(wanted)]) == wanted), None)


def _holds(found: Words, value: str, text: str) -> bool:
    wanted = words(value)
    return _place(found, wanted) is not None if wanted and _has_spaces(value) else value.casefold() in text.casefold()


def _has_spaces(value: str) -> bool:
    """False for scripts that put none between words."""
    return not re.search(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]", value)


def _names_only(check: AnswerCheck, answer: str, instruction: str) -> bool:
    if not all(_has_spaces(value) for value in check.values):
        rivals = [rival for rival in check.rivals if not any(rival in text for text in (instruction, *check.values))]
        return all(value in answer for value in check.values) and not any(rival in answer for rival in rivals)
    said, asked, wanted = list(words(answer)), words(instruction), [words(value) for value in check.values]
    rest, places = said.copy(), {}
    for value in sorted(wanted, key=len, reverse=True):
        if (place := _place(rest, value)) is None:
            return False
        rest[place : place + len(value)], places[value] = [""] * len(value), place
    if check.ordered and sorted(wanted, key=places.__getitem__) != wanted:
        return False
    for rival in (words(rival) for rival in check.rivals):
        outside = said if any(_place(rival, value) is not None for value in wanted) else rest  # "navy blue" for "blue"
        if rival not in wanted and _place(outside, rival) is not None and _place(asked, rival) is None:
            return False
    spare = [word for word in rest if word and word not in asked and word not in _FILLERS]
    doubted = sum(word in _DOUBTS for word in spare) > len(_NO_DOUBT.findall(answer)) or _is_doubt_beside(rest)
    return not doubted and len(spare) <= SPARE_WORDS and not _lists_more(answer, wanted, asked, check.type == "list")


def _is_doubt_beside(rest: list[str]) -> bool:
    """An instruction may hold an "or" of its own, which excuses none right beside the value."""
    pairs = pairwise(word for word in rest if word not in _ARTICLES)
    return any(_DOUBTS.intersection(pair) for pair in pairs if "" in pair and pair != ("", "no"))


def _lists_more(answer: str, wanted: list[Words], asked: Words, is_list: bool) -> bool:
    """Whether it is an enumeration with members that are not expected. A sentence may lead in to it."""
    known = {*asked, *(word for value in wanted for word in value), *_FILLERS}
    members = re.sub(r"\A[^:\n]*:\s", "", _NUMBERING.sub("", answer))
    parts = [words(part) for part in re.split(r",(?!\d{3}\b)|[;\n|]| and ", members)]
    foreign = [part for part in parts if part and not any(_place(part, value) is not None for value in wanted)]
    extra = [part for part in foreign if not known.issuperset(part) and (part != parts[0] or len(part) <= 2)]
    return len(extra) > (0 if is_list else 1)


def _is_amount(given: Amount, wanted: Amount) -> bool:
    differ = len({given.currency, wanted.currency} - {None}) > 1 or len({given.unit, wanted.unit} - {None}) > 1
    return given.value == wanted.value and not differ


def _has_only_amount(answer: str, wanted: Amount, instruction: str, is_money: bool) -> bool:
    """The best evidence decides: digits outside dates, else number words, else a date's own numbers."""
    named = {amount.value for amount in amounts(instruction) + spelled_amounts(instruction)} - {wanted.value}
    undated = without_dates(_NUMBERING.sub("", answer))
    for found in (amounts(undated), spelled_amounts(undated), amounts(answer)):
        if given := [amount for amount in found if amount.value not in named]:
            given = [amount for amount in given if bool(amount.currency) == is_money] or given
            return all(_is_amount(amount, wanted) for amount in given)
    return False


def _unquoted(text: str) -> str:
    return re.sub(r"""(?s)^(["'])(.*)\1$""", r"\2", text.strip())


def _as_json(text: str) -> object:
    try:
        return json.loads(re.sub(r"^```\w*|```$", "", text.strip()))
    except (ValueError, RecursionError):
        return NotImplemented
