"""Each backend's requests. Pyroscope and Parca themselves are met in tests/interop."""

import base64
import gzip
import struct
import subprocess
from collections import Counter

import pytest

import pprof
from harness import OLDFLAME, needs_root, run, started, wait_until
from shipping import (BUILD_ID, Server, fields, flush, in_turn, message, queue_symbols, recipe,
                      secret, spool, stacks, stored)

GRPC_OK = b"\x80\0\0\0\x10grpc-status: 0\r\n"


def read_bytes(tmp_path, content):
    (tmp_path / "read.pb.gz").write_bytes(content)
    return pprof.read(tmp_path / "read.pb.gz")


def test_symbols_are_offered_retried_and_remembered(oldflame):
    queue_symbols(oldflame, BUILD_ID, b"x" * 300_000)
    with Server(in_turn(404, 503, 404, 201)) as server:
        backend = f"http={server.url}/in symbols-url={server.url}/symbols"
        flush(oldflame, backend, status=75)
        flush(oldflame, backend, "--upload-rate=200K")
        queue_symbols(oldflame, BUILD_ID, b"again")
        flush(oldflame, backend)
    assert [request.method for request in server.requests] == ["HEAD", "PUT"] * 2
    assert server.requests[3].path == f"/symbols/buildid/{BUILD_ID}/debuginfo"
    assert server.requests[3].time - server.requests[2].time > 0.7


def test_symbols_that_the_server_has_are_not_sent(oldflame):
    queued = queue_symbols(oldflame, BUILD_ID, b"symbols")
    with Server() as server:
        flush(oldflame, f"http={server.url}/{{name}} method=put")
    assert [request.method for request in server.requests] == ["HEAD"] and not queued.exists()


def test_the_url_template_keeps_labels_as_text(oldflame):
    spool(oldflame, [(["main"], 1, {"env": "a/b?c=d&e #"})])
    with Server() as server:
        flush(oldflame, f'http={server.url}/{{label:env}}?h={{host}}&t={{start}}-{{end}} '
              'header="X-Pair: a b=c" header=Content-Type: text/x-pprof tenant=blue')
    [request] = server.requests
    path, times = request.path.split("&t=")
    assert path == "/a%2Fb%3Fc%3Dd%26e%20%23?h=web1"
    start, end = map(int, times.split("-"))
    assert end == start + 1
    assert request.headers["X-Pair"] == "a b=c" and request.headers["X-Scope-OrgID"] == "blue"
    assert request.headers.get_all("Content-Type") == ["text/x-pprof"]


def test_credentials_are_not_logged_or_redirected(oldflame, tmp_path):
    spool(oldflame)
    secret(tmp_path / "token", "token-hush\n")
    secret(tmp_path / "headers", "# a key\r\nX-Key: file-hush\r\n")
    with Server() as elsewhere, Server() as server:
        server.answer = lambda request: (307, {"Location": elsewhere.url}, str(
            [request.headers[name] for name in ("Authorization", "X-Key", "X-B")]).encode())
        backend = (f"http={server.url.replace('//', '//me:url-hush@')}/?key=query-hush "
                   "bearer-token-file=token header-file=headers header=X-B: flag-hush")
        messages = flush(oldflame, backend, "--verbose", status=75)
    assert server.requests[0].headers["Authorization"] == "Bearer token-hush"
    assert server.requests[0].headers["X-Key"] == "file-hush"
    assert "redirects are not followed" in messages and "hush" not in messages
    assert elsewhere.requests == []


@needs_root
def test_a_shipper_runs_unprivileged_and_shows_no_secret(oldflame):
    spool(oldflame)
    with Server() as server:
        server.answer = server.stall
        backend = f"http={server.url.replace('//', '//me:hush@')} header=X-A: hush name=b"
        with oldflame.start("flush", "--backend", backend) as process:
            wait_until(lambda: server.requests, "a request")
            listing = run("ps", "-ww", "-o", "uid=,comm=,args=", "--sid", process.pid)
    assert "hush" not in listing
    [shipper] = [line for line in listing.splitlines() if "oldflame-ship" in line]
    assert shipper.split()[0] != "0"
    assert server.requests[0].headers["Authorization"][6:] == base64.b64encode(b"me:hush").decode()


