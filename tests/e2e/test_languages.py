"""Each language's stacks beside its own backtraces, and what all of them have in common."""

import contextlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import pprof
from harness import (OWN_PID_NAMESPACE, PROGRAMS, ROOT, build, free_port, needs_root, run, started,
                     wait_until)
from hosts import USER, as_user, home_in, needs_user_events
from languages import (LANGUAGES, LUAJIT, NODE, PERL, PHP, PYTHON, RUBY, Judge, assert_right,
                       garble_reads, interpreters, label_of, own_frames, profile_paths, requests_to,
                       script_of, stacks_of, taking_paths)
from shortfall import falls_short

pytestmark = needs_root
pytest_plugins = ["host_fixtures"]

JIT = ["-d", "opcache.enable_cli=1", "-d", "opcache.jit_buffer_size=16M", "-d"]
MODES = {
    PHP: {"opcache": ["-d", "opcache.enable_cli=1", "-d", "opcache.optimization_level=0"],
          "tracing JIT": [*JIT, "opcache.jit=tracing"],
          "function JIT": [*JIT, "opcache.jit=function"]},
    RUBY: {"YJIT": ["--yjit"]},
    LUAJIT: {"interpreted": ["-joff"]},
    NODE: {"interpreted": ["--jitless"],
           "baseline": ["--always-sparkplug", "--no-opt", "--max-lazy"]},
}


def cases(modes=lambda language: {"": []}, languages=LANGUAGES):
    return pytest.mark.parametrize("language, command", [
        pytest.param(language, [program, *flags], id=f"{label_of(program)} {mode}".strip())
        for language in languages for program in interpreters(language)
        for mode, flags in modes(language).items()])


def with_opcache(command):
    """conda-forge's builds load no extension by themselves."""
    library = [*command[0].parents[1].glob("lib/php/extensions/*/opcache.so")]
    return [command[0], "-d", f"zend_extension={library[0]}", *command[1:]] if library else command


def skip_unless_it_has_mode(language, command):
    if language is RUBY and "--yjit" in command and "YJIT" not in subprocess.run(
            [*command, "-v"], capture_output=True, text=True).stdout:
        pytest.skip("this Ruby was built without YJIT")
    if language is PHP and command[1:] and "OPcache" not in run(*with_opcache(command), "-v"):
        pytest.skip("this PHP has no opcache")
    if language is PHP and "opcache.jit_buffer_size=16M" in command and run(
            *with_opcache(command), "-r", 'echo opcache_get_status()["jit"]["on"] ?? "";') != "1":
        pytest.skip("this PHP has no JIT")


def record_paths(request, oldflame, language, command):
    if language is NODE and "--jitless" not in command and int(run(command[0], "-v")[1:3]) >= 24:
        request.applymarker(falls_short("Maglev records no positions in 24, and a wrong line for "
                                        "some inlined calls in 26"))
    skip_unless_it_has_mode(language, command)
    command = with_opcache(command) if language is PHP and command[1:] else command
    return profile_paths(oldflame, language, *command)


@cases(lambda language: {"": [], **MODES.get(language, {})})
def test_stacks_are_those_of_the_backtraces(request, warm_oldflame, language, command):
    profile, traces = record_paths(request, warm_oldflame, language, command)
    assert_right(profile, traces, language)
    plain = profile.where(lambda s: [f.name for f in own_frames(s, language)][:1] in
                          (["plain"], ["main::plain"]))
    assert {own_frames(s, language)[0].file for s in plain.samples} == {str(script_of(language))}

    def has_c_between(sample):
        """The callback and the function that gave it to C are kept apart by that C."""
        places = [at for at, frame in enumerate(sample.frames)
                  if re.search("callback|through_?[cC]$", frame.name)
                  and frame.mapping == language.mapping]
        return any(frame.mapping.startswith("/") for frame in sample.frames[places[0]:places[-1]])
    called_back = profile.where(lambda s: any(f.name.endswith("callback")
                                              for f in own_frames(s, language)))
    assert called_back.share(has_c_between) > 0.95, called_back.describe()


@pytest.mark.alone
@cases()
def test_at_twice_the_cpus(request, warm_oldflame, language, command):
    with contextlib.ExitStack() as stack:
        for _ in range(2 * os.cpu_count() - 1):
            stack.enter_context(taking_paths(language, *command))
        assert_right(*record_paths(request, warm_oldflame, language, command), language)


