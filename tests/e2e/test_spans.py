"""Samples joined to spans, the process context, and timestamps."""

import json
import os
import re
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

import pprof
from faults import preload
from harness import (OLDFLAME, OWN_PID_NAMESPACE, PROGRAMS, RATE, ROOT, needs_root, run, started,
                     wait_until)
from shipping import read_metrics
from spans import LIBRARY, assert_joined, build_spans, judge, publish
from test_otlp import collector  # noqa: F401

pytest_plugins = ["host_fixtures"]
EXAMPLES = ROOT / "docs/examples"
SDK = "opentelemetry-sdk==1.46.2"
OWN_TIME = ["unshare", "--time", "--fork", "--monotonic"]
needs_time_namespaces = pytest.mark.skipif(
    os.geteuid() != 0 or not Path("/proc/self/ns/time").exists(),
    reason="needs root and time namespaces")


@pytest.fixture
def oldflame(warm_oldflame):
    return warm_oldflame


@pytest.fixture(scope="session")
def spans(tmp_path_factory):
    return build_spans(tmp_path_factory.mktemp("spans"))


def record_with_metrics(oldflame, *arguments):
    """Returns the profile, and the counts of samples that missed their span."""
    oldflame.env["OLDFLAME_STATE_DIR"] = str(oldflame.folder / "state")
    path = oldflame.folder / "metrics.prom"
    profile = oldflame.record("--metrics-file", path, *arguments)
    metrics = read_metrics(path)
    assert metrics["span_samples_total"] == profile.where(lambda s: "span_id" in s.labels).count
    return profile, {name.split('"')[1]: value for name, value in metrics.items()
                     if name.startswith("missed_span") and value}


def test_half_millisecond_spans_on_four_threads(oldflame, spans):
    assert_joined(oldflame.record("--", spans, "threads", 350), least_samples=1000)


@pytest.mark.parametrize("mode", ["nest", "fork", "brief", "close"])
def test_spans_hold_through(mode, oldflame, spans):
    assert_joined(oldflame.record("--", spans, mode))


def test_a_daemons_slower_reads_and_windows_lose_nothing(oldflame, spans):
    with started(spans, "threads", 10**6) as process, oldflame.start(
            "run", "-F", 99, "-d", "1s", "-p", process.pid, "--backend",
            f"dir={oldflame.folder}/windows"):
        wait_until(lambda: len([*oldflame.folder.glob("windows/**/[!.]*.pb.gz")]) >= 2, "windows")
    assert_joined(pprof.read(*oldflame.folder.glob("windows/**/[!.]*.pb.gz")), least_samples=5)


@needs_root
def test_a_process_in_its_own_pid_namespace(oldflame, spans):
    assert_joined(oldflame.record("--", *OWN_PID_NAMESPACE, spans, "threads", 250))


@needs_time_namespaces
@pytest.mark.parametrize("agent, target", [(0, 86400), (5000, -3)])
def test_time_namespaces(agent, target, oldflame, spans):
    assert_joined(oldflame.record("--", *OWN_TIME, target, spans, "threads", 100,
                                  under=[*OWN_TIME, agent]))


def test_without_use_clockid_or_memfd(oldflame, spans, pretend):
    pretend(oldflame, "rhel6")
    assert_joined(oldflame.record("--", spans, "threads", 250), least_right=0.97)
    assert not [*Path("/dev/shm").glob("oldflame-spans*")]


def test_without_a_way_to_tell_the_time_samples_are_counted(oldflame, spans, pretend):
    pretend(oldflame, "2.6.32")
    profile, missed = record_with_metrics(oldflame, "--", spans, "close", 100)
    assert profile.share(lambda sample: "span_id" in sample.labels) == 0
    assert missed["time_in_doubt"] > 50


def test_an_overwritten_log_gives_no_span_and_is_counted(oldflame, spans):
    profile, missed = record_with_metrics(oldflame, "--", spans, "flood")
    count, right, wrong = judge(profile)
    assert wrong == 0 and missed["overwritten"] >= round(count * (1 - right)) > 0


def test_a_log_that_is_cut_short_does_no_harm(oldflame, spans):
    profile, missed = record_with_metrics(oldflame, "--", spans, "cut")
    assert_joined(profile)
    assert missed["unreadable"] >= profile.where(lambda s: "in_none" in s.names).count > 50


