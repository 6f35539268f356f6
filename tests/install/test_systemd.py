"""Each package's whole life under a real systemd and cron, in a guest with a minimal Debian."""

import gzip
import os
import re
import shutil
from pathlib import Path

import pytest

import guest
import pprof
from harness import ROOT, build, needs_root, run
from installed import assert_right_stacks, package

pytestmark = needs_root
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "oldflame"
RELEASED = ROOT / "tests/e2e/formats/v1"
# systemd's sandboxes need a root that can be moved, which an initramfs is not.
INIT = """#!/bin/sh
/bin/busybox --install -s /bin
mkdir /debian && mount -t tmpfs -o mode=755 none /debian
tar -x -f /debian.tar -C /debian && rm /debian.tar && cp -a /extra/. /debian
exec switch_root /debian /lib/systemd/systemd --unit=test.service --show-status=no
"""
UNIT = """[Unit]
Requires=basic.target
After=basic.target
[Service]
WorkingDirectory=/out
ExecStart=/bin/sh -c 'timeout 500 sh -ex /out/script >script.log 2>&1; echo $$? >script.status; \\
    journalctl -u "oldflame*" >journal; dmesg -n 1; rm -f package.* chain; \\
    (echo results-begin; tar -c . | base64; echo results-end) >/dev/console; sleep 60'
"""
TOOLS = {"deb": "install='dpkg -i package.deb' upgrade=$install remove='dpkg --purge oldflame'",
         "rpm": "rpm='rpm --force-debian --nodeps'; install=\"$rpm -i package.rpm\" "
                "upgrade=\"$rpm --reinstall package.rpm\" remove=\"$rpm -e oldflame\""}
SCRIPT = """
await() { timeout 120 sh -c "until $1; do sleep 0.5; done"; }
main_pid() { systemctl show -p MainPID --value oldflame; }
$install
test "$(systemctl is-active oldflame)" = inactive
./chain 10000000 &
# Under emulation, a window is too short for the first naming.
oldflame record -d 2 -o /dev/null

# What an earlier release left must outlast the upgrade.
cp -r released/* /var/lib/oldflame
printf '%s\\n' duration=3s frequency=99 history-age=3650d spool-age=3650d >/etc/oldflame.conf
systemctl enable --now oldflame
test "$(systemctl is-enabled oldflame)" = enabled
await "test \\$(ls /var/lib/oldflame/history | wc -l) -gt 3"
first=$(main_pid)
echo 'label = stage=reloaded' >>/etc/oldflame.conf
systemctl reload oldflame
await "oldflame report --where stage=reloaded -o reloaded.pb.gz"
test "$(main_pid)" = "$first"
ps -e -o user=,comm= >processes
$upgrade
test "$(main_pid)" != "$first"
systemctl is-active oldflame
oldflame report --where host=db1 -o released.pb.gz
oldflame flush --backend 'dir=/out/flushed name=b'

killed=$(main_pid)
kill -KILL "$killed"
await "systemctl is-active oldflame && ! systemctl show oldflame | grep -x MainPID=$killed"
systemctl disable --now oldflame
echo 'frequency = fast' >>/etc/oldflame.conf
systemctl start oldflame
await "systemctl is-failed oldflame"

# The timer and cron as they are installed, but for how long they wait.
printf 'duration = 2s\\nlabel = stage=timer\\nhistory-age = 3650d\\n' >/etc/oldflame.conf
unit=/etc/systemd/system/oldflame-record
mkdir $unit.service.d $unit.timer.d
start=$(grep ExecStart /usr/lib/systemd/system/oldflame-record.service | sed s/4m/1s/)
printf '[Service]\\nExecStart=\\n%s\\n' "$start" >$unit.service.d/soon.conf
printf '[Timer]\\nOnActiveSec=1\\nAccuracySec=1\\n' >$unit.timer.d/soon.conf
systemctl daemon-reload
systemctl enable --now oldflame-record.timer
await "oldflame report --where stage=timer -o timer.pb.gz"
sed -i s/timer/cron/ /etc/oldflame.conf
sed 's|^\\*/10|*|; s/4m/1s/' /usr/share/doc/oldflame/oldflame.cron >/etc/cron.d/oldflame
systemctl start cron
await "oldflame report --where stage=cron -o cron.pb.gz"
rm /etc/cron.d/oldflame

kill $!
systemctl enable --now oldflame
$remove
ps -e -o stat=,comm= >left
find /etc/systemd /usr/bin /usr/lib/systemd /var/lib -maxdepth 3 -name 'oldflame*' ! -name '*.d' \\
    ! -path '/var/lib/systemd/*' >>left
"""


def debian():
    archive = CACHE / "debian-with-systemd-and-rpm.tar"
    if not archive.exists():
        if not shutil.which("debootstrap"):
            pytest.skip("needs debootstrap")
        root = guest.new_folder()
        run("debootstrap", "--variant=minbase", "--include=systemd,cron,procps,rpm", "bookworm",
            root, timeout=1800)
        run("tar", "-c", "-f", archive, "-C", root, "--exclude=./var/cache/apt",
            "--exclude=./var/lib/apt", "--exclude=./usr/share/locale", "--exclude=./dev/*", ".")
    return archive


@pytest.fixture(scope="module", params=TOOLS)
def out(request):
    files = {"/extra/out/script": TOOLS[request.param] + SCRIPT, "/init": INIT,
             "/extra/etc/systemd/system/test.service": UNIT, "/debian.tar": debian(),
             f"/extra/out/package.{request.param}": package(request.param),
             "/extra/out/chain": build(guest.new_folder() / "chain", "chain.c"),
             **{f"/extra/out/released/{path.relative_to(RELEASED)}": path
                for path in RELEASED.glob("*/*")}}
    return guest.boot("", files)


def test_every_step_succeeds(out):
    assert (out / "script.status").read_text() == "0\n", (
        (out / "script.log").read_text()[-3000:] + (out / "journal").read_text()[-3000:])
    assert re.search(r"^oldflame +oldflame-sample", (out / "processes").read_text(), re.M)
    # rpm has no purge, and leaves the history and the spool.
    kept = [] if "dpkg" in (out / "script").read_text() else ["/var/lib/oldflame"]
    assert re.findall(r"^[^Z].*oldflame.*", (out / "left").read_text(), re.M) == kept
    assert "frequency" in (out / "journal").read_text()


@pytest.mark.parametrize("name", ["reloaded", "timer", "cron"])
def test_each_way_to_run_gives_right_stacks(out, name):
    assert_right_stacks(out / f"{name}.pb.gz")


def test_what_a_release_stored_outlasts_the_upgrade(out):
    assert pprof.read(out / "released.pb.gz").count == pprof.read(*RELEASED.glob("history/*")).count
    assert {gzip.decompress(path.read_bytes()) for path in out.glob("flushed/*.pb.gz")} == {
        gzip.decompress(path.read_bytes()) for path in RELEASED.glob("spool/*")}
