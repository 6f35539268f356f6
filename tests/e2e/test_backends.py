"""Each backend's requests. Pyroscope and Parca themselves are met in tests/interop."""

import base64
import functools
import gzip
import hashlib
import json
import os
import re
import shutil
import struct
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import pytest

import pprof
from harness import (OLDFLAME, build, free_port, needs_root, run, started, wait_for_port,
                     wait_until)
from shipping import (Server, fields, flush, in_turn, message, nginx, queue_symbols, recipe, spool,
                      stacks, stored)

BUILD_ID = "0123456789abcdef0123456789abcdef01234567"
GRPC_OK = b"\x80\0\0\0\x10grpc-status: 0\r\n"


def secret(path, text):
    path.write_bytes(text.encode())
    path.chmod(0o600)
    return path


def read_bytes(tmp_path, content):
    (tmp_path / "read.pb.gz").write_bytes(content)
    return pprof.read(tmp_path / "read.pb.gz")


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    return [build(tmp_path_factory.mktemp("chain") / "chain", "chain.c"), 300]


def make_certificates(folder):
    new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
    for name in ["ca", "server", "client"]:
        signing = [] if name == "ca" else ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext",
                                           "subjectAltName=IP:127.0.0.1"]
        run("openssl", "req", "-x509", *new_key, "-subj", f"/CN={name}", "-keyout", f"{name}.key",
            "-out", f"{name}.pem", *signing, cwd=folder)
        (folder / f"{name}.pem").chmod(0o600)


@pytest.fixture
def web_server(tmp_path):
    """nginx and oldflame as the manual sets them up. Yields the backend setting."""
    make_certificates(tmp_path)
    port = free_port()
    (tmp_path / "users").write_text("agent:{PLAIN}s3cret word\n")
    secret(tmp_path / "password", "\ufeffagent:s3cret word\r\n\r\n")
    config, server = recipe("A web server", **{
        "profiles.example.com": f"127.0.0.1:{port}", "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/oldflame": tmp_path, "/etc/nginx": tmp_path, "/srv/profiles": tmp_path / "root"})
    with nginx(tmp_path, server):
        yield config.split(" = ", 1)[1].strip()


def test_nginx_takes_a_put_over_tls(oldflame, tmp_path, web_server, chain):
    done = oldflame("record", "--backend", web_server, "--label", "host=web 1",
                    "-o", oldflame.output, "--", *chain)
    assert (done.returncode, done.stderr) == (0, "")
    [arrived] = tmp_path.glob("root/web 1/20??-??-??/*.pb.gz")
    assert arrived.read_bytes() == oldflame.output.read_bytes()
    assert pprof.read(arrived).count > 0


@pytest.mark.parametrize("without, remedy", [
    (["ca-file"], "ca-file="), (["cert-file", "key-file"], "cert-file="),
    (["basic-auth-file"], "credentials")])
def test_what_tls_or_nginx_rejects_stays_in_the_spool(oldflame, web_server, without, remedy):
    spool(oldflame)
    queued = queue_symbols(oldflame, BUILD_ID, b"symbols")
    words = [word for word in web_server.split() if word.split("=")[0] not in without]
    assert remedy in flush(oldflame, " ".join(words), status=75)
    assert queued.exists()
    mend = " insecure=yes" if without == ["ca-file"] else ""
    flush(oldflame, " ".join(words) + mend if mend else web_server)
    assert (oldflame.folder / "root/buildid" / BUILD_ID / "debuginfo").read_bytes() == b"symbols"


def test_a_certificate_for_another_name_is_rejected(oldflame, web_server):
    spool(oldflame)
    assert "certificate" in flush(oldflame, web_server.replace("127.0.0.1", "localhost"), status=75)


