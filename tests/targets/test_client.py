import select
import shutil
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler

import pytest

from modelprint import ModelprintError, RequestFormat
from modelprint.core.budget import Budget
from modelprint.targets import client
from modelprint.targets.client import BusyError, Client, SilenceError


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for kind in ("http", "https", "all", "no"):
        monkeypatch.delenv(f"{kind}_proxy", raising=False)
        monkeypatch.delenv(f"{kind.upper()}_PROXY", raising=False)


@pytest.fixture
def listen(serving):
    """Start a server that hands each connection to `talk(socket)`, and return its host and port."""

    def start(talk):
        class Handler(socketserver.BaseRequestHandler):
            def handle(self):
                with suppress(OSError):  # the client may have given up
                    talk(self.request)

        server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
        server.daemon_threads = True
        return serving(server)

    return start


def post(url, **settings):
    with Client(url, RequestFormat(**settings), Budget()) as connected:
        return connected.post(None, content=b"file")


@pytest.mark.parametrize(
    ("opening", "drip"),
    [
        (b"", b"HTTP/1.1 102 Processing\r\n\r\n"),
        (b"HTTP/1.1 200 OK\r\nX-Slow: ", b"x"),
        (b"HTTP/1.1 200 OK\r\n\r\n", b" "),
    ],
)
def test_the_timeout_bounds_the_whole_request(listen, monkeypatch, opening, drip):
    monkeypatch.setattr(client, "FIRST_WAIT", 0.001)
    finished = []

    def stall(connection):
        connection.sendall(opening)
        for _ in range(1000):
            connection.sendall(drip)
            threading.Event().wait(0.01)
        finished.append(True)

    with Client(f"http://{listen(stall)}", RequestFormat(timeout=0.2), Budget()) as connected:
        assert connected.get("/models") is None
        with pytest.raises(SilenceError):
            connected.post(None, content=b"file")
    assert not finished


class Clock:
    """Stands in for the client's clock and for its event, so that waiting takes no time."""

    now = 0.0

    def monotonic(self):
        return self.now

    def time(self):
        return datetime(2030, 1, 1, tzinfo=UTC).timestamp() + self.now

    def wait(self, seconds):
        self.now += max(seconds, 0)

    def set(self):
        pass


@pytest.fixture
def limited(loopback, monkeypatch):
    """Post to a server whose quota returns after `seconds`. Gives the moments at which it was asked."""

    def run(seconds, headers):
        clock, asked = Clock(), []
        monkeypatch.setattr(client, "time", clock)

        def reply(_):
            asked.append(clock.now)
            return (200, "cat", {}) if clock.now >= seconds else (429, "slow down", headers)

        with Client(loopback(reply), RequestFormat(), Budget()) as connected:
            connected.closed = clock
            assert connected.post(None, content=b"file") == "cat"
        return asked

    return run


@pytest.mark.parametrize(
    "headers", [{}, {"Retry-After": "1"}, {"Retry-After": "soon"}, {"x-ratelimit-reset-tokens": "1.2.3s"}]
)
def test_a_quota_for_each_minute_is_waited_out(limited, headers):
    assert len(limited(70, headers)) < 10


def instant(seconds):
    return (datetime(2030, 1, 1) + timedelta(seconds=seconds)).isoformat() + "Z"


@pytest.mark.parametrize(
    "headers",
    [
        {"x-ratelimit-reset-requests": "1m30s"},
        {"x-ratelimit-reset-requests": "12ms", "x-ratelimit-remaining-requests": "9"}
        | {"x-ratelimit-reset-tokens": "90000ms", "x-ratelimit-remaining-tokens": "0"},
        {"anthropic-ratelimit-requests-reset": instant(90), "anthropic-ratelimit-requests-remaining": "0"}
        | {"anthropic-ratelimit-tokens-reset": instant(9000), "anthropic-ratelimit-tokens-remaining": "7"},
    ],
)
def test_the_reset_of_the_spent_limit_is_honoured(limited, headers):
    assert limited(89, headers) == pytest.approx([0, 90])


def test_a_quota_that_does_not_return_ends_the_check(limited):
    with pytest.raises(ModelprintError, match=r"HTTP 429 \(slow down\).*quota"):
        limited(1e6, {})
    with pytest.raises(ModelprintError, match="asks for a wait"):
        limited(1e6, {"x-ratelimit-reset-requests": "6h0m0s", "x-ratelimit-remaining-requests": "0"})


