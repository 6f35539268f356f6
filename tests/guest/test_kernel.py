"""oldflame's main job on the guest's kernel and glibc. cases.sh is the half that runs inside."""

import re
import statistics

import pytest

import guest
import pprof
from harness import ROOT, run
from shapes import after_start_up, is_right

LEAST_RIGHT = 0.95
# An idle host gives about 150. On a busy one, the guest's clock runs on while its CPUs wait.
LEAST_SAMPLES = 5
# By case, the callers of `spin`, innermost first. ... stands for frames of the C library.
CALLERS = {
    "plain": ["plain", "main"],
    "sized": ["sized", "main"],
    "pointers": ["sized", "main"],
    "bare": ["sized", "main"],
    "signalled": ["handler", ..., "signalled", "main"],
    "signed": ["handler", ..., "signalled", "main"],
    "kernel": ["kernel", "main"],
    "reading": ["reading", "main"],
    "library": ["library", "main"],
    "threaded": ["thread_main"],
    **dict.fromkeys(["host", "pid", "cgroup", "deleted", "http", "https"], ["plain", "main"]),
}
HARDENING = {"amd64": "-fcf-protection", "arm64": "-mbranch-protection=standard"}


@pytest.fixture(scope="module")
def out():
    folder = guest.new_folder()
    certificate, key = folder / "certificate", folder / "key"
    run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=profiles.test",
        "-keyout", key, "-out", certificate)
    # The portable binary must find the bundle where RHEL keeps it.
    bundle = {"amd64": "/etc/pki/tls/certs/ca-bundle.crt",
              "arm64": "/etc/ssl/certs/ca-certificates.crt"}[guest.ARCH]
    gaps = ["-lgaps"] if guest.ARCH == "amd64" else []
    return guest.boot((guest.HERE / "cases.sh").read_text(), {
        "/bin/shapes": guest.guest_program("shapes.c"),
        "/bin/shapes-fp": guest.guest_program("shapes.c", "-fno-omit-frame-pointer"),
        "/bin/shapes-bare": guest.guest_program("shapes.c", "-g0", "-fno-unwind-tables",
                                                "-fno-asynchronous-unwind-tables"),
        "/bin/shapes-hardened": guest.guest_program("shapes.c", HARDENING[guest.ARCH]),
        "/bin/raised": guest.guest_program("raised.c", ROOT / "agent/privilege/priority.c"),
        "/bin/servers": guest.guest_program("servers.c", "-lssl", "-lcrypto", *gaps),
        "/etc/server.pem": key.read_text() + certificate.read_text(),
        bundle: certificate,
    })


def profile_of(out, case):
    assert (out / f"{case}.status").read_text() == "0\n", (out / f"{case}.log").read_text()
    return pprof.read(out / f"{case}.pb.gz")


def has_stale_sp(out):
    return (out / "release").read_text().startswith(("2.6.", "3.10."))


@pytest.mark.parametrize("case", CALLERS)
def test_stacks_are_right(out, case):
    profile = profile_of(out, case)
    working = after_start_up(profile)
    assert working.count >= LEAST_SAMPLES, profile.describe()
    right = working.where(lambda sample: is_right(sample, CALLERS[case]))
    print(f"{case}: {right.count} of {working.count} right ({profile.count} in the profile)")
    assert right.count == working.where(lambda sample: sample.whole).count, working.describe()
    # These calls are so brief that much of the time passes before the registers are saved.
    least = 0.5 if case == "kernel" and has_stale_sp(out) else LEAST_RIGHT
    assert right.count >= least * working.count, working.describe()


def test_no_sample_is_lost(out):
    losses = {case: re.search(r"(\d+) lost", (out / f"{case}.log").read_text())[1]
              for case in CALLERS if not case.startswith("http")}
    assert set(losses.values()) == {"0"}, losses


@pytest.mark.parametrize("role", ["reader", "opener"])
def test_a_waiting_thread_gets_the_cpu_with_its_priority(out, role):
    """Otherwise it waits until something else wakes there, and meanwhile the rings fill."""
    kept_waiting_us = re.findall(rf"{role} (\d+)", (out / "raised.log").read_text())
    assert statistics.median(map(int, kept_waiting_us)) < 20000


