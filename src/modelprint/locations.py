"""Read a target's location as text: what it points at, and which of its parts may be keys.

Mistyped locations hold keys too, so nothing here needs a valid URL.
"""

import os
import re
from dataclasses import dataclass
from urllib.parse import parse_qs, unquote

HIDDEN = "[hidden]"

_SCHEME = re.compile(r"[a-z][a-z\d+.-]*://+|https?:/|//", re.IGNORECASE)
_AUTHORITY = re.compile(r"([\w.-]+|\[[\da-f:.]+\])(:\d{0,5})?", re.IGNORECASE)
_SURE_HOST = re.compile(r"localhost|[\d.]{7,15}|\[.+\]|.+:\d+|[\w.-]+\.(?!gguf$)[a-z]{2,}", re.IGNORECASE)
_FILE_OR_FUNCTION = re.compile(r"\.*[/\\](?!/)|~|[A-Za-z]:[/\\]|py:[\w.:]*$")
_HUB_ID = re.compile(r"[\w.-]+/[\w.-]+(/[^?@]+\.gguf)?(@[\w./-]+)?")
_HUB_HOST = re.compile(r"(www\.)?(huggingface|hf)\.co\.?(:\d+)?", re.IGNORECASE)
_HUB_PAGE = re.compile(
    r"/(?!(api|datasets|spaces|collections|docs|blog|papers|models)(/|$))(?P<repo>[\w.-]+(/[\w.-]+)??)"
    r"(/(?P<view>tree|blob|resolve|raw|blame|commits?)/(?P<revision>refs/\w+/[^/]+|[^/]+)(/(?P<file>.+))?"
    r"|(?P<tab>/(discussions|settings)(/.*)?))?"
)
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
# A change of case that starts no word, as it would in `ImageNet`.
_ODD_CASE = re.compile(
    r"(?<=[a-z])[A-Z](?![a-z]{2})|(?<=[A-Z]{2})[a-z](?![a-z]{2})|(?<=[a-z])\d+(?=[a-z]?[A-Z])"
)
_CREDENTIAL = re.compile(
    r".*(key|token|secret|password|passwd|credentials?)|pass|pwd|auth(entication|orization)?|sig(nature)?"
    r"|cookie|session|bearer|jwt|sk"
)


@dataclass(frozen=True)
class Address:
    scheme: str  # with its slashes, or empty
    user: str
    host: str  # with its port
    path: str
    query: str  # with the fragment

    @property
    def is_hub(self) -> bool:
        return bool(_HUB_HOST.fullmatch(self.host))

    @property
    def has_host(self) -> bool:
        return bool(_AUTHORITY.fullmatch(self.host))

    @property
    def private_segments(self) -> list[str]:
        segments = self.path.split("/")
        return [
            segment
            for before, segment in zip(["", *segments], segments, strict=False)
            if segment and (_is_label_of_key(before) or _may_be_key(unquote(segment)))
        ]

    def __str__(self) -> str:
        private = self.private_segments
        path = "/".join(HIDDEN if segment in private else segment for segment in self.path.split("/"))
        bare_key = not self.scheme and looks_like_key(self.host) and not _SURE_HOST.fullmatch(self.host)
        return f"{self.scheme}{self.host if self.has_host and not bare_key else HIDDEN}{path}"


def address(location: str) -> Address | None:
    """The parts of a URL, or of what was meant as one. None for a file, a function or a Hub id."""
    text = location.strip()
    scheme = found[0] if (found := _SCHEME.match(text)) else ""
    if not scheme and (on_disk(text) or _FILE_OR_FUNCTION.match(text) or not _is_address(text)):
        return None
    user, rest = _without_user(text.removeprefix(scheme))
    before, query = [*re.split(r"[?#]", rest, maxsplit=1), ""][:2]
    host, slash, path = before.partition("/")
    return Address(scheme, user, host, slash + path, query)


def shown(location: str) -> str:
    """A name for any target, without the parts that may be keys."""
    return hub_model(location) or str(address(location) or location)


def hub_model(location: str) -> str | None:
    """`owner/model[/file.gguf][@revision]`, if this is a model's page on the Hugging Face Hub."""
    parts = address(location)
    page = _HUB_PAGE.fullmatch(unquote(parts.path).rstrip("/")) if parts and parts.is_hub else None
    if not parts or not page:
        return None
    file = page["file"] or parse_qs(parts.query.partition("#")[0]).get("show_file_info", [""])[0]
    is_gguf = file.endswith(".gguf")
    if not is_gguf and ("/" in file or (file and page["view"] == "tree")):
        return None  # a subfolder may hold another model than the top one
    return page["repo"] + f"/{file}" * is_gguf + (f"@{page['revision']}" if page["revision"] else "")


