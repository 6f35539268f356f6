"""The RPM and the .deb of `make rpm deb`, which are looked for beside the portable binary."""

import re
import subprocess

import pytest

from harness import OLDFLAME, build, needs_root, run
from installed import assert_right_stacks, package

UNITS = "usr/lib/systemd/system"
FILES = {
    "/etc/oldflame.conf", "/usr/bin/oldflame", f"/{UNITS}/oldflame.service",
    f"/{UNITS}/oldflame-record.service", f"/{UNITS}/oldflame-record.timer",
    "/usr/share/bash-completion/completions/oldflame", "/usr/share/doc/oldflame/oldflame.cron",
    "/usr/share/doc/oldflame/third-party/LGPL-3", "/usr/share/man/man1/oldflame.1.gz",
    "/usr/share/man/man5/oldflame.conf.5.gz", "/var/lib/oldflame",
    "/usr/include/oldflame_span.h",
}
# Check a directive against systemd 219's manual before adding it.
KNOWN_TO_SYSTEMD_219 = {
    "After", "CapabilityBoundingSet", "Description", "Documentation", "ExecReload", "ExecStart",
    "KillMode", "NoNewPrivileges", "OnCalendar", "PrivateDevices", "ProtectHome", "ProtectSystem",
    "Restart", "RestartPreventExitStatus", "RestartSec", "RestrictAddressFamilies",
    "SuccessExitStatus", "SystemCallArchitectures", "Type", "UMask", "WantedBy",
}
# A throwaway copy of this host: its files under an overlay, no other process and no network.
SANDBOX = """
mount -t tmpfs none layers && mkdir layers/upper layers/work layers/root
mount -t overlay -o lowerdir=/,upperdir=layers/upper,workdir=layers/work none layers/root
mount -t proc proc layers/root/proc
mount -t tmpfs none layers/root/run && mkdir layers/root/run/lock
for folder in /dev /sys; do mount --rbind $folder layers/root$folder; done
mount --bind shared layers/root/mnt
exec chroot layers/root env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin sh -exc "cd /mnt; $0"
"""


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deb")
    run("dpkg-deb", "--extract", package("deb"), folder)
    return folder


def in_sandbox(folder, script):
    """Runs a script that has the packages and `chain` in its folder, which is returned."""
    (folder / "layers").mkdir()
    shared = folder / "shared"
    shared.mkdir()
    build(shared / "chain", "chain.c")
    for suffix in ("deb", "rpm"):
        (shared / f"oldflame.{suffix}").write_bytes(package(suffix).read_bytes())
    run("unshare", "--mount", "--pid", "--net", "--fork", "--kill-child", "sh", "-ec", SANDBOX,
        script, cwd=folder)
    return shared


def test_the_rpm_has_its_files_and_suits_rhel_6():
    def query(*options):
        return run("rpm", "-qp", *options, package("rpm")).splitlines()
    assert FILES | {"/etc/rc.d/init.d/oldflame"} <= set(query("--list"))
    assert query("--configfiles") == ["/etc/oldflame.conf"]
    assert query("--queryformat", "%{PAYLOADCOMPRESSOR}") == ["gzip"]
    assert set(query("--queryformat", "[%{FILEUSERNAME}\n]")) == {"root"}
    met_by_rhel_6 = (r"/bin/sh$|/usr/sbin/useradd$|config\(oldflame|lib(c|dl|m|pthread|rt)\.so|"
                     r"ld-linux-x86-64\.so|"
                     r"rtld\(GNU_HASH|rpmlib\((CompressedFileNames|FileDigests|PayloadFilesHave)")
    assert not [need for need in query("--requires") if not re.match(met_by_rhel_6, need)]


def test_the_deb_has_its_files_and_the_portable_binary(tree):
    assert not [name for name in FILES | {"/etc/init.d/oldflame"} if not (tree / name[1:]).exists()]
    assert (tree / "usr/bin/oldflame").read_bytes() == OLDFLAME.read_bytes()


def test_the_checksums_are_those_of_the_packages():
    listing = OLDFLAME.parent / f"oldflame-{run(OLDFLAME, '--version').split()[-1]}.sha256"
    assert set(run("sha256sum", "-c", listing, cwd=listing.parent).splitlines()) == {
        f"{path.name}: OK" for path in (OLDFLAME, package("deb"), package("rpm"))}


def test_the_config_has_every_option_and_only_real_ones(tree, tmp_path):
    def complaint(path):
        return subprocess.run([OLDFLAME, "config", "-c", path], capture_output=True,
                              text=True).stderr
    config = tree / "etc/oldflame.conf"
    assert complaint(config) == "" and not re.search(r"^[^#\n]", config.read_text(), re.M)
    lines = dict(re.findall(r"^# .+\n#(\S+) = (.+)", config.read_text(), re.M))
    settings, flags_only = run(OLDFLAME, "--help").split("\nReports")
    options = re.findall(r"^  (?:-., )?--(\S+)", settings, re.M)
    assert "--since" in flags_only and "backend" in lines and set(lines) == \
        set(options) - {"config"}
    trial = tmp_path / "trial.conf"
    for key in [*lines, "no-such-key"]:
        trial.write_text(f"{key} = {lines.get(key)}\n")
        assert ("unknown key" in complaint(trial)) == (key not in lines)
    trial.write_text("\n".join(re.findall(r"^#   (\w+ = .*)", config.read_text(), re.M)))
    assert "profiles.example.com" in run(OLDFLAME, "config", "-c", trial)


