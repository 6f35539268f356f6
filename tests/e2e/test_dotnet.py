""".NET's stacks beside its own StackTrace."""

import functools
import re
import subprocess

import pytest

import pprof
from dotnet import QUIET, compile_for, hosts
from harness import OWN_PID_NAMESPACE, PROGRAMS, needs_root, started
from languages import (DOTNET, assert_right, garble_reads, own_frames, profile_paths, script_of,
                       stacks_of, taking_paths)

pytestmark = needs_root
each_host = pytest.mark.parametrize("host", hosts(), ids=lambda host: host.parents[2].name)
# The code must stay as it was when it printed its backtraces.
OPTIMIZED = ["DOTNET_TieredCompilation=0"]
UNOPTIMIZED = ["DOTNET_TC_BackgroundWorkerTimeoutMs=0", "DOTNET_TC_CallCounting=0",
               "DOTNET_TC_CallCountingDelayMs=0xffffff", "DOTNET_TC_QuickJitForLoops=1"]


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return functools.cache(lambda host, debug="portable": compile_for(
        host, script_of(DOTNET), tmp_path_factory.mktemp("dotnet"), debug))


@each_host
@pytest.mark.parametrize("settings, debug", [(OPTIMIZED, "portable"), (UNOPTIMIZED, "embedded")],
                         ids=["optimized", "first tier"])
def test_stacks_are_those_of_the_backtraces(warm_oldflame, paths, host, settings, debug):
    profile, traces = profile_paths(warm_oldflame, DOTNET, *QUIET, *settings, host,
                                    script=paths(host, debug))
    assert_right(profile, traces, DOTNET)
    assert {frame.file for s in profile.samples for frame in own_frames(s, DOTNET)
            if frame.name.startswith("Demo.")} == {str(script_of(DOTNET))}
    called_back = profile.where(lambda s: "Demo.Paths.callback" in s.names)
    assert called_back.share(lambda s: "libc.so" in s.frames[
        s.names.index("Demo.Paths.callback") + 1].mapping) > 0.95, called_back.describe()


@pytest.mark.alone
@each_host
def test_a_busy_program_as_it_warms_up(warm_oldflame, tmp_path, host):
    program = compile_for(host, PROGRAMS / "orders.cs", tmp_path)
    with started(*QUIET, host, program, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        profile = warm_oldflame.record("-d", "2s", "--symbolize", "remote", "-p", process.pid)
    assert profile.share(lambda s: s.whole) > 0.99, profile.where(lambda s: not s.whole).describe()
    managed = profile.where(lambda s: bool(own_frames(s, DOTNET)))
    unnamed = managed.where(lambda s: any(
        frame.name == "[unknown]" or re.search(r"\.dll$|doublemapper|anon", frame.mapping)
        for frame in s.frames))
    assert unnamed.count <= managed.count / 100, unnamed.describe()
    in_json = managed.where(lambda s: "System.Text.Json.JsonSerializer.Serialize" in s.names)
    assert in_json.count > managed.count / 20, stacks_of(managed, DOTNET)
    assert in_json.share(lambda s: ("Orders+<Handle>d__0.MoveNext", 15) in
                         [(frame.name, frame.line) for frame in s.frames]) > 0.95, \
        stacks_of(in_json, DOTNET)


@each_host
def test_waits_in_a_container(warm_oldflame, tmp_path, host):
    """Its files are where only it sees them, and doctor names it."""
    (tmp_path / "nap.cs").write_text("""using System.Runtime.CompilerServices; class Naps {
        [MethodImpl(MethodImplOptions.NoInlining)]
        static int Nap() { System.Threading.Thread.Sleep(20); return 1; }
        static void Main() { System.Console.WriteLine(); for (;;) Nap(); } }""")
    compile_for(host, tmp_path / "nap.cs", tmp_path)
    (tmp_path / "inside").mkdir()
    script = (f"unshare --mount sh -c 'mount -t tmpfs none inside; mv program.* inside; "
              f"exec {' '.join(QUIET)} {host} inside/program.dll' >out & "
              'until test -s out; do sleep 0.05; done; "$@" doctor >said; '
              f'"$@" record --event off-cpu -d 1s --symbolize remote -o {warm_oldflame.output}')
    done = warm_oldflame(under=[*OWN_PID_NAMESPACE, "sh", "-c", script, "-"])
    assert done.returncode == 0, done.stderr
    assert re.search(r"\.NET \d+\.0: managed frames",
                     " ".join((tmp_path / "said").read_text().split()))
    naps = pprof.read(warm_oldflame.output).where(
        lambda s: ("Naps.Nap", 3) in [(frame.name, frame.line) for frame in s.frames])
    assert naps.total("off_cpu") > 0.8e9


@each_host
def test_the_pdb_of_another_build_gives_no_lines(warm_oldflame, tmp_path, paths, host):
    program = compile_for(host, PROGRAMS / "orders.cs", tmp_path)
    program.with_suffix(".pdb").write_bytes(paths(host).with_suffix(".pdb").read_bytes())
    with started(*QUIET, host, program, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        profile = warm_oldflame.record("-d", "500ms", "--symbolize", "remote", "-p", process.pid)
    frames = [frame for s in profile.samples for frame in s.frames if frame.name[:6] == "Orders"]
    assert frames and not any(frame.line or frame.file for frame in frames)


@each_host
def test_garbled_memory_is_survived(warm_oldflame, paths, host):
    garble_reads(warm_oldflame)
    with taking_paths(DOTNET, *QUIET, host, script=paths(host)) as (process, _):
        profile = warm_oldflame.record("-F", 2999, "-d", "700ms", "--symbolize", "remote", "-p",
                                       process.pid)
    assert profile.count > 100 and "libcoreclr" in str(profile.mappings)
