"""Other users for oldflame to run as, and what the tests of hosts check."""

import os
import tempfile
from pathlib import Path

import pytest

import pprof
from harness import RATE

CHAIN = ("spin", "inner", "outer", "main")
# Ids without accounts, so that they own no process but a test's.
USER, OTHER_USER = 61001, 61002
PARANOID = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
CAPABILITIES = "sys_admin,sys_ptrace,dac_read_search,syslog,ipc_lock"

needs_user_events = pytest.mark.skipif(PARANOID > 2, reason="ordinary users get no perf events")
needs_x86 = pytest.mark.skipif(os.uname().machine != "x86_64", reason="is about x86-64")


def as_user(uid=USER, capabilities=""):
    granted = ",".join(f"+{name}" for name in capabilities.split(","))
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups",
            *([f"--inh-caps={granted}", f"--ambient-caps={granted}"] if capabilities else [])]


def chain_share(profile):
    spinning = profile.where(lambda sample: "spin" in sample.names)
    assert spinning.count >= 10, profile.describe()
    return spinning.share(lambda sample: sample.has_chain(*CHAIN) and sample.whole)


def record_verbosely(oldflame, *arguments, **options):
    """Returns the profile and the messages."""
    done = oldflame("record", "-v", "-F", RATE, "-o", oldflame.output, *arguments, **options)
    assert done.returncode == 0, done.stderr
    return pprof.read(oldflame.output), done.stderr


def notes(stderr, words):
    return [line for line in stderr.splitlines() if line.startswith("oldflame:") and words in line]


def home_in(public, uid=USER, mode=0o755):
    home = Path(tempfile.mkdtemp(dir=public))
    home.chmod(mode)
    os.chown(home, uid, uid)
    return home