@needs_user_events
def test_an_ordinary_users_late_reads_give_python_no_wrong_caller(users_oldflame):
    with contextlib.ExitStack() as stack:
        for _ in range(3):
            process, traces = stack.enter_context(
                taking_paths(PYTHON, *as_user(), "/usr/bin/python3"))
        profile = users_oldflame.record("-d", "4s", "-F", 1999, "--symbolize", "remote", "-p",
                                        process.pid, under=as_user())
    wrong = profile.where(Judge(PYTHON, traces).is_wrong)
    assert profile.where(stack="inferred").count > 0 and not wrong.count, stacks_of(wrong, PYTHON)


WAITS = {
    PHP: "<?php function nap() { usleep(20000); } function grow() { static $all = array(); "
         "$all[] = str_repeat('x', 300000); } while (true) { nap(); grow(); }",
    RUBY: "def nap; sleep 0.02; end; def grow; ($all ||= []) << 'x' * 300000; end; "
          "loop { nap; grow }",
    PERL: "sub nap { select undef, undef, undef, 0.02 } my @all; "
          "sub grow { push @all, 'x' x (300000 + @all) } nap(), grow() while 1",
    PYTHON: "import time\nall = []\ndef nap(): time.sleep(0.02)\n"
            "def grow(): all.append(b'x' * (300000 + len(all)))\nwhile True: nap(); grow()",
    LUAJIT: "local ffi, all = require 'ffi', {} ffi.cdef 'int usleep(int);' "
            "function nap() ffi.C.usleep(20000) end "
            "function grow() all[#all + 1] = ffi.new('char[?]', 300000) end "
            "jit.off(grow) while true do nap() grow() end",
    NODE: "const all = [], cell = new Int32Array(new SharedArrayBuffer(4)); "
          "function nap() { Atomics.wait(cell, 0, 0, 20); } "
          "function grow() { all.push(Buffer.alloc(300000, 1)); } for (;;) { nap(); grow(); }",
}


@cases()
@pytest.mark.alone
def test_waits_and_memory_have_its_frames(warm_oldflame, tmp_path, language, command):
    """Its bursts of faults take a sanitized reader near its share of a CPU."""
    (tmp_path / "script").write_text(WAITS[language])
    with started(*command, tmp_path / "script") as process:
        status = Path(f"/proc/{process.pid}/status")
        wait_until(lambda: int(re.search(r"\nvoluntary_ctxt_switches:\s*(\d+)",
                                         status.read_text())[1]) > 20,
                   "it to have begun")
        profile = warm_oldflame.record("--event", "off-cpu,memory", "-d", "1500ms", "-F", 9999,
                                       "--symbolize",
                                       "remote", "-p", process.pid)
    prefix = "main::" if language is PERL else ""
    assert profile.total("off_cpu", prefix + "nap") > 0.8e9, profile.describe()
    assert profile.total("memory_growth",
                         prefix + "grow") > 0.7 * profile.total("memory_growth") > 0, (
        profile.describe())


@cases(languages=[PHP, RUBY, PERL, NODE, LUAJIT])
def test_under_any_name_in_a_container(warm_oldflame, tmp_path, language, command):
    """doctor names it too."""
    if "TEST_RUNTIMES" in os.environ:
        pytest.skip("these find their libraries by their own path")
    program = tmp_path / "application"
    program.touch()
    script = (f"mount --bind {command[0].resolve()} {program}; "
              f"{program} {script_of(language)} >out & "
              'until grep -q "^$" out; do sleep 0.05; done; "$@" doctor >said; '
              '"$@" record -F 499 -d 3s '
              f"--symbolize remote -o {warm_oldflame.output}")
    done = warm_oldflame(under=[*OWN_PID_NAMESPACE, "sh", "-c", script, "-"])
    assert done.returncode == 0, done.stderr
    assert re.search(r"\(\w+\): \w+ \d+\.\d+: \w+ frames with lines",
                     " ".join((tmp_path / "said").read_text().split()))
    profile = pprof.read(warm_oldflame.output).where(lambda s: not s.comm.startswith("oldflame") and
                                                     "[outside]" not in s.names)
    assert profile.share(lambda s: bool(own_frames(s, language))) > 0.7, profile.describe()


