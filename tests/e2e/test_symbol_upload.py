"""Frames that are named later: uploads, debuginfod, and `oldflame symbolize`."""

import contextlib
import os
import shutil
import subprocess

import pytest

import pprof
from harness import Oldflame, free_port, needs_root, run, started, wait_until
from hosts import USER
from shipping import Server, nginx
from symbols import (FULL_CHAIN, GO_CHAIN, GO_RELEASES, address_of, assert_chain, build_go,
                     build_id, build_named, by_build_id, name_addresses, split_off, write_addresses)

DEBUGINFOD = "http://127.0.0.1:8002"
UPLOAD = ["--symbolize", "remote", "--upload-symbols"]


@pytest.fixture
def elsewhere(tmp_path):
    """oldflame as on another machine, without the first one's cache."""
    (tmp_path / "elsewhere").mkdir()
    return Oldflame(tmp_path / "elsewhere")


@pytest.fixture
def store(tmp_path):
    folder = tmp_path / "store"
    folder.mkdir()
    folder.chmod(0o777)
    return folder


@contextlib.contextmanager
def debuginfod(oldflame, folder, *build_ids):
    """Serves the folder at DEBUGINFOD. It would listen on every interface, so it gets a network of
    its own. Yields the command that enters it, once the files with these build ids are served."""
    if os.geteuid() != 0:
        pytest.skip("needs root for a network namespace")
    ready = oldflame.folder / "network-is-up"
    with started("unshare", "--net", "sh", "-c", 'ip link set lo up && : > "$0" && exec "$@"',
                 ready, "debuginfod", "-F", "-d", ":memory:", folder, env=oldflame.env) as server:
        wait_until(ready.exists, "the network namespace")
        inside = ["nsenter", "--net", "--target", str(server.pid)]
        probes = [[*inside, "curl", "-sf", "-o", "/dev/null",
                   f"{DEBUGINFOD}/buildid/{digits}/debuginfo"]
                  for digits in build_ids]
        wait_until(lambda: all(subprocess.call(probe, env=oldflame.env) == 0 for probe in probes),
                   "debuginfod's scan")
        yield inside


def uploaded(store, digits):
    return store / "buildid" / digits / "debuginfo"


def mapping_of(profile, program):
    return next(mapping for mapping in profile.mappings if mapping.file == str(program))


def frames_in(profile, program):
    return [frame for s in profile.samples for frame in s.frames if frame.mapping == str(program)]


def symbolize(oldflame, source, *options, under=()):
    done = oldflame("symbolize", *options, "-o", oldflame.output, source, under=under)
    assert (done.returncode, done.stderr) == (0, "")
    return pprof.read(oldflame.output)


def stacks_by_go_tool(symbols, profile):
    """Go's build of pprof reads no build ids and no inlined calls, and must be given the file."""
    samples = pprof.read(symbols, profile, symbolize="local").samples
    return [[(frame.name, frame.line) for frame in sample.frames] for sample in samples]


def test_round_trip_through_nginx_and_debuginfod(oldflame, elsewhere, store, tmp_path):
    program = build_named(tmp_path)
    digits, port = build_id(program), free_port()
    assert_chain(oldflame.record("--symbolize", "local", "--", program), FULL_CHAIN)
    with nginx(tmp_path, f"""server {{ listen 127.0.0.1:{port}; root {store}; dav_methods PUT;
            create_full_put_path on; client_max_body_size 100m; access_log {tmp_path}/log; }}"""):
        backend = f"http=http://127.0.0.1:{port}/{{name}} method=PUT"
        for _ in range(2):
            profile = oldflame.record(*UPLOAD, "--backend", backend, "--", program)
    assert (tmp_path / "log").read_text().count(f"PUT /buildid/{digits}/debuginfo") == 1
    mapping = mapping_of(profile, program)
    assert (mapping.build_id, mapping.flags) == (digits, "")
    assert {frame.name for frame in frames_in(profile, program)} == {""}
    from_program = stacks_by_go_tool(program, oldflame.output)
    program.unlink()

    with debuginfod(oldflame, store, digits) as inside:
        named = symbolize(elsewhere, oldflame.output, "--debuginfod", DEBUGINFOD, under=inside)
    assert_chain(named, FULL_CHAIN)
    assert "[FN]" in mapping_of(named, program).flags and named.count == profile.count
    assert stacks_by_go_tool(uploaded(store, digits), oldflame.output) == from_program
    assert any([name for name, _ in stack[:2]] == ["spin", "middle"] for stack in from_program)


def upload(oldflame, store, program, *options):
    oldflame.record(*UPLOAD, "--backend", f"dir={store}", *options, "--", program)
    return uploaded(store, build_id(program))


