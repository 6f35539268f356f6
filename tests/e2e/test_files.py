"""The file that was mapped is the file that is read, whatever has become of its path."""

import os
import shutil
import signal
import time

import pytest

import pprof
from attach import await_sampling, finish, recording, release, steered
from harness import OLDFLAME, build, needs_root, run
from stack_cases import CHAIN, LIBRARY

pytestmark = needs_root

# Without these the kernel refuses /proc/PID/map_files, as if it had none.
WITHOUT_MAP_FILES = ["setpriv", "--bounding-set", "-sys_admin,-checkpoint_restore"]
with_and_without_map_files = pytest.mark.parametrize(
    "under", [[], WITHOUT_MAP_FILES], ids=["map_files", "no map_files"])


def check(oldflame, *chain):
    profile = pprof.read(oldflame.output)
    assert profile.share(lambda s: s.whole and s.has_chain(*chain)) >= 0.95, profile.describe()
    assert profile.share(lambda s: any("impostor" in name for name in s.names)) == 0
    return profile


def lives(path, *flags):
    return build(path, "lives.c", "-D_GNU_SOURCE", *flags)


def delete(path, _):
    path.unlink()


def replace(path, impostor):
    os.rename(impostor, path)


@with_and_without_map_files
@pytest.mark.parametrize("change", [delete, replace])
@pytest.mark.parametrize("when", ["before", "during"])
def test_a_program_that_is_changed_while_it_runs(when, change, under, warm_oldflame, tmp_path):
    path = lives(tmp_path / "program")
    impostor = lives(tmp_path / "new", "-Dspin=impostor")
    with steered(path, "waits_then_spins", 200) as process:
        if when == "before":
            change(path, impostor)
        with recording(warm_oldflame, "-p", process.pid, under=under):
            if when == "during":
                change(path, impostor)
            finish(process)
    check(warm_oldflame, "spin", "waits_then_spins", "outer", "main")


@with_and_without_map_files
@pytest.mark.parametrize("change", [delete, replace])
def test_a_library_that_is_changed_while_it_runs(change, under, warm_oldflame, program, tmp_path):
    path = build(tmp_path / "plugin.so", "plugin.c", *LIBRARY)
    impostor = build(tmp_path / "new.so", "plugin.c", *LIBRARY, "-Dplugin_spin=impostor")
    with steered(program("lives"), "loads_then_waits", 300, path) as process:
        change(path, impostor)
        with recording(warm_oldflame, "-p", process.pid, under=under):
            finish(process)
    # Rebuilt from memory, it keeps its CFI and exported names but not its symbol table.
    check(warm_oldflame, *([] if under else ["plugin_spin"]), "plugin_entry", "use_library")


@pytest.mark.parametrize("build_id", ["sha1", "none"])
@pytest.mark.parametrize("how", ["cp new program", "rm program; cp new program",
                                 "cp -p new program"])
def test_a_program_that_is_overwritten_after_it_ran(how, build_id, warm_oldflame, tmp_path):
    """Both keep the inode's number, and the two files are of one size."""
    for name, spin in (("program", "genuine_"), ("new", "impostor")):
        build(tmp_path / name, "chain.c", f"-Dspin={spin}", f"-Wl,--build-id={build_id}")
    profile = warm_oldflame.record(
        "--", "sh", "-c", f"./program 200 & echo $! >first; wait; {how}; ./program 200")
    by_pid = {}
    for sample in profile.where(comm="program").samples:
        by_pid.setdefault(int(sample.labels["pid"]), set()).update(sample.names)
    earlier = by_pid.pop(int((tmp_path / "first").read_text()))  # pids wrap around
    (later,) = by_pid.values()
    assert "impostor" not in earlier
    assert "impostor" in later and "genuine_" not in later


def test_a_program_that_is_replaced_before_we_look(warm_oldflame, tmp_path):
    for name, spin in (("program", "genuine_"), ("new", "impostor")):
        build(tmp_path / name, "chain.c", f"-Dspin={spin}")
    script = "echo ready; read go; ./program 50; sleep 0.02; rm program; cp new program"
    with steered("sh", "-c", script, cwd=tmp_path) as process:
        with recording(warm_oldflame, "-p", process.pid) as agent:
            sampler = await_sampling(agent)
            os.kill(sampler, signal.SIGSTOP)
            finish(process)
            os.kill(sampler, signal.SIGCONT)
    profile = pprof.read(warm_oldflame.output).where(comm="program")
    assert profile.count > 30
    assert profile.share(lambda sample: "impostor" in sample.names) == 0