def test_the_hosts_lowest_tls_version_is_kept_to(oldflame, tmp_path):
    if "libcurl" not in run("readelf", "--dynamic", OLDFLAME):
        pytest.skip("the portable binary reads crypto-policies instead, as the next test shows")
    make_certificates(tmp_path)
    port = free_port()
    backend = f"http=https://127.0.0.1:{port}/ ca-file={tmp_path}/ca.pem"
    spool(oldflame)
    # The shipper reads it without privilege.
    with tempfile.NamedTemporaryFile("w") as policy, nginx(tmp_path, f"""server {{
            listen 127.0.0.1:{port} ssl; ssl_protocols TLSv1.2; ssl_certificate server.pem;
            ssl_certificate_key server.key; return 204; }}"""):
        os.chmod(policy.name, 0o644)
        print("openssl_conf=a\n[a]\nssl_conf=b\n[b]\nsystem_default=c\n[c]\nMinProtocol=TLSv1.3",
              file=policy, flush=True)
        strict = {**oldflame.env, "OPENSSL_CONF": policy.name}
        assert "protocol version" in flush(oldflame, backend, status=75, env=strict)
        flush(oldflame, backend)


@needs_root
@pytest.mark.parametrize("line, is_allowed", [
    ("TLS.MinProtocol = TLSv1.2\nDTLS.MinProtocol = DTLSv1.2", True),
    ("TLS.MinProtocol = TLSv1.3", False), ("MinProtocol = TLSv1.3", False),
    ("CipherString = @SECLEVEL=2:kEECDH:-AES128", False),
    ("CipherString = @SECLEVEL=4:kEECDH", False),
    ("Groups = *?X25519MLKEM768/*X25519:secp256r1", True),
    ("Groups = *?X25519MLKEM768/secp384r1", False),
    ("SignatureAlgorithms = ?mldsa44:ECDSA+SHA256", True),
    ("SignatureAlgorithms = ?mldsa44:rsa_pss_rsae_sha256", False)])
def test_the_portable_binary_keeps_to_crypto_policies(line, is_allowed, oldflame, tmp_path):
    if "libcurl" in run("readelf", "--dynamic", OLDFLAME):
        pytest.skip("the host's own OpenSSL sees to that")
    make_certificates(tmp_path)
    (tmp_path / "policy").write_text(f"{line}\n\n[openssl_init]\nalg_section = evp_properties\n")
    port, folder = free_port(), "/etc/crypto-policies/back-ends"
    script = (f"mount -t tmpfs none /etc && mkdir -p {folder} && "
              f'cp policy {folder}/opensslcnf.config && exec "$@"')
    spool(oldflame)
    with nginx(tmp_path, f"""server {{
            listen 127.0.0.1:{port} ssl; ssl_protocols TLSv1.2; ssl_ecdh_curve prime256v1;
            ssl_ciphers ECDHE-ECDSA-AES128-GCM-SHA256; ssl_certificate server.pem;
            ssl_certificate_key server.key; return 204; }}"""):
        flush(oldflame, f"http=https://127.0.0.1:{port}/ ca-file={tmp_path}/ca.pem",
              status=0 if is_allowed
              else 75, under=["unshare", "--mount", "sh", "-c", script, "sh"])
    assert len(stored(oldflame, "spool")) == (not is_allowed)


def test_nothing_is_lost_while_a_certificate_has_expired(oldflame, tmp_path):
    make_certificates(tmp_path)
    run("sh", "-c", "openssl req -new -key server.key -subj /CN=127.0.0.1 | openssl x509 -req "
        "-CA ca.pem -CAkey ca.key -days -1 -out expired.pem", cwd=tmp_path)
    port, profile, symbols = free_port(), spool(oldflame), os.urandom(100_000)
    queued = queue_symbols(oldflame, BUILD_ID, symbols)
    url = f"https://127.0.0.1:{port}"
    backend = f"http={url}/{{name}} method=PUT symbols-url={url} ca-file={tmp_path}/ca.pem"

    def serving(certificate):
        return nginx(tmp_path, f"""server {{ listen 127.0.0.1:{port} ssl; root {tmp_path}/root;
            ssl_certificate {certificate}; ssl_certificate_key server.key;
            dav_methods PUT; create_full_put_path on; }}""")
    with serving("expired.pem"):
        assert "expired" in flush(oldflame, backend, status=75)
    assert queued.exists() and len(stored(oldflame, "spool")) == 1
    with serving("server.pem"):
        flush(oldflame, backend)
    assert [path.read_bytes() for path in tmp_path.glob("root/*.pb.gz")] == [profile]
    assert (tmp_path / "root/buildid" / BUILD_ID / "debuginfo").read_bytes() == symbols


