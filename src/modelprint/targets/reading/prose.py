"""Read a label, and any confidences, from text such as `cat (93.1%)`."""

import re

from modelprint.targets.observations import Answer
from modelprint.targets.reading import keys
from modelprint.targets.reading.keys import Role
from modelprint.targets.reading.outcomes import EmptyError, UnclearError, fraction, scores, vector

MAX_TEXT = 10_000

# Runs are possessive and begin only at a number's start, so that time stays linear.
_EXPONENT = r"(?:[eE][-+]?\d{1,3})"
_NUMBER = rf"[-−]?(?:\d++(?:\.\d*+)?|\.\d++){_EXPONENT}?"
_SCORE = re.compile(
    rf"""((?<![A-Za-z\d_.])(?:
        (?:\d++(?:[.,]\d++)?|\.\d++){_EXPONENT}?\s?(?:[%\uff05]|percent\b)
        | (?:[-−]?(?:\d*+\.\d++{_EXPONENT}?|\d++[eE]-\d{{1,3}}) | 0,\d++ | 1,0++)(?![A-Za-z\d_]|\.\d)
        # JavaScript writes 1.0 as 1.
        | (?:(?<=[:=(])|(?<=[:=]\ ))[01](?=\)|[,;](?!\d)|\s*+$)
    ))""",
    re.VERBOSE | re.MULTILINE,
)
_STRAY = re.compile(r"(?<![A-Za-z\d.])\d++\.\d|\d\s?%")  # but C43.9 is a label
_WHOLE_PERCENT = re.compile(r"[:=(] ?(?:[1-9]\d|100)\)?\Z")  # perhaps: its sign is missing
_ONE_NUMBER = re.compile(_NUMBER)
_ROW_GAP = re.compile(r"[\s,;]++")
_TRITON = re.compile(rf"({_NUMBER}):(\d++)(?::(.++))?")  # its classification extension
_HEADING = re.compile(r"([^:=\n]*+)(?:[:=]|\n)\s*+(.++)", re.DOTALL)
_RANK = re.compile(r"\A(?:#?\d{1,2}[.)]|[-*•])\s++")
_LAST_WORD = re.compile(r"(?<![\w-])[^\W\d]++\Z")
_BEFORE, _AFTER = " \t\r\n\xa0)]},;|:=.\uff09\uff0c", " \t\r\n\xa0([{,;|:=<>~≈\uff08\uff1a"
_DASHES = "-\u2013\u2014"


def read(text: str) -> Answer:
    text = checked(text)
    if triton := _TRITON.fullmatch(text):
        if "." in triton[1]:
            return scores([(triton[3] or triton[2], _value(triton[1]))])
    elif (alone := number(text)) is not None and not text.lstrip("-").isdigit():
        return vector([alone])
    row = [cell for cell in _ROW_GAP.split(text.strip("[]")) if cell]
    if len(row) > 1 and all(map(_ONE_NUMBER.fullmatch, row)):
        if len(row) == 2 and not text.startswith("[") and (row[0].isdigit() or row[1].isdigit()):
            raise UnclearError("its two numbers could be a label and a score")
        return vector(map(_value, row))
    if (whole := _WHOLE_PERCENT.search(text)) and not _is_heading(text[: whole.start()]):
        raise UnclearError("its number could be a confidence or part of the label")
    parts = _SCORE.split(text)
    # In "class: 1" and "dose: 0", the number is the label.
    if len(parts) == 1 or (parts[1:-1] in (["0"], ["1"]) and (parts[1] == "0" or _is_heading(parts[0]))):
        return Answer(text=_label(text))
    return _scored(parts[::2], parts[1::2])


def checked(text: str) -> str:
    """What holds for a label and for a transcript."""
    text = text.strip()
    if not text:
        raise EmptyError
    if text.startswith("<") and ("</" in text or text[1:9].lower().startswith(("!doctype", "html", "?xml"))):
        raise UnclearError("it is a web page")
    if text.startswith(("{", "[{", "[[", '["')):
        raise UnclearError("it is not valid JSON")
    if len(text) > MAX_TEXT:
        raise UnclearError("it is too long")
    return text


