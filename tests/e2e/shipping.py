"""Made-up profiles for the spool, a web server that misbehaves on request, and real nginx."""

import contextlib
import gzip
import http.server
import re
import socket
import threading
import time
import zlib
from collections import Counter
from dataclasses import dataclass

import harness

BUILD_ID = "0123456789abcdef0123456789abcdef01234567"
PERIOD = 10_000_000
WORKER_READABLE = 0o644


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields):
    """Packs (number, value) pairs, where a value is an int, text or bytes."""
    packed = []
    for number, value in fields:
        if isinstance(value, int):
            packed += [varint(number << 3), varint(value)]
        else:
            value = value.encode() if isinstance(value, str) else value
            packed += [varint(number << 3 | 2), varint(len(value)), value]
    return b"".join(packed)


def fields(packed):
    """The reverse, as {number: [values]}."""
    found, stream = {}, iter(packed)

    def read_varint(byte):
        return byte if byte < 128 else byte & 127 | read_varint(next(stream)) << 7
    for first in stream:
        key, value = read_varint(first), read_varint(next(stream))
        found.setdefault(key >> 3, []).append(
            bytes(next(stream) for _ in range(value)) if key & 7 else value)
    return found


def make_pprof(samples, start):
    """A profile of (function names, count, labels) samples. A number in a stack is an address in
    a file whose build id is labels["build_id"]."""
    strings, frames, mappings = {"": 0}, {}, {}

    def text(string):
        return strings.setdefault(string, len(strings))

    def value_type(name, unit):
        return message((1, text(name)), (2, text(unit)))

    parts = [(1, value_type("samples", "count")), (1, value_type("cpu", "nanoseconds")),
             (11, value_type("cpu", "nanoseconds")), (12, PERIOD),
             (9, int(start * 1000) * 10**6), (10, 10**9)]
    for stack, count, labels in samples:
        labels = {"host": "web1", "service_name": "shop", **labels}
        mapping = mappings.setdefault(labels.pop("build_id", ""), len(mappings) + 1)
        ids = [frames.setdefault((frame, mapping), len(frames) + 1) for frame in stack]
        parts.append((2, message(
            (1, b"".join(map(varint, ids))), (2, count), (2, count * PERIOD),
            *((3, message((1, text(key)), (3, value) if key == "pid" else (2, text(value))))
              for key, value in labels.items()))))
    for build_id, id in mappings.items():
        parts.append((3, message((1, id), (3, 2**64 - 1), (5, text("/bin/shop")),
                                 (6, text(build_id)), (7, int(not build_id)))))
    for (frame, mapping), id in frames.items():
        if isinstance(frame, int):
            parts.append((4, message((1, id), (2, mapping), (3, frame))))
        else:
            parts.append((4, message((1, id), (2, mapping), (3, 4096 + id), (4, message((1, id))))))
            parts.append((5, message((1, id), (2, text(frame)), (3, text(frame)))))
    return gzip.compress(message(*parts, *((6, string) for string in strings)), 1)


def _put(oldflame, folder, name, content):
    path = oldflame.state / folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    path.chmod(WORKER_READABLE)
    return path


def spool(oldflame, samples=((["leaf", "main"], 3, {}),), age=60, backend="b", content=None):
    """Leaves a profile in the spool, as an earlier run would have."""
    start = int(time.time() - age)
    content = content or make_pprof(samples, start)
    when = time.strftime("%Y%m%dT%H%M%S", time.gmtime(start))
    name = f"{when}.000Z-1000ms-{zlib.crc32(content):08x}@{backend}.v1.pb.gz"
    _put(oldflame, "spool", name, content)
    return content


def queue_symbols(oldflame, build_id, content):
    return _put(oldflame, "uploads", f"{build_id}.v1.elf", content)


def stored(oldflame, folder):
    return sorted((oldflame.state / folder).glob("*.pb.gz"))


def flush(oldflame, backend, *more, status=0, **options):
    """Flushes the queue "b" to a backend, and returns the messages."""
    done = oldflame("flush", "--backend", f"{backend} name=b", *more, **options)
    assert done.returncode == status, done.stderr
    assert status != 0 or done.stderr == ""
    return done.stderr


def stacks(profile, value=0):
    """The sum of one value type for each stack of names."""
    sums = Counter()
    for sample in profile.samples:
        sums[tuple(sample.names)] += sample.values[value]
    return sums


def read_metrics(path):
    return {name: float(value)
            for name, value in re.findall(r"^oldflame_(.*) (\S+)$", path.read_text(), re.M)}


@dataclass
class Request:
    method: str
    path: str
    headers: object
    body: bytes
    time: float


class Server(http.server.ThreadingHTTPServer):
    """Answers each request with answer(request): a status, or (status, headers, body), or None to
    hang up. With `listening` false, connections are refused until listen() is called."""

    def __init__(self, answer=lambda request: 200, listening=True):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server_bind()
        self.answer, self.requests = answer, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.closing, self.thread = threading.Event(), None
        if listening:
            self.listen()

    def listen(self):
        self.server_activate()
        self.thread = threading.Thread(target=self.serve_forever, args=[0.02])
        self.thread.start()

    def stall(self, request):
        self.closing.wait()

    def handle_error(self, request, client_address):
        """Clients get killed in the middle of requests here."""

    def __exit__(self, *exception):
        self.closing.set()
        if self.thread:
            self.shutdown()
        self.server_close()

    @property
    def bodies(self):
        return [request.body for request in self.requests]


def in_turn(*answers):
    """Gives these answers, and then the last one again and again."""
    left = list(answers)
    return lambda request: left.pop(0) if len(left) > 1 else left[0]


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        size = int(self.headers.get("Content-Length", 0))
        request = Request(self.command, self.path, self.headers, self.rfile.read(size),
                          time.monotonic())
        answer = None
        if len(request.body) == size:
            self.server.requests.append(request)
            answer = self.server.answer(request)
        if answer is None:
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)
            return
        status, headers, body = (answer, {}, b"") if isinstance(answer, int) else answer
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_PUT = do_HEAD = do_GET = do_POST

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def nginx(folder, server_block):
    """Runs nginx as the test's own user, with this as its one server."""
    temporary = "".join(f"{kind}_temp_path {folder}/{kind};"
                        for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}}"
        f"http {{ access_log off; {temporary} {server_block} }}")
    with harness.started("nginx", "-e", "stderr", "-c", folder / "nginx.conf"):
        harness.wait_for_port(int(re.search(r"listen 127.0.0.1:(\d+)", server_block)[1]))
        yield


def recipe(page_heading, **replacements):
    """The code blocks under a heading of docs/backends.md, so that tests run what it prints."""
    page = (harness.ROOT / "docs/backends.md").read_text()
    section = re.search(rf"^#+ {page_heading}\n(.*?)(?=^##|\Z)", page, re.M | re.S)[1]
    for old, new in replacements.items():
        assert old in section, f"the recipe no longer has {old}"
        section = section.replace(old, str(new))
    return re.findall(r"^```\w*\n(.*?)^```", section, re.M | re.S)


def secret(path, text):
    path.write_bytes(text.encode())
    path.chmod(0o600)
    return path


def make_certificates(folder):
    new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
    for name in ["ca", "server", "client"]:
        signing = [] if name == "ca" else ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext",
                                           "subjectAltName=IP:127.0.0.1"]
        harness.run("openssl", "req", "-x509", *new_key, "-subj", f"/CN={name}", "-keyout",
                    f"{name}.key",
                    "-out", f"{name}.pem", *signing, cwd=folder)
        (folder / f"{name}.pem").chmod(0o600)
