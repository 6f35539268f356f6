"""Credentials go to their server, and to no screen, log or proxy."""

import base64
import html
import json
import select
import socket
import socketserver
import threading
from urllib.parse import quote, unquote

import pytest

from harness import USES_HOST_LIBCURL, build, free_port
from shipping import Server, flush, make_certificates, nginx, spool

URL = "http://127.0.0.1:1/in"


@pytest.mark.parametrize("line", [
    f"http={URL} tenant=t header = Authorization: Bearer hushhush",
    f"http={URL} name=b header= \"Authorization: Bearer hushhush\"",
    f"http={URL} header=Authorization: Basic hushhush==",
    f"http={URL} header=Cookie: a=b; hushhush=hushhush",
    f"http={URL} header=Cookie: a=b; name=hushhush",
    f"http={URL} header=Authorization: Token hushhush=x",
    f"http={URL} tenant=t header Authorization: hushhush",
    f"http={URL} tenant=t Authorization: Bearer hushhush",
    f"http={URL} ca-file=/x header: X-Key: hushhush",
    f"http={URL} timeout=5s X-Key: hushhush",
    f"http={URL} tenant=t,header=X-Key:hushhush",
    f"http={URL} header=\"X-Key: hushhush",
    f"http={URL} header=\"X-Key:\" hushhush=",
    f"http={URL} header=\u201cX-Key: hushhush\u201d",
    f"http={URL} bearer-token-file=hushhush",
    f"http={URL} basic-auth-file=me:hushhush",
    f"http={URL} proxy=127.0.0.1:1:me:hushhush",
    f"http={URL}?token=a@hushhush",
    f"http={URL}#hushhush",
    "http=http://me:hushhush",
    f"http={URL} header=Authorization: Bearer\n  hushhush",
    f"http={URL} \\\n  header=X-Key:hushhush"])
def test_no_spelling_shows_a_secret(line, cold_oldflame, tmp_path):
    (tmp_path / "conf").write_text(f"backend = {line} name=b\n")
    spool(cold_oldflame)
    for done in (cold_oldflame("config", "-c", "conf"), cold_oldflame("flush", "-v", "-c", "conf"),
                 cold_oldflame("config", "--backend", line),
                 cold_oldflame("config", "--backend", *line.split()),
                 cold_oldflame("config", env={**cold_oldflame.env, "OLDFLAME_BACKEND": line})):
        assert done.stdout + done.stderr and "hush" not in done.stdout + done.stderr


def test_the_doctor_shows_no_secret(oldflame):
    with Server(lambda request: (401, {}, f"{request.path} {request.headers}".encode())) as server:
        done = oldflame("doctor", "-v", "--backend",
                        f"pyroscope={server.url}?key=hushhush header = X-Key: hush2")
    assert "HTTP 401" in done.stdout and "hush" not in done.stdout + done.stderr


def b64(text):
    return base64.b64encode(text.encode()).decode()


ECHOES = {
    "as it is": str, "decoded": unquote, "percent-encoded": lambda text: quote(text, safe=""),
    "twice": lambda text: quote(quote(text, safe="")),
    "HTML": lambda text: html.escape(unquote(text)),
    "JSON": lambda text: json.dumps(unquote(text)).replace("/", "\\/").replace("&", "\\u0026"),
    "base64": b64, "shifted base64": lambda text: "x=y" + b64("1" + text),
    "upper case": str.upper, "cut short": lambda text: text[:-1] + "..." * (len(text) > 16)}


@pytest.mark.parametrize("echo", ECHOES)
@pytest.mark.parametrize("place", ["URL", "file", "header", "query", "short", "proxy"])
def test_a_servers_echo_is_not_logged(place, echo, cold_oldflame, tmp_path):
    password = "p/w" if place == "short" else "Zq7&Xk/9vT+w2Lm4Rp8sYd"
    (tmp_path / "login").write_text(f"agent:{password}\n")
    escaped, said = quote(password, safe=""), []

    def answer(request):
        header = request.headers["Authorization"] or request.headers["Proxy-Authorization"] or ""
        parts = [request.headers["X-Key"] or request.path]
        if header:
            parts = [header.split()[1], base64.b64decode(header.split()[1]).decode()]
        said.extend(map(ECHOES[echo], parts))
        return 401, {}, f"rejected {' and '.join(said)} for tenant ops".encode()

    spool(cold_oldflame)
    with Server(answer) as server:
        with_login = server.url.replace("//", f"//agent:{escaped}@")
        backend = {"URL": with_login, "header": f"{server.url} header=X-Key:{password}",
                   "query": f"{server.url}/?sig={escaped}", "proxy": f"{URL} proxy={with_login}"
                   }.get(place, f"{server.url} basic-auth-file=login")
        log = flush(cold_oldflame, f"http={backend} tenant=ops", status=75)
    if place == "short" and echo == "cut short":
        said.pop()  # two letters of it, which no filter could tell from the server's own
        assert said[0] not in log
    else:
        assert f"(rejected {' and '.join('***' for _ in said)} for tenant ops)" in log


class Tunnel(socketserver.BaseRequestHandler):
    """A proxy that notes each CONNECT, and leads it to the test's own server."""

    def handle(self):
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            head += self.request.recv(1) or b"\r\n\r\n"
        self.server.heads.append(head.decode())
        with socket.create_connection(("127.0.0.1", self.server.port_behind)) as behind:
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            while data := (ready := select.select([behind, self.request], [], [])[0][0]).recv(4096):
                (self.request if ready is behind else behind).sendall(data)


@pytest.mark.parametrize("keepalive", [0, 60])
def test_an_old_libcurl_sends_no_token_to_the_proxy(keepalive, cold_oldflame, tmp_path):
    if not USES_HOST_LIBCURL:
        pytest.skip("the portable binary has its own, new libcurl")
    cold_oldflame.env["LD_PRELOAD"] = str(
        build(tmp_path / "old.so", "old_libcurl.c", "-D_GNU_SOURCE", "-shared", "-fPIC", "-ldl"))
    make_certificates(tmp_path)
    (tmp_path / "token").write_text("hush1\n")
    cold_oldflame.env["ASAN_OPTIONS"] = "verify_asan_link_order=0"
    for age in (60, 70, 80):
        spool(cold_oldflame, age=age)
    port = free_port()
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as proxy, nginx(tmp_path, f"""
            server {{ listen 127.0.0.1:{port} ssl; ssl_certificate server.pem;
            ssl_certificate_key server.key; keepalive_timeout {keepalive};
            set $both $http_authorization$http_x_key;
            if ($both != "Bearer hush1hush2") {{ return 401; }}
            return 204; }}"""):
        proxy.heads, proxy.port_behind = [], port
        threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
        flush(cold_oldflame, f"http=https://127.0.0.1:{port}/ ca-file=ca.pem header=X-Key:hush2 "
              f"bearer-token-file=token proxy=127.0.0.1:{proxy.server_address[1]}")
        proxy.shutdown()
    assert len(proxy.heads) == (1 if keepalive else 3)
    assert all(head.startswith("CONNECT") and "hush" not in head for head in proxy.heads)
