"""Reach one host: by the environment's proxy and certificates, and within a deadline."""

import asyncio
import os
import ssl
import threading
import urllib.request
from collections.abc import Coroutine, Iterator
from functools import cache
from typing import Any, TypeVar, cast

import httpx
from socksio import SOCKSError

from modelprint.errors import ModelprintError, RequestFailedError, first_line

CONNECT_TIMEOUT = 5.0
# httpx lets the errors of its TLS and SOCKS libraries through.
UNREACHABLE = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, ssl.SSLError, SOCKSError)

T = TypeVar("T")


class Connection:
    """Requests run on an event loop, as only there can one be ended at any point.

    httpx's timeouts are for each read, so a server that keeps sending something never meets them.
    """

    def __init__(self, url: httpx.URL, headers: httpx.Headers) -> None:
        self._proxy_setting, proxy = _proxy(url)
        try:
            # Loading certificates takes longer than several local requests.
            transport = httpx.AsyncHTTPTransport(verify=url.scheme == "https", proxy=proxy)
        except OSError as error:
            raise ModelprintError(
                f"no certificates could be read from SSL_CERT_FILE ({first_line(error)}); "
                "set it to a PEM file, or unset it"
            ) from error
        timeout = httpx.Timeout(None, connect=CONNECT_TIMEOUT)
        self.http = httpx.AsyncClient(headers=headers, timeout=timeout, transport=transport)
        self._loop, self._running = _shared_loop(os.getpid()), set[asyncio.Task[Any]]()

    def close(self) -> None:
        self._run(self._finish())

    def fetch(
        self, method: str, url: httpx.URL, arguments: dict[str, Any], timeout: float, most_bytes: int
    ) -> tuple[httpx.Response, bytes]:
        """Raises TimeoutError if the whole reply has not come in time."""

        async def exchange() -> tuple[httpx.Response, bytes]:
            content, task = bytearray(), cast(asyncio.Task[Any], asyncio.current_task())
            self._running.add(task)
            task.add_done_callback(self._running.discard)
            async with asyncio.timeout(timeout), self.http.stream(method, url, **arguments) as response:
                async for chunk in response.aiter_raw():
                    content += chunk
                    if len(content) > most_bytes:
                        raise RequestFailedError(f"the reply is over {most_bytes >> 20} MiB")
            return response, bytes(content)

        return self._run(exchange())

    def explain(self, error: Exception) -> tuple[str, str]:
        """The cause of one of the `UNREACHABLE` errors, and the next step."""
        causes = list(_causes(error))
        for cause in causes:
            if isinstance(cause, ssl.SSLCertVerificationError):
                return (
                    f"its certificate is not trusted: {cause.verify_message}",
                    "check the host's name, or set SSL_CERT_FILE to a PEM file of the certificate's issuer",
                )
        if tls := next((cause for cause in causes if type(cause) is ssl.SSLError), None):
            return f"TLS failed: {tls.reason}", "check whether its URL starts with http:// or https://"
        refusal = next((c.errno for c in causes if isinstance(c, ConnectionError) and c.errno), None)
        reason = os.strerror(refusal) if refusal else first_line(error)
        if self._proxy_setting:
            return (
                f"through the proxy in {self._proxy_setting}: {reason}",
                "check the proxy and the target, or list the host in NO_PROXY",
            )
        return reason, "check that it is running"

    def _run(self, job: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(job, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C

    async def _finish(self) -> None:
        running = list(self._running)
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
        await self.http.aclose()


@cache
def _shared_loop(_process: int) -> asyncio.AbstractEventLoop:
    """With a loop for each host, a sweep's threads spend most of their time handing over the interpreter."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def _proxy(url: httpx.URL) -> tuple[str | None, httpx.Proxy | None]:
    """The variable that applies to this URL, and its proxy. httpx would fail on one that does not apply."""
    settings = urllib.request.getproxies()
    kind = next((kind for kind in (url.scheme, "all") if settings.get(kind)), None)
    everywhere = "*" in settings.get("no", "").replace(",", " ").split()
    if not kind or everywhere or any(map(urllib.request.proxy_bypass, (url.host, url.netloc.decode()))):
        return None, None
    variable = f"{kind}_proxy" if f"{kind}_proxy" in os.environ else f"{kind.upper()}_PROXY"
    scheme, _, rest = settings[kind].strip().rpartition("://")
    scheme = {"": "http", "socks": "socks5"}.get(scheme, scheme)  # GNOME writes socks://
    unusable = ModelprintError(
        f"{variable} is not a usable proxy; set it to an http://, https:// or socks5:// URL, or unset it"
    )
    try:
        proxy = httpx.Proxy(f"{scheme}://{rest}")
    except (ValueError, httpx.InvalidURL):
        raise unusable from None  # the cause quotes the proxy's password
    if not proxy.url.host or not 0 <= (proxy.url.port or 0) < 1 << 16:
        raise unusable
    return variable, proxy


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = (
            error.exceptions[0] if isinstance(error, ExceptionGroup) else error.__cause__ or error.__context__
        )