def test_nginx_and_a_folder_take_symbols_once(oldflame, tmp_path, web_server):
    content = os.urandom(3_000_000)
    queued = queue_symbols(oldflame, BUILD_ID, content)
    flush(oldflame, web_server, "--backend=dir=out")
    for root in ["root", "out"]:
        assert (tmp_path / root / "buildid" / BUILD_ID / "debuginfo").read_bytes() == content
    assert not queued.exists()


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


def test_cron_ships_to_a_private_folder_in_silence(oldflame, tmp_path, chain):
    [config] = recipe("A folder", **{"/srv/profiles": tmp_path / "private/new"})
    (tmp_path / "private").mkdir(mode=0o700)
    (tmp_path / "conf").write_text(f"{config}state-dir = {oldflame.state}\n")
    with started(chain[0], 60_000) as busy:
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


@pytest.mark.parametrize("answer, status, words", [
    (503, 75, "HTTP 503"), ((500, {}, message((2, "not now"))), 75, "(not now)"),
    ((400, {}, message((2, "no good"))), 1, "(no good)"),
    ((200, {}, message((1, message((1, 1), (2, "too old"))))), 1, "(too old)")])
def test_otlp_replies(oldflame, answer, status, words):
    spool(oldflame)
    with Server(lambda request: answer) as server:
        assert words in flush(oldflame, f"otlp={server.url}", status=status)


def test_otlp_follows_its_variables(oldflame):
    with Server() as server:
        oldflame.env.update(OTEL_EXPORTER_OTLP_ENDPOINT=f"{server.url}/base/",
                            OTEL_EXPORTER_OTLP_HEADERS="api-key=a%20b, x=1",
                            OTEL_EXPORTER_OTLP_COMPRESSION="none")
        for exact in ["", f"{server.url}/exact"]:
            spool(oldflame)
            flush(oldflame, "otlp",
                  env={**oldflame.env, "OTEL_EXPORTER_OTLP_PROFILES_ENDPOINT": exact})
        oldflame.env.update(OTEL_EXPORTER_OTLP_PROTOCOL="grpc")
        assert "http/protobuf" in flush(oldflame, "otlp", status=2)
    assert [request.path for request in server.requests] == ["/base/v1development/profiles",
                                                             "/exact"]
    headers = server.requests[0].headers
    assert (headers["api-key"], headers["x"], headers["Content-Encoding"]) == ("a b", "1", None)


@pytest.fixture
def collector(tmp_path):
    """The Collector's receiver. Yields the backend setting, and a way to see what it decoded."""
    if not shutil.which("go"):
        pytest.skip("needs Go, to build the OpenTelemetry Collector's receiver")
    run(Path(__file__).parent / "otlp_receiver/build.sh", tmp_path / "receiver", timeout=900)
    port, log = free_port(), tmp_path / "received"
    [config] = recipe("OTLP", **{"collector.example.com:4318": f"127.0.0.1:{port}"})
    with log.open("w") as out, started(tmp_path / "receiver", f"127.0.0.1:{port}", stdout=out):
        wait_for_port(port)
        yield config.split(" = ")[1].strip(), lambda: [
            sample for line in log.read_text().splitlines() for sample in json.loads(line)]


