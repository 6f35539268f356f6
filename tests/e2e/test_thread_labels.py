"""Spans that programs publish with no help of ours: Go's labels, and tracers' thread records."""

import json
import platform
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

import pprof
from harness import OWN_PID_NAMESPACE, PROGRAMS, build, free_port, needs_root, run
from jdk import from_maven, jdk_under_test
from languages import garble_reads
from symbols import GO_RELEASES

pytest_plugins = ["host_fixtures"]
pytestmark = [needs_root,
              pytest.mark.skipif(platform.machine() != "x86_64", reason="read on x86-64 alone")]
REQUESTS = PROGRAMS / "requests"
GO_MODULES = ["github.com/grafana/otel-profiling-go@v0.7.0", "go.opentelemetry.io/otel/sdk@v1.48.0"]
ELASTIC_AGENT = "co.elastic.apm:elastic-apm-agent:1.55.1"
OPENTELEMETRY_API = [f"io.opentelemetry:opentelemetry-{part}:1.58.0"
                     for part in ("api", "context", "common")]
EVERY_GO = [*GO_RELEASES, *sorted(map(str, Path("/usr/lib").glob("go-1.*/bin/go")))]


def request_of(sample):
    """Its number, if the whole of that is on the stack."""
    names = [name.rpartition(".")[2] for name in sample.names]
    digits = "".join({"zero": "0", "one": "1"}.get(name, "") for name in names)
    return int(digits, 2) if len(digits) == 10 else None


def record_requests(oldflame, *command):
    """Returns the profile and each request's ids, once it has found that they agree."""
    done = oldflame("record", "-F", 1499, "-o", oldflame.output, "--", *command)
    assert done.returncode == 0, done.stderr
    ids, profile, verdicts = json.loads(done.stdout), pprof.read(oldflame.output), Counter()
    for sample in profile.samples:
        found = [sample.labels.get("trace_id"), sample.labels.get("span_id")]
        number = request_of(sample)
        if number is not None:
            verdicts["right" if found == ids[number] else "wrong" if any(found)
                     else "none"] += sample.count
        elif any(name.endswith("untraced") for name in sample.names):
            verdicts["wrong" if any(found) else "untraced"] += sample.count
    print(verdicts)
    assert not verdicts["wrong"] and verdicts["right"] > 100 and verdicts["untraced"] > 20, verdicts
    assert verdicts["none"] < 0.05 * (verdicts["right"] + verdicts["none"]), verdicts
    return profile, ids


def build_go(folder, go, spans, *options, modules=()):
    for name in "main.go", spans:
        shutil.copy(REQUESTS / name, folder)
    run(go, "mod", "init", "requests", cwd=folder)
    if modules:
        run(go, "get", *modules, cwd=folder)
    run(go, "build", "-mod=mod", *options, cwd=folder)
    return folder / "requests"


@pytest.mark.long
@pytest.mark.parametrize("go", EVERY_GO)
def test_a_switch_of_goroutines_mixes_no_labels(go, warm_oldflame, tmp_path):
    profile = warm_oldflame.record("-F", 9999, "--", build_go(tmp_path, go, "labels.go"), "switch")
    labelled = profile.where(lambda s: request_of(s) is not None and "span_id" in s.labels)
    assert labelled.count > 1000
    wrong = labelled.where(lambda s: int(s.labels["span_id"], 16) != request_of(s) + 1)
    assert not wrong.count, wrong.describe()


@pytest.mark.parametrize("option", ["-ldflags=-s -w", "-buildmode=pie"])
@pytest.mark.parametrize("go", EVERY_GO)
def test_the_labels_of_goroutines(go, option, warm_oldflame, tmp_path):
    profile, _ = record_requests(warm_oldflame, build_go(tmp_path, go, "labels.go", option))
    hashing = profile.where(lambda sample: any("sha256.block" in name for name in sample.names))
    assert hashing.count > 50 and hashing.share(lambda s: s.names[-1] == "runtime.goexit") > 0.99
    for sample in profile.samples:
        if (number := request_of(sample)) is not None and "span_id" in sample.labels:
            own = {key: text for key, text in sample.labels.items() if key.startswith("pprof.")}
            assert re.fullmatch("a=b.c", own.pop("pprof.odd_key"))
            assert own == {"pprof.pid": "1",
                           **{f"pprof.extra{i}": str(number) for i in range(number % 2 * 10)}}