@cases(languages=[PHP, RUBY, PERL, NODE, LUAJIT])
def test_garbled_memory_is_survived(warm_oldflame, language, command):
    garble_reads(warm_oldflame)
    with taking_paths(language, *command) as (process, traces):
        profile = warm_oldflame.record("-F", 2999, "-d", os.environ.get("TEST_GARBLING", "700ms"),
                                       "--symbolize", "remote", "-p", process.pid)
    assert profile.share(lambda s: bool(own_frames(s, language))) > 0.1
    assert profile.share(Judge(language, traces).is_right) < 0.97


def test_an_unknown_version_is_native_with_one_message(warm_oldflame, tmp_path):
    source = tmp_path / "future.c"
    source.write_text("""#include "burn.h"
        const int ruby_api_version[] = {9, 9, 0};
        OWN_FRAME void rb_str_format(void) { burn_ms(200); }
        int main(void) { rb_str_format(); return 0; }""")
    ruby = build(tmp_path / "ruby9", source, "-I.")
    done = warm_oldflame("record", "-v", "-o", warm_oldflame.output, "--", "sh", "-c",
                         f"{ruby}; {ruby}")
    assert done.stderr.count("Ruby 9.9, which is not supported") == 1, done.stderr
    assert pprof.read(warm_oldflame.output).share(lambda s: s.has_chain("rb_str_format",
                                                                        "main")) >= 0.9


def headers_of(language, program):
    if language is PERL:
        return run(program, "-MConfig", "-e",
                   'print "-I$Config{archlibexp}/CORE $Config{ccflags}"').split()
    if language is RUBY:
        version = run(program, "-e", "print RUBY_VERSION[0, 3]")
        source = Path(os.environ.get("TEST_RUBY_SOURCES", "/nonexistent")) / version
        if not source.is_dir():
            pytest.skip(
                "Ruby installs no vm_core.h; TEST_RUBY_SOURCES/VERSION is to hold its source")
        return [f"-I{source}",
                *run(program, "-rrbconfig", "-e", 'print %w[rubyhdrdir rubyarchhdrdir].map '
                     '{ |name| "-I" + RbConfig::CONFIG[name] }.join(" ")').split()]
    if not (config := program.with_name("php-config")).exists():
        pytest.skip("this PHP's headers are not installed")
    return run(config, "--includes").split()


@cases(languages=[PHP, RUBY, PERL])
def test_offsets_are_those_of_the_headers(tmp_path, language, command):
    (tmp_path / "xlocale.h").touch()  # which older Perls were configured with
    flags = [flag for flag in headers_of(language, command[0]) if flag[:2] in ("-I", "-D")]
    program = build(tmp_path / "layout", f"{language.name}_layout.c", "-w", "-D_GNU_SOURCE", *flags,
                    f"-I{ROOT}", f"-I{tmp_path}", "-ffunction-sections", "-Wl,--gc-sections")
    table = (ROOT / f"runtimes/{language.name}/layout.c").read_text()
    assert " ".join(run(program).split()) in " ".join(table.split())


def write_pages(folder):
    for page in ("left", "rite"):
        (folder / f"{page}.php").write_text(
            f"<?php function {page}_leaf() {{ for ($i = 0; $i < 300; $i++) "
            "preg_match('/(a|b)+c/', str_repeat('ab', 40)"
            f" . 'xc'); }}\nfunction {page}() {{ {page}_leaf(); }}\n{page}(); echo 'done';")


def assert_is_in_pages(profile):
    in_php = profile.where(lambda s: len(own_frames(s, PHP)) > 2)
    assert in_php.count > 0.6 * profile.count and in_php.share(lambda s: s.whole) > 0.95, \
        profile.describe()
    assert {tuple((f.name, Path(f.file).stem) for f in own_frames(s, PHP)[-3:])
            for s in in_php.samples} == {
        ((f"{page}_leaf", page), (page, page), ("{main}", page)) for page in ("left", "rite")}


def test_mod_php(warm_oldflame, public):
    modules, folder, port = Path("/usr/lib/apache2/modules"), home_in(public), free_port()
    write_pages(folder)
    (folder / "httpd.conf").write_text(f"""
        LoadModule mpm_prefork_module {modules}/mod_mpm_prefork.so
        LoadModule authz_core_module {modules}/mod_authz_core.so
        LoadModule php_module {[*modules.glob("libphp*.so")][0]}
        ServerName localhost
        Listen 127.0.0.1:{port}
        User #{USER}
        Group #{USER}
        ErrorLog log
        PidFile pid
        DocumentRoot {folder}
        SetHandler application/x-httpd-php""")
    with started("/usr/sbin/apache2", "-X", "-d", folder, "-f", "httpd.conf") as server, \
            requests_to(port, "/left.php", "/rite.php"):
        assert_is_in_pages(warm_oldflame.record("-d", "1500ms", "--symbolize", "remote", "-p",
                                                server.pid))