@functools.cache
def htlhash_of(path):
    content = Path(path).read_bytes()
    return hashlib.sha256(content[:4096] + content[-4096:] +
                          len(content).to_bytes(8, "big")).hexdigest()[:32]


def test_the_collector_decodes_what_the_pprof_holds(oldflame, collector, chain):
    backend, received = collector
    oldflame.env["OTEL_RESOURCE_ATTRIBUTES"] = "region=eu%2C1,host.name=ignored"
    profile = oldflame.record("--backend", backend, "--label", "env=prod", "--", *chain)
    attributes = {"host": "host.name", "service_name": "service.name",
                  "container_id": "container.id",
                  "comm": "process.executable.name", "thread_name": "thread.name"}
    build_ids = {mapping.file: mapping.build_id for mapping in profile.mappings}
    expected, decoded = Counter(), Counter()
    for sample in profile.samples:
        labels = {attributes.get(key, key): value for key, value in sample.labels.items()
                  if key != "pid"}
        stack = tuple((f.address, f.mapping, f.name, f.file, f.line) for f in sample.frames)
        expected[stack,
                 frozenset({**labels, "region": "eu,1"}.items())] += sample.values[1] / 1001001
    for sample in received():
        assert sample["resource"].pop("host.id") and sample["type"] == "samples/count"
        labels = {k: str(v) for k, v in {**sample["resource"], **sample["attributes"]}.items()}
        stack = tuple((at["address"], at["file"], *line)
                      for at in sample["stack"] for line in at["lines"] or [("", "", 0)])
        decoded[stack, frozenset(labels.items())] += len(sample["timestamps"])
        assert not sample["values"] and sample["period"] == "1001001 cpu/nanoseconds"
        assert all(0 <= time - sample["time"] < sample["duration"] for time in sample["timestamps"])
        for at in sample["stack"]:
            kind = "kernel" if at["file"].startswith("[kernel") else "native"
            assert at["attributes"] == {"profile.frame.type": kind}
            assert at["mapping"].get("process.executable.build_id.gnu",
                                     "") == build_ids.get(at["file"], "")
            if at["file"].startswith("/"):
                assert at["mapping"]["process.executable.build_id.htlhash"] == \
                    htlhash_of(at["file"])
    # Only what is [unsampled] is no multiple of the period.
    assert all(abs(decoded[key] - expected[key]) < 1
               for key in {*decoded, *expected}) and profile.count > 100

    ids = {"trace_id": "ab" * 16, "span_id": "01" * 8}
    spool(oldflame, [(["traced"], 1, {**ids, "state": "waiting"})])
    flush(oldflame, backend)
    assert received()[-1]["link"] == list(ids.values())
    assert received()[-1]["attributes"] == {"state": "waiting"}

    before = len(received())
    spool(oldflame, [([f"f{n}" for n in range(1500)], 300_000,
                      {f"k8s.key{n}": "v" for n in range(32)} | {"service.version": "2"})])
    flush(oldflame, backend)
    [large] = received()[before:]
    assert [at["lines"][0][0] for at in large["stack"]] == [
        *(f"f{n}" for n in range(500)), "[frames left out]", *(f"f{n}" for n in range(1001, 1500))]
    assert (large["values"], len(large["timestamps"])) == ([300_000], 1)
    assert len(large["resource"]) == 21 and "service.version" in large["resource"]


def test_otlp_sends_no_service_twice(oldflame):
    """Pyroscope keeps the part of a request that came before its rate limit."""
    spool(oldflame,
          [(["f"], 1, {"service_name": f"service-{pid % 3}", "pid": pid}) for pid in range(30)])
    with Server(in_turn(200, (429, {"Retry-After": "600"}, b""), 200)) as server:
        flush(oldflame, f"otlp={server.url} compression=none", status=75)
        flush(oldflame, f"otlp={server.url} compression=none")
    assert [re.findall(rb"service-(\d)", body)
            for body in server.bodies] == [[b"0"], [b"1"], [b"1"], [b"2"]]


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