def test_the_opentelemetry_sdk_for_go(warm_oldflame, tmp_path):
    if int(re.search(r"go1\.(\d+)", run("go", "version"))[1]) < 26:
        pytest.skip("this SDK needs Go 1.26")
    program = build_go(tmp_path, "go", "sdk.go", modules=GO_MODULES)
    profile, ids = record_requests(warm_oldflame, program)
    sample = next(s for s in profile.samples if request_of(s) and "trace_id" in s.labels)
    assert sample.labels["pprof.span_name"] == "GET /cart"
    number, alone = request_of(sample), tmp_path / "alone.pb.gz"
    warm_oldflame("report", "--where", f"trace_id={ids[number][0]}", "-o", alone,
                  warm_oldflame.output)
    assert {request_of(each) for each in pprof.read(alone).samples} - {None} == {number}


def build_requests(folder, *arguments):
    return build(folder / "requests", "-D_GNU_SOURCE", "-pthread", "-rdynamic", "requests/main.c",
                 *arguments, "-ldl")


def build_tracer(path, options):
    return build(path, "-shared", "-fPIC", "requests/tracer.c", *options.split())


@pytest.mark.parametrize("options", [
    "-mtls-dialect=gnu2", "-mtls-dialect=gnu2 -DBULKY", "-mtls-dialect=gnu",
    "-ftls-model=initial-exec"])
def test_the_thread_context_in_a_library(options, warm_oldflame, tmp_path):
    record_requests(warm_oldflame, build_requests(tmp_path),
                    build_tracer(tmp_path / "tracer.so", options))


def test_the_thread_context_in_a_program_in_a_container(warm_oldflame, tmp_path):
    record_requests(warm_oldflame, *OWN_PID_NAMESPACE,
                    build_requests(tmp_path, "requests/tracer.c"))


@pytest.mark.alone
def test_the_thread_context_of_a_thousand_threads_that_all_want_a_cpu(warm_oldflame, tmp_path):
    """The first read of each thread needs the opener, which they must not crowd out."""
    record_requests(warm_oldflame, build_requests(tmp_path, "-DTHREADS=1000", "requests/tracer.c"))


def test_the_correlation_record_of_elastic(warm_oldflame, tmp_path):
    record_requests(warm_oldflame, build_requests(tmp_path), build_tracer(
        tmp_path / "elastic-jvmti-linux-x64-1f.so", "-mtls-dialect=gnu2 -DELASTIC"))


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("mvn"), reason="needs Maven")
def test_the_java_agent_of_elastic(warm_oldflame, tmp_path):
    jdk = jdk_under_test()
    jars = [from_maven(it, tmp_path) for it in OPENTELEMETRY_API]
    classes = ":".join(map(str, [tmp_path, *jars]))
    run(jdk.javac, "-cp", classes, "-d", tmp_path, REQUESTS / "Requests.java")
    # It is to call no server, and look for no cloud.
    settings = ["universal_profiling_integration_enabled=true", "disable_send=true",
                "central_config=false", "cloud_provider=NONE", "log_level=OFF",
                f"server_url=http://127.0.0.1:{free_port()}"]
    record_requests(warm_oldflame, jdk.java, f"-javaagent:{from_maven(ELASTIC_AGENT, tmp_path)}",
                    *(f"-Delastic.apm.{it}" for it in settings), "-cp", classes, "Requests")


@pytest.mark.parametrize("publisher", ["go", "tracer"])
def test_garbled_memory_is_survived(publisher, warm_oldflame, tmp_path):
    command = ([build_go(tmp_path, EVERY_GO[0], "labels.go")] if publisher == "go" else
               [build_requests(tmp_path), build_tracer(tmp_path / "t.so", "-mtls-dialect=gnu2")])
    garble_reads(warm_oldflame)
    profile = warm_oldflame.record("-F", 1499, "--", *command)
    assert profile.share(lambda sample: "span_id" in sample.labels) > 0.1