@pytest.mark.parametrize("opcache, in_a_row", [(0, 1), (1, 1), (1, 25)])
def test_php_fpm_behind_nginx(warm_oldflame, tmp_path, opcache, in_a_row):
    """Each page's code takes the very addresses that the other's had; with opcache, its {main}."""
    fpm = [*Path("/usr/sbin").glob("php-fpm*")][0]
    write_pages(tmp_path)
    port, inner = free_port(), tmp_path / "fpm.sock"
    (tmp_path / "fpm.conf").write_text(
        f"[global]\nerror_log = {tmp_path}/fpm.log\n[pool]\nlisten = {inner}\n"
        "pm = static\npm.max_children = 1\n")
    (tmp_path / "nginx.conf").write_text(f"""user root; daemon off; pid {tmp_path}/pid; events {{}}
        http {{ access_log off; server {{ listen 127.0.0.1:{port}; location / {{
        fastcgi_pass unix:{inner};
        fastcgi_param REQUEST_METHOD GET; fastcgi_param SCRIPT_FILENAME {tmp_path}$uri; }} }} }}""")
    with started(fpm, "-FRy", tmp_path / "fpm.conf", "-d", f"opcache.enable={opcache}", "-d",
                 "opcache.file_update_protection=0") as pool, \
            started(shutil.which("nginx") or
                    "/usr/sbin/nginx", "-e", "stderr", "-c", tmp_path / "nginx.conf"):
        wait_until(inner.exists, "the pool")
        with requests_to(port, *["/left.php"] * in_a_row, *["/rite.php"] * in_a_row):
            worker = wait_until(lambda: Path(
                f"/proc/{pool.pid}/task/{pool.pid}/children").read_text().strip(), "a worker")
            profile = warm_oldflame.record("-d", "1500ms", "--symbolize", "remote", "-p", worker)
    assert_is_in_pages(profile)


SERVERS = {
    RUBY: ("-rwebrick", "-e",
           "def page; (1..3000).map(&:to_s).join(' '); end; server = WEBrick::HTTPServer.new("
           "Port: ARGV[0], BindAddress: '127.0.0.1', AccessLog: [], "
           "Logger: WEBrick::Log.new(nil, 0)); "
           "server.mount_proc('/') { |_, reply| reply.body = page }; server.start"),
    NODE: ("-e",
           "function page() { return Array.from({ length: 6000 }, (_, n) => `${n}!`).join(' '); } "
           "require('http').createServer((_, reply) => reply.end(page()))"
           ".listen(process.argv[1], '127.0.0.1')"),
}


@cases(languages=SERVERS)
def test_a_web_server(warm_oldflame, language, command):
    if language is RUBY and subprocess.run([*command, "-rwebrick", "-e", ""],
                                           capture_output=True).returncode:
        pytest.skip("this Ruby has no WEBrick")
    port = free_port()
    with started(*command, *SERVERS[language], port) as server, requests_to(port, "/"):
        profile = warm_oldflame.record("-d", "1500ms", "--symbolize", "remote", "-p", server.pid)
    outer = {RUBY: "service", NODE: "parserOnHeadersComplete"}[language]
    in_page = profile.where(lambda s: "page" in s.names)
    assert in_page.count > 0.1 * profile.count, profile.describe()
    assert in_page.share(lambda s: s.whole and outer in s.names and
                         "[unknown]" not in s.names) > 0.95, in_page.describe()
    assert profile.share(lambda s: s.whole) > 0.98, profile.where(lambda s: not s.whole).describe()


@cases(languages=[PERL])
def test_a_log_parser(warm_oldflame, language, command):
    profile = warm_oldflame.record("--symbolize", "remote", "--", *command,
                                   PROGRAMS / "parse_log.pl")
    assert profile.share(lambda s: [f.name for f in own_frames(s, language)][-3:] == [
        "Log::fields", "Log::parse", "(main)"]) > 0.7, stacks_of(profile, language)
    assert profile.share(lambda s: s.whole and bool(own_frames(s, language))) > 0.95