@pytest.mark.parametrize("flags", [[], ["-m32"], ["-gz"]], ids=["plain", "32-bit", "compressed"])
def test_upload_is_valid_and_holds_no_code_or_data(oldflame, elsewhere, store, tmp_path, flags):
    if "-m32" in flags and os.uname().machine != "x86_64":
        pytest.skip("builds x86 code")
    (tmp_path / "data.c").write_text('const char key[] = "hunter2"; char pin[] = "swordfish";')
    program = build_named(tmp_path, tmp_path / "data.c", *flags)
    run("objcopy", "-O", "binary", "-j", ".text", program, tmp_path / "code")
    sent = upload(oldflame, store, program)
    for private in (b"hunter2", b"swordfish", (tmp_path / "code").read_bytes()[:64]):
        assert private in program.read_bytes() and private not in sent.read_bytes()
    run("eu-elflint", "--gnu-ld", "--debuginfo", sent)
    program.unlink()
    assert_chain(symbolize(elsewhere, oldflame.output, "--debug-dir", store), FULL_CHAIN)


def test_trimming_the_cache_spares_uploads_that_wait(oldflame, tmp_path):
    program = build_named(tmp_path)
    with Server(lambda request: 503) as server:
        backend = f"http={server.url}/{{name}} method=PUT"
        assert oldflame("record", *UPLOAD, "--backend", backend, "--", program).returncode == 75
        oldflame.record("--symbol-cache-size", 0, "--", program)
        server.answer = lambda request: 404 if request.method == "HEAD" else 201
        assert oldflame("flush", "--backend", backend).returncode == 0
    assert f"/buildid/{build_id(program)}/debuginfo" in [
        request.path for request in server.requests if request.method == "PUT"]


def test_code_is_uploaded_on_request(oldflame, store, tmp_path):
    sent = upload(oldflame, store, build_named(tmp_path), "--upload-code")
    assert "<spin>:" in run("objdump", "-d", sent)


def test_dwarf_is_left_out_of_an_upload_that_would_be_too_large(oldflame, store, tmp_path):
    program = build_named(tmp_path)
    (tmp_path / "ballast").write_bytes(bytes(2 << 20))
    run("objcopy", f"--add-section=.debug_macro={tmp_path}/ballast", program)
    sent = upload(oldflame, store, program, "--upload-size", "1M")
    assert ".debug_info" not in run("readelf", "-SW", sent)
    assert address_of(sent, "spin") == address_of(program, "spin")


def test_separate_debug_file_and_its_dwz_file_are_uploaded(oldflame, elsewhere, store, tmp_path):
    program, twin = (build_named(tmp_path, "-Wl,--build-id=uuid", name=name) for name in "ab")
    run("dwz", "-m", tmp_path / "shared.dwz", program, twin)
    debug = split_off(program, tmp_path / "a.debug", link=True)
    upload(oldflame, store, program)
    build_ids = build_id(program), build_id(tmp_path / "shared.dwz")
    for path in (program, debug, tmp_path / "shared.dwz"):
        path.unlink()
    with debuginfod(oldflame, store, *build_ids) as inside:
        named = symbolize(elsewhere, oldflame.output, "--debuginfod", DEBUGINFOD, under=inside)
    assert_chain(named, FULL_CHAIN)


@pytest.mark.parametrize("go", GO_RELEASES)
def test_stripped_go_program_is_uploaded_with_its_table(oldflame, elsewhere, store, tmp_path, go):
    program = build_go(tmp_path, go, "-ldflags=-s -w -B 0x0123456789abcdef")
    upload(oldflame, store, program)
    program.unlink()
    named = symbolize(elsewhere, oldflame.output, "--debug-dir", store)
    assert_chain(named, GO_CHAIN, "main.spin")


def test_file_named_in_part_is_left_open_for_the_backend(oldflame, store, tmp_path):
    whole = build_named(tmp_path, "-g0", name="whole")
    part = build_named(tmp_path, "-rdynamic", "-s", name="part")
    profile = oldflame.record("--upload-symbols", "--backend", f"dir={store}", "--",
                              "sh", "-c", f"{whole}; {part}")
    assert {"", "middle"} <= {frame.name for frame in frames_in(profile, part)}
    assert not any("+0x" in frame.name for frame in frames_in(profile, part))
    assert mapping_of(profile, part).flags == "" and uploaded(store, build_id(part)).exists()
    assert mapping_of(profile, whole).flags == "[FN]"
    assert not uploaded(store, build_id(whole)).exists()