def number(text: str) -> float | None:
    """The value of a text that is one number or percentage."""
    text = text.strip()
    return _value(text) if _ONE_NUMBER.fullmatch(text) or _SCORE.fullmatch(text) else None


def _value(text: str) -> float:
    digits = text.removesuffix("percent").rstrip("%\uff05")
    value = float(digits.strip().replace(",", ".").replace("−", "-"))
    return value if digits == text else fraction(value)


def _scored(gaps: list[str], numbers: list[str]) -> Answer:
    """Each label stands before its number, or each one after."""
    labels, values = [_trimmed(gap) for gap in gaps], list(map(_value, numbers))
    if not any(labels) and len(values) == 1:
        return vector(values)
    if labels[-1] and (not labels[0] or _is_heading(labels[0])):
        labels = labels[1:]
    elif not labels[-1]:
        labels = labels[:-1]
    if len(labels) != len(values) or not all(labels):
        raise UnclearError("a number in it may not be a confidence")
    # Beyond 0 to 1, only a list such as "cat: 3.2, dog: -1.5" is surely of scores.
    listed = len(values) > 1 and all(gap.rstrip().endswith((":", "=", "(")) for gap in gaps[:-1])
    if not listed and not all(0 <= value <= 1 for value in values):
        raise UnclearError("a number in it may not be a confidence")
    labels = [_label(_RANK.sub("", _without_heading(label))) for label in labels]
    if any(_is_measure(label) for label in labels):
        raise UnclearError("a number in it may be a time")
    return scores(zip(labels, values, strict=True))


def _trimmed(gap: str) -> str:
    """Without the punctuation, and words such as "with confidence", that tie a label to its number."""
    label = gap.lstrip(_BEFORE + _DASHES).rstrip(_AFTER)
    if gap.rstrip()[-1:] in _DASHES and gap.rstrip().endswith(label):
        label = label.rstrip(_DASHES).rstrip(_AFTER)
    first, *rest = re.split(r"[\s).,;]", label, maxsplit=1)
    if first in ("confidence", "confident", "probability", "sure"):
        label = "".join(rest).lstrip(_BEFORE)
    for _ in range(4):
        last = _LAST_WORD.search(label)
        if not last or not (_names_a_score(last[0], label, gap) or last[0] in ("with", "a", "of")):
            break
        if not last.start() and not _names_a_score(last[0], label, gap):
            break
        label = label[: last.start()].rstrip(_AFTER)
    return label


def _names_a_score(word: str, label: str, gap: str) -> bool:
    # The letter P and "disease vector" are labels.
    if word.lower() in ("p", "vector", "feature", "distance"):
        return word != label and gap.rstrip().endswith("=")
    return keys.role(word) is Role.SCORE


def _is_heading(text: str) -> bool:
    is_file = re.search(rf"{keys.FILE_NAME}\W*+\Z", text, re.IGNORECASE)
    return bool(is_file) or keys.role(text) in (Role.LABEL, Role.CLASS_ID, Role.WRAPPER)


def _without_heading(label: str) -> str:
    """Otherwise the first label of "Top 3: cat 90%, dog 5%" would differ from the same label elsewhere."""
    match = _HEADING.fullmatch(label)
    return match[2] if match and _is_heading(match[1]) else label


def _is_measure(label: str) -> bool:
    found = keys.words(label)
    return label == "s" or (bool(found) and (keys.role(found[-1]) is Role.MEASURE or found[-1] == "in"))


def _label(text: str) -> str:
    if _STRAY.search(text):
        raise UnclearError("a number in it may not be a confidence")
    if keys.varies(text):
        raise UnclearError("it holds a file name, a time or an id")
    return text