def test_each_cpu_is_sampled_by_its_own_timer(out):
    """One program keeps each CPU busy. A timer that moved would give one of them all samples."""
    profile = profile_of(out, "each-cpu")
    first, second = (profile.where(comm=name).count for name in ("shapes", "shapes-fp"))
    print(f"each-cpu: {first} and {second} samples")
    assert first / (first + second) == pytest.approx(0.5, abs=0.15), profile.describe()


def test_frame_pointers_alone_lead_to_main(out):
    if (out / "release").read_text().startswith("2.6."):
        pytest.skip("RHEL 6 gives timer samples no frame-pointer chain")
    working = profile_of(out, "chained").where(lambda sample: "leaf" in sample.names)
    share = working.share(lambda sample: sample.has_chain("spin", "sized", "main"))
    assert share >= LEAST_RIGHT, working.describe()


def test_time_in_system_calls_has_kernel_frames_with_names(out):
    working = after_start_up(profile_of(out, "kernel"))
    share = working.share(lambda s: s.frames[0].in_kernel and s.names[0][:1] not in "[")
    assert share > 0.1, working.describe()


def test_a_stale_stack_pointer_is_mended_or_gives_no_callers(out):
    def in_read(case):
        return profile_of(out, case).where(
            lambda s: re.search("(read|iter)_zero|clear_user", names := " ".join(s.names)) and
            "load_elf_binary" not in names)

    def has_callers(sample):
        return sample.whole and sample.has_chain("call_kernel_now_and_then", "spin", "reading")

    def has_none(sample):
        return sum(not frame.in_kernel for frame in sample.frames) == 2 and not sample.whole

    def has_them_or_none(sample):
        return has_callers(sample) or has_none(sample)

    said = (out / "quick.log").read_text()
    is_stale = has_stale_sp(out)
    assert ("SP is stale" in said) == is_stale, said
    quick = has_them_or_none if is_stale else has_callers
    for case, is_due in ("reading", has_callers), ("quick", quick):
        there = in_read(case)
        assert there.count >= LEAST_SAMPLES and there.share(is_due) == 1, there.describe()


def test_kernel_threads_have_their_names_and_only_kernel_frames(out):
    profile = profile_of(out, "kthreads")
    threads = profile.where(comm="khugepaged")
    assert threads.count >= LEAST_SAMPLES, profile.describe()
    assert all(frame.in_kernel for s in threads.samples for frame in s.frames), threads.describe()


def test_idle_time_is_left_out(out):
    others = profile_of(out, "idle").where(lambda s: not s.comm.startswith("oldflame"))
    assert others.cpu_seconds < 0.5, others.describe()  # of 2 s
    idle_task = others.where(lambda s: {"cpu_idle", "do_idle", "cpu_startup_entry"} & set(s.names))
    assert all(re.search("irq|interrupt|sysvec|smp_call|ttwu", " ".join(sample.names), re.I)
               for sample in idle_task.samples), idle_task.describe()


def test_interrupts_of_an_idle_cpu_are_shown(out):
    profile = profile_of(out, "softirq")
    idle_task = profile.where(comm="swapper")
    assert idle_task.count >= LEAST_SAMPLES, profile.describe()
    # The scheduler's softirq does real work in idle_cpu and _nohz_idle_balance.
    idling = idle_task.where(lambda s: re.search("halt|idle", s.names[0]) and
                             not {"__do_softirq", "handle_softirqs"} & set(s.names[1:]))
    assert idling.count == 0, idling.describe()
    if not (out / "release").read_text().startswith("2.6."):  # which gives no callers
        # A late emulated timer fires as interrupts come back on, before the softirq's handler.
        assert idle_task.share(lambda s: "softirq" in " ".join(s.names)) > 0.5, idle_task.describe()
        assert idle_task.where(lambda s: "net_rx_action" in s.names).count >= 5
    assert {sample.comm for sample in profile_of(out, "softirq-excluded").samples} <= {"shapes", ""}


def test_a_cgroup_leaves_out_other_processes(out):
    assert {sample.comm for sample in profile_of(out, "cgroup").samples} == {"shapes-fp"}


def test_a_certificate_for_another_name_is_refused(out):
    assert (out / "impostor.status").read_text() == "75\n"
    assert "other.test" in (out / "impostor.log").read_text()
    assert not (out / "impostor.pb.gz").exists()


def test_the_kernel_has_no_complaint_about_us(out):
    messages = (out / "dmesg.log").read_text()
    after_boot = messages[messages.rindex("Freeing unused kernel"):]
    assert not any(word in after_boot for word in ("perf_", "BUG", "segfault")), after_boot