def test_other_requests_wait_for_the_quota_too(loopback, monkeypatch):
    clock, asked = Clock(), {}
    monkeypatch.setattr(client, "time", clock)

    def reply(request):
        asked[request.body] = clock.now
        return 200 if clock.now else 429, "", {}

    def cut_in():  # between the first request's failure and its wait
        if asked and not clock.now:
            clock.wait = Clock.wait.__get__(clock)
            connected.post(None, content=b"other")

    clock.wait = lambda _: cut_in()
    with Client(loopback(reply), RequestFormat(), Budget()) as connected:
        connected.closed = clock
        connected.post(None, content=b"first")
        assert connected.budget.spent == 3
    assert asked[b"other"] > 0


def test_other_failures_are_given_up_sooner(loopback, monkeypatch):
    monkeypatch.setattr(client, "FIRST_WAIT", 0.001)
    asked = []
    with pytest.raises(BusyError):
        post(loopback(lambda _: asked.append(1) or (503, "", {})))
    assert len(asked) == client.ATTEMPTS


@pytest.fixture
def self_signed(listen, tmp_path):
    """An HTTPS server's URL, and its certificate."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not on the PATH")
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 3\r\n\r\ncat")

    def talk(connection):
        with context.wrap_socket(connection, server_side=True) as secure:
            Handler(secure, None, None)

    return f"https://{listen(talk)}/v1", tmp_path / "cert.pem"


def test_a_certificate_failure_names_the_next_step(self_signed, smol, refused, monkeypatch):
    url, certificate = self_signed
    line = refused("verify", smol, url)
    assert all(words in line for words in ("certificate is not trusted", "signed", "SSL_CERT_FILE"))
    assert "running" not in line
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert post(url) == "cat"
    for unusable in (certificate.with_name("missing.pem"), smol):
        monkeypatch.setenv("SSL_CERT_FILE", str(unusable))
        assert "SSL_CERT_FILE" in refused("verify", smol, url)


def test_https_to_a_plain_server_names_the_scheme(listen, smol, refused):
    plain = listen(
        lambda connection: connection.recv(9999) and connection.sendall(b"HTTP/1.0 400 No\r\n\r\n")
    )
    assert "http:// or https://" in refused("verify", smol, f"https://{plain}")


@pytest.fixture
def socks(listen):
    """A SOCKS5 proxy for loopback with no password, and the ports that it was asked for."""
    ports = []

    def talk(near):
        near.recv(99)
        near.sendall(b"\5\0")
        if not (request := near.recv(99)):
            return
        ports.append(int.from_bytes(request[-2:]))
        with socket.create_connection(("127.0.0.1", ports[-1])) as far:
            near.sendall(b"\5\0\0\1" + bytes(6))
            while data := (source := select.select([near, far], [], [])[0][0]).recv(1 << 16):
                (far if source is near else near).sendall(data)

    return listen(talk), ports


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
def test_a_socks_proxy_is_used(socks, loopback, monkeypatch, scheme):
    (proxy, ports), url = socks, loopback(lambda _: (200, "cat", {}))
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://{proxy}")
    assert post(url) == "cat"
    assert ports == [int(url.rpartition(":")[2])]


def test_https_goes_through_a_socks_proxy(socks, self_signed, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"socks5://{socks[0]}")
    monkeypatch.setenv("SSL_CERT_FILE", str(self_signed[1]))
    assert (post(self_signed[0]), len(socks[1])) == ("cat", 1)


@pytest.mark.parametrize(
    "setting",
    [
        "socks4://me:hunter2@{socks}",
        "http://me:hunter2@127.0.0.1:port",
        "http://",
        "socks5://me:hunter2@{socks}",
        "socks5://me:hunter2@{web}",
        "socks5://me:hunter2@{dead}",
        "me:hunter2@{dead}",
    ],
)
def test_an_unusable_proxy_is_named(socks, listen, loopback, smol, refused, monkeypatch, setting):
    url = loopback(lambda _: (200, "cat", {}))
    web = listen(lambda connection: connection.recv(99) and connection.sendall(b"HTTP/1.0 400 No\r\n\r\n"))
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        dead = f"127.0.0.1:{unused.getsockname()[1]}"
        monkeypatch.setenv("ALL_PROXY", setting.format(socks=socks[0], web=web, dead=dead))
        line = refused("verify", smol, url)
    assert "ALL_PROXY" in line
    assert "hunter2" not in line
    monkeypatch.setenv("NO_PROXY", "[::1],127.0.0.1")
    assert post(url) == "cat"