def test_the_units_use_only_what_systemd_219_knows(tree):
    text = "".join(unit.read_text() for unit in (tree / UNITS).iterdir())
    assert set(re.findall(r"^(\w+)=", text, re.M)) == KNOWN_TO_SYSTEMD_219
    assert not re.search("CAP_(PERFMON|BPF|CHECKPOINT_RESTORE)|=strict|^Exec\\w+=[^/]", text, re.M)


@pytest.mark.parametrize("line, expected", [
    ("rec", ["record"]), ("record --freq", ["--frequency"]), ("flush --freq", []),
    ("record --unwind ", ["auto", "dwarf", "fp"]), ("run --unwind = d", ["dwarf"]),
    ("record -o ", []), ("record -- unshar", ["unshare"]),
])
def test_bash_completes(tree, line, expected):
    script = ('. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _oldflame "$1"; '
              'echo "${COMPREPLY[@]}"')
    offered = run("bash", "-c", script, tree / "usr/share/bash-completion/completions/oldflame",
                  OLDFLAME, *line.split(" "))
    assert sorted(set(offered.split())) == expected


@needs_root
def test_the_deb_installs_runs_and_purges(tmp_path):
    shared = in_sandbox(tmp_path, r"""
        dpkg -i oldflame.deb
        test "$(id -u oldflame)" -lt 1000
        test "$(stat -c %U:%a /var/lib/oldflame)" = root:700
        test "$(stat -c %U:%a /etc/oldflame.conf)" = root:600
        /etc/init.d/oldflame status && exit 1 || test $? = 3
        systemd-analyze verify --man=no /usr/lib/systemd/system/oldflame* >verify.log 2>&1

        # As the timer would run it, but for the delay.
        unit=/usr/lib/systemd/system/oldflame-record.service
        allowed=$(grep -o 'CAP_[A-Z_]*' $unit | sed 's/CAP_/,+/' | tr -d '\n' | tr A-Z a-z)
        command=$(sed -n s/ExecStart=//p $unit)
        as_timer="setpriv --no-new-privs --bounding-set=-all$allowed $command"
        ./chain 100000 &
        $as_timer --random-delay 0 -d 1 -F 999
        mv /var/lib/oldflame/history/*.pb.gz timer.pb.gz
        sh -c "$(sed -n 's/^[^#].* root //p' /usr/share/doc/oldflame/oldflame.cron) \
            --random-delay 0 -d 1 -F 999" >cron.log 2>&1
        cp /var/lib/oldflame/history/*.pb.gz cron.pb.gz

        echo 'frequency = fast' >>/etc/oldflame.conf
        /etc/init.d/oldflame start && exit 1 || test $? = 6
        printf 'frequency = 999\nbackend = dir=/var/tmp/profiles\n' >/etc/oldflame.conf
        install -d -o oldflame /var/tmp/profiles
        /etc/init.d/oldflame start
        /etc/init.d/oldflame status
        ps -e -o user=,comm= >processes
        before=$(cat /var/run/oldflame.pid)
        dpkg -i oldflame.deb
        test "$(cat /var/run/oldflame.pid)" != "$before"
        /etc/init.d/oldflame reload
        dpkg --purge oldflame
        cp "$(find /var/tmp/profiles -name '*.pb.gz' | sort | head -1)" service.pb.gz
        ps -e -o stat=,comm= >left
        find /etc /usr/bin /usr/lib/systemd /var/lib -maxdepth 2 -name 'oldflame*' >>left
    """)
    for name in ("timer", "cron", "service"):
        assert_right_stacks(shared / f"{name}.pb.gz")
    assert "oldflame" not in (shared / "verify.log").read_text()
    assert (shared / "cron.log").read_text() == ""
    assert re.search(r"^oldflame +oldflame", (shared / "processes").read_text(), re.M)
    assert not re.search(r"^[^Z].*oldflame", (shared / "left").read_text(), re.M)


@needs_root
def test_the_rpm_installs_runs_and_is_removed(tmp_path):
    shared = in_sandbox(tmp_path, """
        rm -f /usr/bin/systemctl && install /dev/null /usr/bin/systemctl
        rpm --force-debian --nodeps -i oldflame.rpm
        test ! -e /etc/rc.d/init.d/oldflame
        rpm --force-debian -e oldflame
        rm /usr/bin/systemctl
        rpm --force-debian --nodeps -i oldflame.rpm
        id oldflame
        oldflame record -F 999 -- ./chain
        /etc/rc.d/init.d/oldflame start
        rpm --force-debian -e oldflame
        test ! -e /usr/bin/oldflame
        test ! -e /etc/rc.d/init.d/oldflame
        ps -e -o stat=,comm= >left
    """)
    assert_right_stacks(shared / "oldflame.pb.gz")
    assert not re.search(r"^[^Z].*oldflame", (shared / "left").read_text(), re.M)