def test_a_log_that_is_found_before_its_header_is_read_to_the_end(oldflame, spans):
    logs_seen = preload(oldflame, "late_header", 4)
    profile, missed = record_with_metrics(oldflame, "--", spans, "threads", 100)
    assert_joined(profile)
    assert "unreadable" not in missed
    assert any(logs_seen.read_bytes())


def test_waits_carry_their_span(oldflame, spans):
    profile = oldflame.record("--event", "off-cpu", "--", spans, "fork", 20)
    waiting = profile.where(lambda sample: "wait4" in str(sample.names))
    assert waiting.share(lambda sample: sample.labels.get("span_id") == f"{0xa:016x}") == 1


@pytest.mark.parametrize("limit", [":", "ulimit -f 1", "ulimit -v 40000", "exec <&- >&- 2>&-"])
def test_the_library_is_harmless_without_an_agent(limit, spans):
    assert run("sh", "-c", f"{limit}; exec {spans} threads 2") == ""


def test_the_library_needs_only_libc_and_exports_two_functions():
    needed = re.findall(r"NEEDED.*\[(\w+)", run("readelf", "-d", LIBRARY))
    assert "libc" in needed and set(needed) <= {"libc", "libpthread", "librt", "ld"}
    assert re.findall(r" T (?!_)(\w+)", run("nm", "-D", LIBRARY)) == [
        "oldflame_span_enter", "oldflame_span_exit"]


def test_the_c_example_against_an_installed_library(oldflame, tmp_path):
    run("make", "-C", OLDFLAME.parent, "install", f"DESTDIR={tmp_path}/root")
    [description] = tmp_path.glob("root/**/oldflame-span.pc")
    oldflame.env.update(PKG_CONFIG_PATH=str(description.parent), PATH=f"{tmp_path}:{os.defpath}",
                        PKG_CONFIG_SYSROOT_DIR=f"{tmp_path}/root",
                        LD_LIBRARY_PATH=str(description.parents[1]))
    (tmp_path / "oldflame").symlink_to(OLDFLAME)
    (tmp_path / "requests.c").symlink_to(EXAMPLES / "requests.c")
    commands = re.findall(r"^ \*     (.*)", (EXAMPLES / "requests.c").read_text(), re.M)
    shown = run("sh", "-ec", "\n".join(commands), cwd=tmp_path, env=oldflame.env)
    assert " search " in shown and "check_out" not in shown


@pytest.fixture(scope="session")
def sdk_python():
    folder = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "oldflame", SDK)
    if not (folder / "ready").exists():
        run(sys.executable, "-m", "venv", "--clear", folder)
        run(folder / "bin/pip", "install", "--quiet", SDK)
        (folder / "ready").touch()
    return folder / "bin/python"


@pytest.fixture(scope="session")
def packaged_python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/pip", "install", "--quiet", "--no-compile", SDK, "gevent", "uvloop",
        ROOT / "libspan/python")
    return folder / "bin/python"


@needs_root
def test_the_python_package_needs_no_code(warm_oldflame, packaged_python):
    warm_oldflame.env["LD_LIBRARY_PATH"] = str(LIBRARY.parent)
    for mode in ("threads", "asyncio", "gevent", "uvloop"):
        done = warm_oldflame("record", "-F", RATE, "--symbolize", "remote", "-o",
                             warm_oldflame.output, "--",
                             packaged_python, "-B", PROGRAMS / "concurrent_requests.py", mode)
        assert done.returncode == 0, done.stderr
        span_ids, verdicts = json.loads(done.stdout), Counter()
        for sample in pprof.read(warm_oldflame.output).samples:
            for work in (name for name in sample.names
                         if re.fullmatch(r"work_(\d+|untraced)", name)):
                found = sample.labels.get("span_id")
                verdicts["wrong" if found not in (None, span_ids.get(work)) else
                         "untraced" if work not in span_ids else "right" if found
                         else "none"] += sample.count
        print(mode, verdicts)
        assert not verdicts["wrong"] and verdicts["right"] + verdicts["none"] > 200, \
            (mode, verdicts)
        assert mode == "uvloop" or verdicts["none"] < 0.05 * verdicts["right"], (mode, verdicts)


