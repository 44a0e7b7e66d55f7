"""What a field's name, or the look of its value, says of its role. Structure decides the rest."""

import re
from enum import Enum, auto
from functools import lru_cache


class Role(Enum):
    LABEL = auto()
    NAME = auto()  # a label if nothing is called one
    CLASS_ID = auto()
    ID = auto()  # of a class or of a request
    SCORE = auto()
    TRANSCRIPT = auto()
    WRAPPER = auto()
    MEASURE = auto()  # a number that is no score
    METADATA = auto()
    UNKNOWN = auto()


_VOCABULARY = {
    Role.LABEL: "label class classe category categorie tag prediction predicted pred classification",
    Role.NAME: "name description caption title",
    Role.ID: "id idx index indice",
    Role.SCORE: "score confidence conf probability probabilitie prob proba p percent percentage pct "
    "certainty likelihood logit logprob similarity similaritie distance embedding vector feature",
    Role.TRANSCRIPT: "text transcript transcription",
    Role.WRAPPER: "result output data response body payload answer value top annotation content choice",
    Role.MEASURE: "time timing timestamp latency duration elapsed took runtime ms millisecond sec second "
    "progress threshold version total taken cost remaining fps inference",
    Role.METADATA: "request req trace job task session uuid hash token created date at file filename path "
    "url uri image img input source status state stage step message msg detail info warning reason note code "
    "success ok done model host server worker usage meta metadata speed count size shape width "
    "height x y box boxe bbox rank language retry ping heartbeat device",
}
_ROLES = {word: role for role, words in _VOCABULARY.items() for word in words.split()}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")

FILE_NAME = r"\.(?:png|jpe?g|webp|bmp|gif|tiff?|wav|mp3|flac|ogg)\b"
_VARYING = re.compile(
    rf"{FILE_NAME}|https?://"
    r"|\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d|\d ?[mµ]s\b"  # a date, a time or a latency
    r"|[0-9a-f]{8}-[0-9a-f]{4}-|[0-9a-f]{16}|\d{10}|\breq(?:uest)?[-_ ]?(?:id\b|#|[-_]\w*+(?<=\d))",
    re.IGNORECASE,
)


def words(key: str) -> list[str]:
    """Of `classNames` or `class_names`: class and name."""
    found = (word.lower() for word in _WORD.findall(key[:100]))
    return [word if word in _ROLES else word.removesuffix("s") for word in found]


@lru_cache(maxsize=4096)
def role(key: str) -> Role:
    """The last word that we know decides: `model_output` is an output, and `prediction_time` a time."""
    known = [_ROLES[word] for word in words(key) if word in _ROLES]
    match known:
        case _ if words(key)[:1] in (["n"], ["num"]):
            return Role.MEASURE
        case [*_, Role.LABEL, Role.NAME]:
            return Role.LABEL
        case [*_, Role.LABEL, Role.ID] if "prediction" not in words(key):
            return Role.CLASS_ID
        case [*_, Role.METADATA | Role.MEASURE, Role.NAME | Role.ID | Role.TRANSCRIPT] | [_, *_, Role.ID]:
            return Role.METADATA
        case [Role.ID] if len(words(key)) > 1 and "id" in words(key):
            return Role.METADATA
        case [*_, Role.SCORE | Role.LABEL as kind, Role.WRAPPER]:
            return kind
    return known[-1] if known else Role.UNKNOWN


def role_in_map(key: str) -> Role:
    """Among scores, a phrase such as "Speed limit 30" or "tank top" is a label, but "wall time" is not."""
    if " " not in key and not key[-1:].isdigit():
        return role(key)
    return Role.MEASURE if role(key.rpartition(" ")[2]) is Role.MEASURE else Role.UNKNOWN


def varies(text: str) -> bool:
    """Whether it holds something that changes from one request to the next, whatever the input."""
    return bool(_VARYING.search(text))
