"""Labels and filters on real processes, and the metrics file."""

import shutil
import socket

import pytest

import pprof
from harness import OLDFLAME, OWN_PID_NAMESPACE, RATE, build, needs_root, new_cgroup, run
from shipping import read_metrics


@pytest.fixture
def programs(tmp_path):
    """A command that runs the programs alpha, beta and gamma; beta names its service."""
    build(tmp_path / "alpha", "chain.c")
    for name in ["beta", "gamma"]:
        shutil.copy(tmp_path / "alpha", tmp_path / name)
    return ["--", "sh", "-c", "./alpha 100; OTEL_SERVICE_NAME=checkout ./beta 200; ./gamma 40"]


def values(profile, key):
    return {sample.labels.get(key) for sample in profile.samples}


def test_samples_carry_the_hosts_and_their_services_labels(oldflame, programs):
    profile = oldflame.record("--label=env=prod", "--service=first=name:alp*", *programs)
    assert values(profile, "host") == {socket.gethostname()} and values(profile, "env") == {"prod"}
    assert profile.where(comm="alpha").share(lambda s: s.labels["service_name"] == "first") > 0.9
    assert profile.where(comm="beta").share(lambda s: s.labels["service_name"] == "checkout") > 0.9


def test_rules_choose_the_processes(oldflame, programs):
    profile = oldflame.record("--include=*a", "--exclude=name:beta", *programs)
    assert values(profile, "comm") == {"alpha", "gamma"}


def briefly(profile):
    return profile.where(lambda sample: "work_briefly" in sample.names)


def test_zombies_keep_their_service_and_their_rules(oldflame, program):
    zombies = f"{program('brief')} zombies 150"
    worked = briefly(oldflame.record(
        "--exclude=cmdline:unwanted", "--", "sh", "-c",
        f"OTEL_SERVICE_NAME=kept {zombies} & {zombies} $(echo un)wanted; wait"))
    assert worked.count > 200 and values(worked, "service_name") == {"kept"}


@needs_root
@pytest.mark.parametrize("kind", ["cgroup", "cgroup2"])
def test_zombies_keep_their_cgroup(kind, oldflame, program):
    with new_cgroup(kind) as folder:
        profile = oldflame.record(
            f"--exclude=cgroup:{folder.name}", "--", "sh", "-c",
            f"{program('chain')} 100; sh -c 'echo $$ >{folder}/below/cgroup.procs; "
            f"exec {program('brief')} zombies 150'")
    assert profile.where(comm="chain").count > 50 and briefly(profile).count == 0


@needs_root
def test_a_process_is_known_though_its_sampled_threads_have_ended(oldflame, program):
    """Each process is described at its first sample, which for most is such a thread's."""
    script = f"""for _ in 1 2 3 4; do OTEL_SERVICE_NAME=kept {program("brief")} threads 99999 & done
        sleep 0.2; exec {OLDFLAME} record -F {RATE} -d 1s -o {oldflame.output}"""
    run(*OWN_PID_NAMESPACE, "sh", "-c", script, env=oldflame.env)
    worked = briefly(pprof.read(oldflame.output))
    assert worked.count > 50 and values(worked, "service_name") == {"kept"}


def test_rare_values_are_folded(oldflame, programs):
    assert values(oldflame.record("--max-label-values=2", *programs), "comm") == {
        "alpha", "beta", "[other]"}


def test_metrics_add_up_across_runs_and_pass_promtool(oldflame, programs, tmp_path):
    options = ["--metrics-file=m.prom", "--backend=dir=out name=local", '--service=a"\\\n=beta']
    for _ in range(2):
        oldflame.record(*options, *programs)
    with (tmp_path / "m.prom").open() as text:
        run("promtool", "check", "metrics", stdin=text)
    assert (tmp_path / "m.prom").stat().st_mode & 0o777 == 0o644
    metrics, profile = read_metrics(tmp_path / "m.prom"), pprof.read(*tmp_path.glob("out/*"))
    assert metrics["windows_total"] == 2 and metrics["samples_total"] == profile.count
    assert metrics["whole_samples_total"] == profile.where(lambda sample: sample.whole).count
    assert metrics['deliveries_total{backend="local",result="delivered"}'] == 2
    assert metrics['spool_profiles{backend="local"}'] == 0
    assert metrics['cpu_seconds_total{process="supervisor"}'] > 0
    assert metrics['cpu_seconds_total{process="sampler"}'] > 0
    assert metrics['resident_memory_bytes{process="supervisor"}'] > 100_000
    by_service = {name: value for name, value in metrics.items() if name.startswith("service_")}
    assert sum(by_service.values()) == profile.count
    beta = profile.where(lambda s: not s.frames[0].in_kernel, service_name='a"\\?')
    assert by_service[r'service_samples_total{service_name="a\"\\?",kind="native"}'] == beta.count


def test_damaged_totals_are_started_afresh(oldflame, tmp_path):
    options = ["--metrics-file=m.prom", "--", "true"]
    oldflame.record(*options)
    ledger = oldflame.state / "metrics.v1"
    ledger.write_bytes(ledger.read_bytes().replace(b"windows_total", b"wind{\xff"))
    oldflame.record(*options)
    assert read_metrics(tmp_path / "m.prom")["windows_total"] == 1
    assert b"wind{" not in (tmp_path / "m.prom").read_bytes()