def test_the_span_processor_with_the_opentelemetry_sdk(oldflame, sdk_python):
    oldflame.env.update(PYTHONPATH=str(EXAMPLES), LD_LIBRARY_PATH=str(LIBRARY.parent))
    for mode, span_of_query in [("outermost", "search"), ("every", "query")]:
        done = oldflame("record", "-F", RATE, "-o", oldflame.output, "--", sdk_python, "-B",
                        PROGRAMS / "traced.py", mode)
        assert done.returncode == 0, done.stderr
        exported, profile = json.loads(done.stdout), pprof.read(oldflame.output)
        for function in ["search", "check_out", "query", "stream"]:
            span = exported[span_of_query if function == "query" else function]
            samples = profile.where(lambda sample: function == next(
                (name for name in sample.names if name in exported), None))
            assert samples.count > 100, profile.describe()
            if function == "stream":
                assert samples.share(lambda sample: "span_id" in sample.labels) == 0
                continue
            right = samples.where(trace_id=span["trace_id"], span_id=span["span_id"])
            assert right.count > 0.9 * samples.count and span["profile"] == span["span_id"]


def test_the_process_context_names_the_service_and_follows_updates(oldflame, program, tmp_path):
    oldflame.env["OTEL_SERVICE_NAME"] = "from-environment"
    first = publish(tmp_path / "1", service_name="cart", service_version="1.4", shard=7, pid="1",
                    host_name="forged", process_command="secret")
    second = publish(tmp_path / "2", service_name="basket")
    profile = oldflame.record("--", program("publisher"), first, second, second)
    cart = profile.where(service_name="cart")
    assert cart.count > 90 and profile.where(service_name="basket").count > 90
    for sample in cart.samples:
        assert {key: value for key, value in sample.labels.items() if "." in key} == {
            "service.version": "1.4", "resource.shard": "7", "resource.pid": "1"}
    assert profile.where(service_name="basket").share(lambda s: "service.version" in s.labels) == 0


def test_a_context_that_is_published_late_is_found(oldflame, program, tmp_path):
    oldflame.env["LATE"] = "1"
    context = publish(tmp_path / "1", service_name="cart")
    profile = oldflame.record("-F", 199, "--", program("publisher"), context, context, context)
    # Of 160 samples, 40 come before it, and at most 64 between two searches.
    assert profile.where(service_name="cart").count >= 50
    assert profile.where(service_name="publisher").count >= 30


def timestamp(sample):
    return int(sample.labels["timestamp"].split()[0])


def test_timestamps_keep_each_samples_time_and_thread(oldflame, spans):
    began = time.time_ns()
    profile = oldflame.record("--timestamps", "--", spans, "threads", 100)
    assert_joined(profile)
    working = profile.where(lambda sample: sample.labels["thread_name"].startswith("worker"))
    assert {sample.count for sample in working.samples} == {1}
    threads = {(sample.labels["thread_name"], sample.labels["tid"]) for sample in working.samples}
    assert len(threads) == len({tid for _, tid in threads}) == 4
    times = [timestamp(sample) for sample in working.samples]
    assert began < min(times) < max(times) - 10**8 < time.time_ns()
    assert len(set(times)) > 0.99 * len(times)


def test_otlp_has_links_timestamps_and_the_resource(oldflame, collector, spans, program):  # noqa
    backend, received = collector
    context = publish(oldflame.folder / "context", service_name="cart", k8s_pod_name="cart-0")
    profile = oldflame.record("--timestamps", "--backend", backend, "--", "sh", "-c",
                              f"{spans} threads 80 & {program('publisher')} {context}; wait")
    samples = [sample for sample in received() if sample["type"] == "samples/count" and
               all(line[0] != "[unsampled]" for line in sample["stack"][0]["lines"])]
    assert len(samples) == profile.count
    for sample in samples:
        [taken] = sample["timestamps"]
        assert 0 <= taken - sample["time"] < sample["duration"]
    linked = sorted((*sample["link"], sample["attributes"]["thread.id"], *sample["timestamps"])
                    for sample in samples if sample["link"][0])
    assert len(linked) > 100 and linked == sorted(
        (s.labels["trace_id"], s.labels["span_id"], int(s.labels["tid"]), timestamp(s))
        for s in profile.samples if "span_id" in s.labels)
    assert {sample["resource"]["k8s.pod.name"] for sample in samples
            if sample["resource"]["service.name"] == "cart"} == {"cart-0"}