def on_disk(location: str) -> bool:
    """Unlike `Path`, these raise nothing for a name that no file could have."""
    return os.path.exists(os.path.expanduser(location))  # noqa: PTH110, PTH111


def names_credential(name: str) -> bool:
    """Whether a header or a parameter of this name carries a key."""
    words = [word.lower() for word in _PIECE.findall(name)]
    return words == ["code"] or any(_CREDENTIAL.fullmatch(word) for word in words)  # Azure Functions' name


def looks_like_key(text: str) -> bool:
    """Names are made of words and short numbers. Keys keep changing between cases and digits, or run on."""
    runs = re.findall(r"[A-Za-z\d]+", text)
    changes = sum(len(_PIECE.findall(run)) - 1 for run in runs)
    return (
        changes >= max(5, len("".join(runs)) / 4)
        or (len(text) >= 12 and len(_ODD_CASE.findall(text)) >= max(2, len(text) / 12))
        or any(map(_is_random, runs))
        or bool(re.match(r"sk[-_]\w", text))
        or (names_credential(text) and bool(re.search(r"\d{3}", text)))
    )


def _is_random(run: str) -> bool:
    return bool(
        len(run) >= 24
        or (len(run) >= 8 and len(_PIECE.findall(run)) >= 5)
        or (len(run) >= 8 and not run.isdigit() and re.fullmatch(r"[\da-f]+|[\dA-F]+", run))
        or (len(run) >= 12 and re.search(r"\d.*[A-Za-z]|\d{4}", run))
        or re.search(r"\d{9}", run)  # longer than a date
        or any(re.search(r"[^aeiouy\d]{6}|[a-z]{20}", piece.lower()) for piece in _PIECE.findall(run))
    )


def _is_label_of_key(segment: str) -> bool:
    """As in `/token/VALUE`."""
    return bool(_CREDENTIAL.fullmatch(segment.lower())) and not _may_be_key(segment)


def _may_be_key(segment: str) -> bool:
    """Hiding a route costs little, so this asks for less than `looks_like_key`."""
    runs = re.findall(r"[A-Za-z\d]+", segment)
    return (
        looks_like_key(segment)
        or not re.fullmatch(r"@?[\w.-]+(:[a-z][A-Za-z_]*)?", segment)  # as in `resnet:predict`
        or len(_ODD_CASE.findall(segment)) >= 2
        or (len(runs) > 1 and names_credential(segment))
        or any(len(run) >= 8 and not run.islower() and len(_PIECE.findall(run)) >= 4 for run in runs)
        or any(len(run) >= 12 and not run.isalpha() for run in runs)
        or any(re.search(r"[A-Z]{8}|.{16}", run) for run in runs)
    )


def _is_address(text: str) -> bool:
    """For text without a scheme, which is no file here."""
    first, slash, rest = text.partition("/")
    name, at, after = first.partition("@")
    if re.search(r"[?#]\S|://", text) or ":" in first:
        return True
    if at:  # or a model without an owner, as in `gpt2@refs/pr/1`
        return bool(looks_like_key(name) or _SURE_HOST.fullmatch(after) or (slash and after != "refs"))
    if _SURE_HOST.fullmatch(first):  # alone, a name with one dot is more likely a file
        return bool(slash or first.count(".") != 1)
    if _HUB_ID.fullmatch(text) or on_disk(first) or re.fullmatch(r"[\w./-]+\.[a-z]+", text):
        return "@" in rest and bool(_SURE_HOST.fullmatch(rest.rpartition("@")[2].partition("/")[0]))
    return "@" in rest or any(map(looks_like_key, text.split("/")))


def _without_user(text: str) -> tuple[str, str]:
    """A password may hold an unescaped `/`, `?` or `@`; a path or a query may hold an `@` too."""
    authority = re.split(r"[/?#]", text)[0]
    user, _, host = authority.rpartition("@")
    rest = text[len(authority) :]
    is_host = _AUTHORITY.fullmatch(host) and (
        _SURE_HOST.fullmatch(host.partition(":")[0]) or not re.match(r"[^=]*[^/=]@", rest)
    )
    if is_host or "@" not in rest:
        return user, host + rest
    # The last `@` before a query, if there is one.
    end = rest.rindex("@", 0, (rest + "?").index("?", rest.index("@")))
    return authority + rest[:end], rest[end + 1 :]
