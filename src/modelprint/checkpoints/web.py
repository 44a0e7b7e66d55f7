"""Folders on a web server or the Hugging Face Hub, read by HTTP range."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import httpx
import huggingface_hub as hub
import tenacity

from modelprint.checkpoints.files import gated, missing
from modelprint.checkpoints.folders import MAX_DOCUMENT_BYTES, Blob, Folder, LocalBlob
from modelprint.errors import ModelprintError, ModelUnavailableError, first_line

FIRST_READ = 1 << 16  # holds most configs and headers
TIMEOUT = 60
_TRANSIENT = (408, 429, 500, 502, 503, 504)


class _Reply(NamedTuple):
    status: int
    headers: httpx.Headers
    url: httpx.URL  # after any redirects
    size: int  # of the whole file
    body: bytes


@dataclass
class WebFolder(Folder):
    name: str  # safe to print
    url: httpx.URL
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    _files: dict[str, Blob | None] = field(default_factory=dict, repr=False)

    is_remote = True

    def file(self, name: str) -> Blob | None:
        if name not in self._files:
            self._files[name] = self._open(name)
        return self._files[name]

    def fetch(self, url: httpx.URL, start: int, stop: int) -> _Reply:
        is_ours = (url.scheme, url.netloc) == (self.url.scheme, self.url.netloc)
        try:
            return _fetch(url, self.headers if is_ours else {}, start, stop)
        except (httpx.HTTPError, _BusyError) as error:
            cause = first_line(error) if isinstance(error, _BusyError) else type(error).__name__
            raise ModelUnavailableError(
                f"{self.name} was not found on disk and could not be reached ({cause}); "
                "check the spelling, your access and the connection"
            ) from error

    def _open(self, name: str) -> Blob | None:
        reply = self.fetch(self._url_of(name), 0, FIRST_READ)
        if reply.status in (200, 206, 416):  # the last is for an empty file
            return _WebBlob(self, reply)
        if reply.status in (403, 404):  # an object store says 403 of a file that it lacks
            return None
        raise ModelUnavailableError(
            f"{self.name} gave HTTP {reply.status}; check the address and your access"
        )

    def _url_of(self, name: str) -> httpx.URL:
        return self.url.copy_with(path=f"{self.url.path.rstrip('/')}/{name}")


class HubFolder(WebFolder):
    """A file that is in the Hub's local cache is read from there."""

    def __init__(self, name: str, repo: str, revision: str | None) -> None:
        token = None if hub.constants.HF_HUB_DISABLE_IMPLICIT_TOKEN else hub.get_token()
        super().__init__(
            name, httpx.URL(hub.constants.ENDPOINT), {"Authorization": f"Bearer {token}"} if token else {}
        )
        self.repo, self.asked, self._is_pinned = repo, revision, False

    def _open(self, name: str) -> Blob | None:
        if not self._is_pinned:
            self._pin(self.fetch(self._url_of(name), 0, 0))
        found = self.revision and hub.try_to_load_from_cache(self.repo, name, revision=self.revision)
        return LocalBlob(Path(found)) if isinstance(found, str) else super()._open(name)

    def _url_of(self, name: str) -> httpx.URL:
        revision = quote(self.revision or self.asked or "main", safe="")
        return httpx.URL(f"{str(self.url).rstrip('/')}/{self.repo}/resolve/{revision}/{quote(name)}")

    def _pin(self, reply: _Reply) -> None:
        """All later files come from the first one's commit."""
        if reply.headers.get("x-error-code") == "GatedRepo":
            raise gated(self.name, self.repo)
        if reply.status in (401, 403):
            raise ModelUnavailableError(f"{missing(self.name)}, and run `hf auth login` if it is private")
        commit = re.fullmatch("[0-9a-f]{40}", reply.headers.get("x-repo-commit", ""))
        self.revision, self._is_pinned = commit and commit[0], True


class _WebBlob(Blob):
    def __init__(self, folder: WebFolder, first: _Reply) -> None:
        self.folder, self.url, self.size, self.head = folder, first.url, first.size, first.body

    def read(self, start: int, stop: int) -> bytes:
        if (stop := min(stop, self.size)) <= max(start, len(self.head)):
            return self.head[start:stop]
        reply = self.folder.fetch(self.url, start, stop)
        if reply.status == 200 and (start, stop) != (0, self.size):
            raise ModelprintError(
                f"the server of {self.folder.name} ignores ranges; download the model first"
            )
        if reply.status not in (200, 206) or len(reply.body) != stop - start or reply.size != self.size:
            raise ModelUnavailableError(
                f"{self.folder.name} changed or failed while it was read (HTTP {reply.status}); try again"
            )
        return reply.body


class _BusyError(Exception):
    pass


@cache
def _client() -> httpx.Client:
    return httpx.Client(timeout=TIMEOUT)


@tenacity.retry(
    retry=tenacity.retry_if_exception_type((_BusyError, httpx.ReadError, httpx.RemoteProtocolError)),
    wait=tenacity.wait_random_exponential(0.25),
    stop=tenacity.stop_after_attempt(6),
    reraise=True,
)
def _fetch(url: httpx.URL, headers: Mapping[str, str], start: int, stop: int) -> _Reply:
    """A server that ignores the range is cut off at its end. An empty range asks for the headers alone."""
    asked = {**headers, "Accept-Encoding": "identity"} | (
        {"Range": f"bytes={start}-{stop - 1}"} if stop else {}
    )
    with _client().stream(
        "GET" if stop else "HEAD", url, headers=asked, follow_redirects=bool(stop)
    ) as response:
        if response.status_code in _TRANSIENT:
            raise _BusyError(f"HTTP {response.status_code}")
        body = bytearray()
        for chunk in response.iter_raw() if response.is_success else ():
            body += chunk
            if len(body) > stop - start:
                break
    total = response.headers.get("content-range", "").rpartition("/")[2]
    total = total or response.headers.get("content-length", "")
    size = int(total) if total.isdecimal() else len(body) if len(body) <= stop - start else MAX_DOCUMENT_BYTES
    return _Reply(response.status_code, response.headers, response.url, size, bytes(body[: stop - start]))