def test_proxies(oldflame):
    with Server() as proxy, Server() as server:
        for setting, env in [(f"proxy={proxy.url}", {}), ("", {"http_proxy": proxy.url}),
                             ("proxy=none", {"http_proxy": proxy.url})]:
            spool(oldflame)
            flush(oldflame, f"http={server.url}/in {setting}", env={**oldflame.env, **env})
    assert [request.path for request in proxy.requests] == [f"{server.url}/in"] * 2
    assert len(server.requests) == 1


def test_cron_ships_to_a_private_folder_in_silence(oldflame, tmp_path, program):
    [config] = recipe("A folder", **{"/srv/profiles": tmp_path / "private/new"})
    (tmp_path / "private").mkdir(mode=0o700)
    (tmp_path / "conf").write_text(f"{config}state-dir = {oldflame.state}\n")
    with started(program("chain"), 60_000) as busy:
        [line] = recipe("From cron", **{
            "/usr/bin/oldflame record": f"{OLDFLAME} record -c conf -p {busy.pid}",
            "30s": "500ms", "4m": "100ms"})
        done = subprocess.run(["/bin/sh", "-c", line.split(" root ")[1]], cwd=tmp_path,
                              env={"PATH": "/usr/bin:/bin"}, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert pprof.read(*tmp_path.glob("private/new/*.pb.gz")).count > 0


def pushed(request):
    """The labels and the pprof of a Pyroscope push."""
    [series] = map(fields, fields(request.body)[1])
    labels = {pair[1][0].decode(): pair[2][0].decode() for pair in map(fields, series[1])}
    return labels, fields(series[2][0])[1][0]


@pytest.mark.long
def test_pyroscope_gets_pieces_within_its_limits_and_none_twice(oldflame, tmp_path):
    samples = [([f"f{i % 200}", f"g{i // 200}"], 1, {"service_name": "many"}) for i in range(17000)]
    samples += [([f"{i}" + "x" * 10000], 2, {"service_name": "long"}) for i in range(250)]
    original = read_bytes(tmp_path, spool(oldflame, samples))
    with Server(in_turn(200, 503, 200)) as server:
        flush(oldflame, f"pyroscope={server.url}", status=75)
        flush(oldflame, f"pyroscope={server.url}")
    assert server.requests.pop(1).body == server.requests[1].body
    total, times = Counter(), set()
    for labels, piece in map(pushed, server.requests):
        profile = read_bytes(tmp_path, piece)
        assert len(gzip.decompress(piece)) < 2**21 and len(profile.samples) <= 16000
        service = "many" if profile.samples[0].count == 1 else "long"
        assert labels == {"__name__": "process_cpu", "service_name": service, "host": "web1"}
        total += stacks(profile)
        times.add(profile.header)
    assert total == stacks(original) and len(times) == len(server.requests) == 4


@needs_root
def test_each_event_goes_under_the_name_that_servers_expect(oldflame, tmp_path, program):
    with Server() as server:
        whole = oldflame.record("--event", "cpu,off-cpu,wall,memory,heap", "--backend",
                                f"pyroscope={server.url}", "--", program("memory"), "mixes", 30)
    totals = Counter()
    for labels, piece in map(pushed, server.requests):
        profile = read_bytes(tmp_path, piece)
        period_type = "_".join(profile.header.split("PeriodType: ")[1].split()[:2])
        assert (labels.get("__delta__") == "false") == (labels["__name__"] == "memory")
        for kind in (each.split("/")[0] for each in profile.types if each != "samples/count"):
            totals[labels["__name__"], kind, period_type] += profile.total(kind)
    heap = [("memory", kind, "space_bytes")
            for kind in ("alloc_objects", "alloc_space", "inuse_objects", "inuse_space")]
    assert totals == {series: whole.total(series[1]) for series in [
        ("process_cpu", "cpu", "cpu_nanoseconds"), ("off_cpu", "off_cpu", "off_cpu_nanoseconds"),
        ("wall", "wall", "wall_nanoseconds"),
        ("memory_growth", "memory_growth", "memory_growth_bytes"), *heap]}
    assert all(totals.values())


def test_one_refused_service_costs_no_other(oldflame):
    spool(oldflame, [(["main"], 1, {"service_name": name}) for name in "abc"])
    with Server(in_turn(400, 503, 200)) as server:
        flush(oldflame, f"pyroscope={server.url}", status=75)
        flush(oldflame, f"pyroscope={server.url}", status=1)
    assert [pushed(request)[0]["service_name"] for request in server.requests] == list("abbc")
    assert len(stored(oldflame, "refused")) == 1


@pytest.mark.parametrize("headers, body, status, words", [
    ({}, b"\0\0\0\0\0" + GRPC_OK, 0, ""),
    ({"Grpc-Status": 0}, b"", 0, ""),
    ({"Grpc-Status": 14, "Grpc-Message": "not%20now"}, b"", 75, "not now"),
    ({"Grpc-Status": 3}, b"", 1, "gRPC status 3"),
    ({}, GRPC_OK.replace(b": 0", b": 4"), 75, "gRPC status 4"),
    ({}, GRPC_OK[:-4], 75, "not that of a parca server"),
    ({}, b"Welcome", 75, "not that of a parca server")])
def test_parcas_status_is_read_from_either_place(oldflame, headers, body, status, words):
    spool(oldflame)
    with Server(lambda request: (200, headers, body)) as server:
        assert words in flush(oldflame, f"parca={server.url}", status=status)


def test_parcas_signed_url_gets_no_credentials(oldflame):
    def reply(content):
        return 200, {}, struct.pack(">BI", 0, len(content)) + content + GRPC_OK
    queue_symbols(oldflame, BUILD_ID, b"symbols")
    with Server() as bucket:
        instructions = message((1, message((2, "u1"), (3, 2), (4, bucket.url + "/x?sig=1"))))
        with Server(in_turn(reply(message((1, 1))), reply(instructions), reply(b""))) as server:
            flush(oldflame, f"parca={server.url} header=Authorization: Bearer t")
    [put] = bucket.requests
    assert (put.method, put.path, put.body) == ("PUT", "/x?sig=1", b"symbols")
    assert "Authorization" not in put.headers
    assert server.requests[2].path.endswith("/MarkUploadFinished")


@pytest.mark.parametrize("kind", ["pyroscope", "otlp"])
@pytest.mark.parametrize("answer", [
    (400, {}, b'{"message": "invalid labels {__name__=\\"process_cpu\\", role=\\"HTTPS\\"}"}'),
    (429, {},
     b"Maximum active series limit exceeded (5000/5000), reduce the number of active streams")])
def test_a_refused_series_holds_back_no_other(oldflame, kind, answer):
    spool(oldflame, [(["f"], 1, {"service_name": name}) for name in ("new", "known")], age=90)
    spool(oldflame)
    with Server(in_turn(answer, 200)) as server:
        flush(oldflame, f"{kind}={server.url}", status=1)
    assert (len(server.requests), len(stored(oldflame, "refused")),
            stored(oldflame, "spool")) == (3, 1, [])


SIGN_IN = b'<!DOCTYPE html><html><form action="/login"><input type="password"></form></html>'
HTML = {"Content-Type": "text/html; charset=utf-8"}


@pytest.mark.parametrize("kind", ["http", "pyroscope", "parca", "otlp"])
@pytest.mark.parametrize("answer", [
    (200, HTML, SIGN_IN), (200, {}, b"\xef\xbb\xbf\r\n" + SIGN_IN.upper()), (202, HTML, SIGN_IN),
    (200, {"Content-Type": "TEXT/HTML"}, b"<script>location='/sso'</script>"),
    (200, {**HTML, "Content-Encoding": "gzip"}, gzip.compress(SIGN_IN)),
    (200, {"Refresh": "0; url=/login"}, b""), (302, {"Location": "/login"}, b"")],
    ids=["typed", "untyped", "202", "script", "gzip", "refresh", "redirect"])
def test_a_sign_in_page_is_no_delivery(cold_oldflame, kind, answer):
    spool(cold_oldflame)
    with Server(lambda request: answer) as server:
        log = flush(cold_oldflame, f"{kind}={server.url}", status=75)
    assert ("redirect" if answer[0] == 302 else "sign-in page") in log
    assert len(stored(cold_oldflame, "spool")) == len(server.requests) == 1


@pytest.mark.parametrize("answer", [
    (200, HTML, b""), (200, HTML, b"OK"), (200, {}, b'{"stored": "<html>"}'),
    (200, {"Content-Type": "application/xml"}, b"<?xml version='1.0'?><PostResponse/>"),
    (201, HTML, b"<html><title>201 Created</title></html>")])
def test_what_upload_servers_answer_is_a_delivery(cold_oldflame, answer):
    spool(cold_oldflame)
    with Server(lambda request: answer) as server:
        flush(cold_oldflame, f"http={server.url}")
    assert not stored(cold_oldflame, "spool")


def test_a_sign_in_page_does_not_have_our_symbols(cold_oldflame):
    queued = queue_symbols(cold_oldflame, BUILD_ID, b"symbols")
    with Server(lambda request: (200, HTML, SIGN_IN * (request.method != "HEAD"))) as server:
        flush(cold_oldflame, f"http={server.url}/{{name}} method=PUT", status=75)
    assert queued.exists()


@pytest.mark.parametrize("line", [
    "http = URL tenant = ops bearer-token-file = token",
    "http=URL tenant=ops bearer-token-file =token",
    "HTTP='URL'  Tenant=\"ops\"\tbearer_token_file='token'",
    "http=URL tenant=ops --bearer-token-file=token",
    "http=URL, tenant=ops, bearer-token-file=token;",
    "http=URL; tenant='ops'; bearer-token-file=token",
    "http=URL tenant=ops bearer-token-file=token ; rotated weekly",
    "\"http=URL tenant=ops bearer-token-file=token\"  # it's rotated",
    "http=URL tenant=\u201cops\u201d header = Authorization: Bearer abc="])
def test_a_backends_line_as_people_type_it(cold_oldflame, tmp_path, line):
    secret(tmp_path / "token", "abc=\n")
    with Server() as server:
        line = line.replace("URL", f"{server.url}/in name=b")
        line = line.replace(" name=b'", "' name=b")
        (tmp_path / "conf").write_text(f"backend = {line}\n")
        for flags, variables in (["-c", "conf"], {}), ([], {"OLDFLAME_BACKEND": line}):
            spool(cold_oldflame)
            done = cold_oldflame("flush", *flags, env={**cold_oldflame.env, **variables})
            assert done.returncode == 0, done.stderr
    assert [(request.path, request.headers["X-Scope-OrgID"], request.headers["Authorization"])
            for request in server.requests] == [("/in", "ops", "Bearer abc=")] * 2


def test_a_token_in_utf_16_is_not_sent(cold_oldflame, tmp_path):
    (tmp_path / "token").write_bytes("abc".encode("utf-16"))
    spool(cold_oldflame)
    with Server() as server:
        log = flush(cold_oldflame, f"http={server.url} bearer-token-file={tmp_path}/token",
                    status=75)
    assert "save it as UTF-8" in log and not server.requests