def test_file_without_a_build_id_is_named_here_even_in_remote_mode(oldflame, tmp_path):
    program = build_named(tmp_path, "-Wl,--build-id=none")
    assert_chain(oldflame.record("--symbolize", "remote", "--", program), FULL_CHAIN)


def test_capture_downloads_debug_files_for_the_next(oldflame, store, tmp_path):
    program = build_named(tmp_path)
    split_off(program, store / "named.debug")
    with debuginfod(oldflame, store, build_id(program)) as inside:
        first = oldflame.record("--debuginfod", DEBUGINFOD, "--", program, under=inside)
    assert first.where(lambda sample: "spin" in sample.names).count == 0
    assert_chain(oldflame.record("--", program), FULL_CHAIN)


def test_symbolize_asks_again_for_what_was_missing_a_moment_ago(oldflame, tmp_path):
    """File times go by ticks, and about every other round begins in the tick of the miss."""
    program = build_named(tmp_path)
    split_off(program, tmp_path / "unused")
    with Server(lambda request: 404) as server:
        oldflame("record", "-o", oldflame.output, "--debuginfod", server.url, "--", program)
        [miss] = tmp_path.glob(f"state/symbols/{build_id(program)}.absent")
        for _ in range(20):
            miss.touch()
            missed_at = miss.stat().st_mtime_ns
            oldflame("symbolize", "--debuginfod", server.url, oldflame.output)
            assert miss.stat().st_mtime_ns > missed_at


def test_download_of_the_wrong_file_is_refused_and_an_outage_is_not_remembered(oldflame, store,
                                                                               tmp_path):
    program, port = build_named(tmp_path), free_port()
    served = uploaded(store, build_id(program))
    debug = split_off(program, tmp_path / "right")
    capture = ["record", "-o", oldflame.output, "--debuginfod", f"http://127.0.0.1:{port}", "--",
               program]
    done = oldflame(*capture)
    assert done.returncode == 0 and "cannot download" in done.stderr
    split_off(build_named(tmp_path, "-Dspin=wrong", name="other"), served)
    with nginx(tmp_path, f"server {{ listen 127.0.0.1:{port}; root {store}; }}"):
        assert "is not the file with that build id" in oldflame(*capture).stderr
        shutil.copy(debug, served)
        source = shutil.copy(oldflame.output, tmp_path / "in.pb.gz")
        named = symbolize(oldflame, source, "--debuginfod", f"http://127.0.0.1:{port}")
    assert named.where(lambda sample: "spin" in sample.names).count > 0


def test_symbolize_replaces_placeholders_in_place(oldflame, tmp_path):
    program = build_named(tmp_path)
    split_off(program, by_build_id(tmp_path / "debug", program))
    oldflame.record("--", program)
    assert oldflame("symbolize", "--debug-dir", "debug", oldflame.output).returncode == 0
    assert_chain(pprof.read(oldflame.output), FULL_CHAIN)


@pytest.mark.parametrize("where", [{"digits": "00" * 20}, {"digits": "../../x"}, {"start": 0x1000}],
                         ids=["other-build", "not-an-id", "runtime-addresses"])
def test_symbolize_gives_no_name_that_could_be_wrong(oldflame, tmp_path, where):
    program = build_named(tmp_path)
    address = address_of(program, "spin")
    assert name_addresses(oldflame, program, [address], **where)[address][0].name == ""
    assert pprof.read(oldflame.output).mappings[0].flags == ""


@needs_root
def test_symbolize_follows_no_other_users_link_to_our_folder(oldflame, store, tmp_path):
    write_addresses(tmp_path / "in.pb", build_named(tmp_path), [1])
    (tmp_path / "link").symlink_to(store)
    os.lchown(tmp_path / "link", USER, USER)
    done = oldflame("symbolize", "-o", "link/out.pb.gz", "in.pb")
    assert done.returncode == 1 and "cannot write link/out.pb.gz" in done.stderr
    assert not any(store.iterdir())


@pytest.mark.parametrize("arguments, status, said", [
    (["missing.pb"], 1, "cannot read missing.pb"),
    (["named"], 1, "not a usable pprof profile"),
    (["-o", "missing/out.pb.gz", "in.pb"], 1, "cannot write missing/out.pb.gz"),
    (["--debug-dir", "missing", "in.pb"], 2, "name a folder"),
    (["--debuginfod", "example", "in.pb"], 2, "http://"),
])
def test_symbolize_explains_bad_input(oldflame, tmp_path, arguments, status, said):
    write_addresses(tmp_path / "in.pb", build_named(tmp_path), [1])
    done = oldflame("symbolize", *arguments)
    assert (done.returncode, done.stderr.count("\n")) == (status, 1) and said in done.stderr
