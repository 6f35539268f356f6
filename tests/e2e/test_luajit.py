"""What is particular to LuaJIT. test_languages.py compares its stacks with its backtraces."""

import shutil

import pytest

from harness import free_port, needs_root, started
from languages import LUAJIT, interpreters, own_frames, profile_warm, requests_to, stacks_of

pytestmark = needs_root
each_luajit = pytest.mark.parametrize("luajit", interpreters(LUAJIT), ids=str)


def record(oldflame, luajit, script, *flags):
    (path := oldflame.folder / "script.lua").write_text(script)
    with started(luajit, *flags, path) as process:
        return profile_warm(oldflame, process)


def names(sample):
    return [frame.name for frame in own_frames(sample, LUAJIT)]


@each_luajit
def test_a_trace_shows_the_calls_that_it_has_inlined(warm_oldflame, luajit):
    profile = record(warm_oldflame, luajit, """
        local ffi = require "ffi"
        ffi.cdef "void *memchr(const void *, int, size_t);"
        local bytes, seen = ffi.new("char[100000]"), {n = 0}
        local function before() if ffi.C.memchr(bytes, 0, 1) == nil then seen.n = 1 end end
        local function search()
            if ffi.C.memchr(bytes, 0, 1) == nil then seen.n = 2 end
            if ffi.C.memchr(bytes, 1, 100000) ~= nil then seen.n = 3 end
        end
        local function outer() search() end
        while true do before() outer() end""")
    assert profile.share(lambda s: s.whole and names(s) == ["search", "outer", "(main)"]) > 0.9, \
        stacks_of(profile, LUAJIT)


@each_luajit
def test_work_after_an_inlined_call_is_not_blamed_on_it(warm_oldflame, luajit):
    profile = record(warm_oldflame, luajit, """
        local ffi = require "ffi"
        ffi.cdef "int getpid(void);"
        local bytes = ffi.new("char[1000000]")
        local function brief() if ffi.C.getpid() == 0 then os.exit() end end
        while true do brief() ffi.fill(bytes, 1000000, 1) end""")
    assert profile.share(lambda s: names(s) == ["(main)"]) > 0.9, stacks_of(profile, LUAJIT)


@each_luajit
@pytest.mark.parametrize("flag", ["-jon", "-joff"])
def test_short_calls_helpers_and_garbage(warm_oldflame, luajit, flag):
    profile = record(warm_oldflame, luajit, """
        local function fib(n) if n < 2 then return n end return fib(n - 1) + fib(n - 2) end
        local function sums(n) local x = 0 for i = 1, n do x = x + math.floor(i / 3) % 7 end end
        local function litters(n) for i = 1, n do local _ = ("%d"):format(i) .. #{i} end end
        local function turn() fib(17) sums(3000) litters(300) end
        while true do turn() end""", flag)
    profile = profile.where(lambda s: "turn" in names(s) or not names(s))
    allowed = [{"fib"}, {"sums", "floor"}, {"litters", "format"}]
    assert profile.share(lambda s: s.whole and names(s)[-2:] == ["turn", "(main)"]) > 0.95, \
        profile.describe()
    wrong = profile.where(lambda s: not any(set(names(s)[:-2]) <= each for each in allowed))
    assert wrong.count <= profile.count / 1000, stacks_of(wrong, LUAJIT)


@each_luajit
def test_a_trace_leaves_to_a_return_that_another_has_overwritten(warm_oldflame, luajit):
    profile = record(warm_oldflame, luajit, """
        local function down(n) if n == 0 then return 0 end return down(n - 1) + 1 end
        local function other(n) return down(n) + 1 end
        for i = 1, 1000 do down(100) end
        jit.opt.start("tryside=0")
        while true do down(2) other(1) other(2) end""")
    assert profile.share(lambda s: s.whole and names(s)[-1:] == ["(main)"]) > 0.95, \
        profile.describe()


@each_luajit
def test_the_source_of_a_loaded_string_stays_out(warm_oldflame, luajit):
    profile = record(warm_oldflame, luajit, """loadstring("local key = 'hush' while 1 do end")()""")
    files = {frame.file for s in profile.samples for frame in own_frames(s, LUAJIT)}
    assert files == {"[string]", str(warm_oldflame.folder / "script.lua")}


@pytest.mark.alone
def test_nginx_with_its_lua_module(warm_oldflame, tmp_path):
    port, modules = free_port(), "/usr/lib/nginx/modules"
    (tmp_path / "shop.lua").write_text("""local shop = {}
        function shop.page()
            local words = {}
            for i = 1, 4000 do words[i] = (tostring(i):gsub("1", "one")) end
            return #table.concat(words, " ")
        end
        return shop""")
    (tmp_path / "nginx.conf").write_text(f"""load_module {modules}/ndk_http_module.so;
        load_module {modules}/ngx_http_lua_module.so;
        user root; daemon off; master_process off; pid {tmp_path}/pid; events {{}}
        http {{ access_log off; lua_package_path "{tmp_path}/?.lua;;";
        server {{ listen 127.0.0.1:{port}; location / {{
            content_by_lua_block {{ ngx.sleep(0) ngx.say(require("shop").page()) }} }} }} }}""")
    with started(shutil.which("nginx") or "/usr/sbin/nginx", "-e", "stderr", "-c",
                 tmp_path / "nginx.conf") as server, requests_to(port, "/"):
        profile = warm_oldflame.record("-d", "1500ms", "-p", server.pid)
    in_lua = profile.where(lambda s: "ngx_http_lua_run_thread" in s.names)
    assert in_lua.count > 0.5 * profile.count, profile.describe()
    assert in_lua.share(lambda s: s.whole and any(
        (frame.name, frame.file) == ("page", f"{tmp_path}/shop.lua")
        for frame in s.frames)) > 0.9, \
        in_lua.describe()