# Each runs ./inside/chain as /.../chain, where the host has another program at that path.
ENCLOSURES = {
    "chroot": "cp inside/chain root/$PWD/place; exec chroot root $PWD/place/chain 300",
    "mount namespace": """exec unshare -m sh -c '
        mount -t tmpfs none place; cp inside/chain place; exec place/chain 300'""",
    "mount and PID namespaces": """exec unshare -mpf --mount-proc sh -c '
        mount --bind inside place; exec place/chain 300'""",
    "user namespace": """exec unshare -Urm sh -c '
        mount -t tmpfs none place; cp inside/chain place; exec place/chain 300'""",
    "overlayfs": """exec unshare -m sh -c 'mount -t tmpfs none root; mkdir root/up root/work
        mount -t overlay -o lowerdir=inside,upperdir=root/up,workdir=root/work none place
        exec place/chain 300'""",
}


@with_and_without_map_files
@pytest.mark.parametrize("enclosure", ENCLOSURES)
def test_the_same_path_means_another_file_outside(enclosure, under, warm_oldflame, tmp_path):
    if enclosure == "overlayfs" and "overlay" not in run("cat", "/proc/filesystems"):
        pytest.skip("this kernel has no overlayfs")
    for folder in ("inside", "place", f"root/{tmp_path}/place"):
        (tmp_path / folder).mkdir(parents=True)
    build(tmp_path / "inside/chain", "chain.c", "-static")
    build(tmp_path / "place/chain", "chain.c", "-static", "-Dspin=impostor")
    with steered("sh", "-ec", f"echo ready; read go; {ENCLOSURES[enclosure]}",
                 cwd=tmp_path) as process:
        with recording(warm_oldflame, "-p", process.pid, under=under):
            finish(process)
    profile = pprof.read(warm_oldflame.output).where(comm="chain")
    assert profile.share(lambda s: s.whole and s.has_chain(*CHAIN)) >= 0.95, profile.describe()


def test_a_memfd_without_map_files(warm_oldflame, program):
    profile = warm_oldflame.record("--", program("lives"), "runs_from_memory", 300,
                                   program("chain"), under=WITHOUT_MAP_FILES)
    assert profile.share(lambda s: s.whole and s.has_chain(*CHAIN)) >= 0.95, profile.describe()


def test_a_pid_namespace_with_the_outer_proc(warm_oldflame, program):
    run("unshare", "-pf", "sh", "-c", f"""{program("chain")} 60000 & sleep 0.2
        exec {OLDFLAME} record -F 999 -d 500ms -p $! -o {warm_oldflame.output}""",
        env=warm_oldflame.env)
    check(warm_oldflame, *CHAIN)


@with_and_without_map_files
@pytest.mark.parametrize("when", ["before", "during"])
def test_odd_bytes_in_paths_and_names(when, under, warm_oldflame, program, tmp_path):
    folder = tmp_path / os.fsdecode(b"a \xff\n (deleted)")
    folder.mkdir()
    library = build(folder / "plug in.so", "plugin.c", *LIBRARY)
    path = shutil.copy(program("lives"), folder / os.fsdecode(b"li\xfe) S ves"))
    mode = "loads_then_waits" if when == "before" else "waits_then_loads"
    with steered(path, mode, 200, library) as process:
        with recording(warm_oldflame, "-p", process.pid, under=under):
            if when == "during":
                release(process)
            finish(process)
    profile = check(warm_oldflame, mode, "outer", "main")
    assert profile.where(comm="li?) S ves").count == profile.count
    assert profile.share(lambda sample: "plugin_spin" in sample.names) > 0.4


def test_a_library_that_is_cut_short_while_we_hold_it(warm_oldflame, program, tmp_path):
    """The pages that the sampler has mapped go away, and touching one raises SIGBUS."""
    library = build(tmp_path / "plugin.so", "plugin.c", *LIBRARY)
    script = f"""echo ready; read go; echo | {program("lives")} loads_then_waits 300 {library}
        read go; {program("chain")} 200; echo done; read go"""
    with steered("sh", "-c", script) as process:
        with recording(warm_oldflame, "-p", process.pid) as agent:
            sampler = await_sampling(agent)
            release(process)
            assert process.stdout.readline() == b"ready\n"
            time.sleep(0.2)
            os.kill(sampler, signal.SIGSTOP)
            time.sleep(0.05)
            os.truncate(library, 0)
            os.kill(sampler, signal.SIGCONT)
            release(process)
            assert process.stdout.readline() == b"done\n"
            assert await_sampling(agent) == sampler
    healthy = pprof.read(warm_oldflame.output).where(comm="chain")
    assert healthy.share(lambda sample: sample.has_chain(*CHAIN)) >= 0.95
