"""oldflame doctor, on this host and on stand-ins for others."""

import json
import re
from collections import defaultdict

import pytest

from harness import OWN_PID_NAMESPACE, needs_root
from hosts import PARANOID, as_user, needs_user_events
from shipping import Server

pytest_plugins = ["host_fixtures"]
pytestmark = needs_root


def examine(oldflame, *arguments, status=0, under=()):
    """The findings, in lists by the name of their check."""
    done = oldflame("doctor", "--json", *arguments, under=[*OWN_PID_NAMESPACE, *under])
    assert (done.returncode, done.stderr) == (status, ""), done.stdout
    report = json.loads(done.stdout)
    assert (report["status"] == "failed") == bool(status)
    found = defaultdict(list)
    for finding in report["checks"]:
        assert (finding["remedy"] is None) == (finding["status"] == "ok"), finding
        found[finding["check"]].append(finding)
    return found


def not_ok(found):
    return {check: findings[0]["status"] for check, findings in found.items()
            if findings[0]["status"] != "ok"}


def test_it_really_samples_and_stores_nothing(warm_oldflame, tmp_path):
    done = warm_oldflame("doctor", "--backend", f"dir={tmp_path}/sent", "--exclude", "oldflame",
                         "-o", warm_oldflame.output, under=OWN_PID_NAMESPACE)
    assert (done.returncode, done.stderr) == (0, "")
    samples = re.search(r"^ok +sampling +(\d+) samples", done.stdout, re.M)
    assert samples and int(samples[1]) >= 50, done.stdout
    assert list(tmp_path.rglob("*.gz")) == list(tmp_path.glob("sent/*")) == []


def test_each_limit_has_its_remedy(warm_oldflame, pretend):
    pretend(warm_oldflame, "2.6.32 lockdown", perf_event_max_sample_rate="100\n")
    found = examine(warm_oldflame, "-F", 500)
    assert not_ok(found).items() >= dict.fromkeys(
        ["callers", "rate", "kernel_time", "workers"], "limited").items()
    assert "sysctl kernel.perf_event_max_sample_rate=500" in found["rate"][0]["remedy"]


def test_a_host_that_refuses_events_fails(users_oldflame, pretend):
    pretend(users_oldflame, "paranoid", perf_event_paranoid="3\n")
    found = examine(users_oldflame, status=1, under=as_user())
    assert not_ok(found) == {"events": "failed", "sampling": "failed"}
    assert "perf_event_paranoid is 3" in found["events"][0]["detail"]
    assert "sysctl kernel.perf_event_paranoid=2" in found["events"][0]["remedy"]


@pytest.mark.parametrize("enforce", [0, 1])
def test_selinux_is_blamed_only_where_it_enforces(enforce, warm_oldflame, pretend):
    pretend(warm_oldflame, "paranoid", enforce=str(enforce))
    [finding] = examine(warm_oldflame, status=1)["events"]
    assert ("SELinux" in finding["detail"], "ausearch" in finding["remedy"]) == (enforce, enforce)


@needs_user_events
@pytest.mark.skipif(PARANOID < 1, reason="ordinary users may sample the whole host")
def test_an_ordinary_user_is_told_what_they_get(users_oldflame):
    found = examine(users_oldflame, under=[*as_user(), "sh", "-c", '"$@"; exit $?', "-"])
    assert found["sampling"][0]["status"] == "ok"
    assert not_ok(found)["scope"] == "limited"


def test_a_bad_config_is_a_finding(oldflame, tmp_path):
    (tmp_path / "conf").write_text('frequency = "\\\x1b\n')
    found = examine(oldflame, "-c", tmp_path / "conf", status=1)
    assert not_ok(found) == {"config": "failed"}
    assert "conf:1" in found["config"][0]["detail"]


def test_a_config_file_that_is_absent_is_called_so(oldflame):
    del oldflame.env["OLDFLAME_CONFIG"]
    without_etc = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /etc && exec "$@"', "sh"]
    [finding] = examine(oldflame, under=without_etc)["config"]
    assert finding["detail"] == "valid; there is no /etc/oldflame.conf"


def test_bad_places_and_a_missing_target_are_findings(oldflame):
    found = examine(oldflame, "--state-dir", "/proc/none", "-o", "/proc/none/out", "--metrics-file",
                    "/proc/none/metrics", "--cgroup", "no-such-cgroup", status=1)
    assert not_ok(found).items() >= dict.fromkeys(
        ["state", "output", "metrics_file", "events"], "failed").items()
    assert found["sampling"][0]["status"] == "ok"


def test_each_backend_is_asked_and_sent_no_profile(warm_oldflame):
    answers = {
        "pyroscope": (400, {}, b'{"code":"invalid_argument","message":"no profiles received"}'),
        "parca": (200, {"grpc-status": "0"}, b""), "otlp": 200, "http": 405, "locked": 401,
        "shy": 404}
    with Server(lambda request: answers[request.path.split("/")[1]]) as server, \
            Server(listening=False) as dead:
        backends = [*(f"{kind}={server.url}/{kind}" for kind in ("pyroscope", "parca", "http")),
                    f"otlp={server.url}/otlp compression=none",
                    f"pyroscope={server.url.replace('//', '//me:hush@')}/locked",
                    f"http={server.url}/shy", f"parca={dead.url}", "dir=/proc/none"]
        found = examine(warm_oldflame, *(f"--backend={text}" for text in backends), status=1)
    assert [finding["status"] for finding in found["backend"]] == [
        "ok", "ok", "ok", "ok", "failed", "limited", "failed", "failed"]
    assert "credentials" in found["backend"][4]["remedy"]
    assert "hush" not in json.dumps(found)
    # Parca's is an empty list and one flag, in a frame.
    assert sorted(map(len, server.bodies)) == [0, 0, 0, 0, 0, 7]
