"""Programs whose one right stack is known, built and run in the ways that break profilers."""

import shutil
from dataclasses import dataclass
from typing import Callable

from harness import PROGRAMS, build, run
from symbols import split_off

CHAIN = ("spin", "inner", "outer", "main")
NO_CFI = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-g0"]
FRAME_POINTERS = ["-fno-omit-frame-pointer"]
DEBUG_FRAME = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
LIBRARY = ["-shared", "-fPIC"]
MS = 200


@dataclass
class Case:
    name: str
    prepare: Callable  # takes a folder, and returns the command
    chain: tuple  # innermost first; ... stands for any frames
    root: str = "_start"  # empty where it is the C library's, with a name that depends on the host
    helper: str = ""  # the function of a thread that the runtime starts for itself

    def matches(self, names):
        """Whether these frames, leaf first and without inlined calls, are the known stack."""
        if self.root and names[-1:] != [self.root]:
            return False
        parts = [[]]
        for name in self.chain:
            parts.append([]) if name is ... else parts[-1].append(name)
        at = 0
        for part in parts:
            found = [i for i in range(at, len(names)) if names[i:i + len(part)] == part]
            if not found:
                return False
            at = found[0] + len(part)
        # No more than the C library's start-up code lies beyond.
        return len(names) - at <= 3


def linked(name, *flags, compiler="gcc", **options):
    def prepare(folder):
        return [build(folder / "chain", "chain.c", *flags, compiler=compiler), MS]
    return Case(name, prepare, CHAIN, **options)


def mode(name, source, function, chain, *flags, compiler="gcc", other=None, **options):
    def prepare(folder):
        program = build(folder / "program", *source.split(), "-D_GNU_SOURCE", "-pthread", *flags,
                        compiler=compiler)
        return [program, function, MS, *([build(folder / "other", other)] if other else [])]
    return Case(name, prepare, chain, **options)


def place(name, function, inner, *flags, **options):
    return mode(name, "places.c", function, (*inner, function, "outer", "main"), *flags, **options)


def separate_debug_frame(folder):
    # Without its CFI this function cannot be unwound, since it has no way out.
    program = build(folder / "places", "places.c", "-D_GNU_SOURCE", *DEBUG_FRAME, "-gz")
    split_off(program, folder / "places.debug", link=True)
    return [program, "never_returns", MS]


def relay(output, name, callee, *flags):
    return build(output, "relay.c", f"-DRELAY={name}", f"-DNEXT={callee}", *flags)


def with_library(folder, *libraries):
    return [relay(folder / "program", "relay", "plugin_entry", "-DWITH_MAIN", *libraries), MS]


def in_library(name, *flags):
    def prepare(folder):
        return with_library(folder, build(folder / "plugin.so", "plugin.c", *LIBRARY, *flags))
    return Case(name, prepare, ("plugin_spin", "plugin_entry", "relay", "main"))


def prelinked(folder):
    """As prelink leaves it: the library moved, and its debug file at the old addresses."""
    flags = [*LIBRARY, *DEBUG_FRAME, "-Wl,--build-id=0x0123456789abcdef0123456789abcdef01234567"]
    unmoved = build(folder / "unmoved.so", "plugin.c", *flags)
    library = build(folder / "plugin.so", "plugin.c", *flags, "-Wl,-Ttext-segment=0x3000000000")
    run("objcopy", "--only-keep-debug", unmoved, folder / "plugin.debug")
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={folder}/plugin.debug", library)
    return with_library(folder, library)


def mixed(folder):
    plugin = build(folder / "plugin.so", "plugin.c", *LIBRARY)
    bare = relay(folder / "bare.so", "bare", "plugin_entry", *LIBRARY, *NO_CFI, plugin)
    pointers = relay(folder / "pointers.so", "pointers", "bare", *LIBRARY, *NO_CFI,
                     *FRAME_POINTERS, bare)
    debug = relay(folder / "debug.so", "debug", "pointers", *LIBRARY, *DEBUG_FRAME, pointers)
    return [relay(folder / "program", "relay", "debug", "-DWITH_MAIN", debug), MS]


def go(folder):
    shutil.copy(PROGRAMS / "chain.go", folder)
    run("go", "build", "-ldflags=-s -w", "-o", folder / "chain", folder / "chain.go")
    return [folder / "chain"]


def swapped_libraries(folder):
    libraries = [build(folder / f"{name}.so", "plugin.c", *LIBRARY, f"-Dplugin_spin={name}")
                 for name in ("left_spin", "rite_spin")]
    return [build(folder / "lives", "lives.c", "-D_GNU_SOURCE"), "swaps_libraries", 2 * MS,
            *libraries]


SIGNAL_CHAIN = ("spin", "handler", ..., "waits", "interrupted")
MUSL = {"compiler": "musl-gcc"}

LINKING = [
    *(linked(f"{linker}, {kind}", f"-fuse-ld={linker}", flag)
      for linker in ("bfd", "gold", "lld", "mold")
      for kind, flag in (("PIE", "-pie"), ("not PIE", "-no-pie"))),
    *(in_library(f"{linker}, library", f"-fuse-ld={linker}")
      for linker in ("bfd", "gold", "lld", "mold")),
    linked("static", "-static"),
    linked("static PIE", "-static-pie"),
    linked("no .eh_frame_hdr", "-Wl,--no-eh-frame-hdr"),
    linked("2 MiB alignment", "-Wl,-z,max-page-size=0x200000"),
    linked("lld, 16 MiB alignment", "-fuse-ld=lld", "-Wl,-z,max-page-size=0x1000000"),
    Case("prelinked library", prelinked, ("plugin_spin", "plugin_entry", "relay", "main")),
    linked("clang", compiler="clang"),
    linked("musl", **MUSL),
    linked("musl, static", "-static", **MUSL),
    place("musl, inside qsort", "sorts", (), **MUSL),
    mode("musl, thread", "places.c", "threads", ("spin", "worker"), root="", **MUSL),
    place("musl, signal handler", "signals", SIGNAL_CHAIN, **MUSL),
    place(".debug_frame only", "never_returns", ("spin", "exits"), *DEBUG_FRAME),
    Case(".debug_frame in a debug file", separate_debug_frame,
         ("spin", "exits", "never_returns", "outer", "main")),
    linked("frame pointers, no CFI", *NO_CFI, *FRAME_POINTERS),
    place("frame pointers, no CFI, prologues", "prologues", (), *NO_CFI, *FRAME_POINTERS),
    place("frame pointers, no CFI, endless leaf", "endless", ("waits",), *NO_CFI, *FRAME_POINTERS),
    linked("neither frame pointers nor CFI", *NO_CFI),
    Case("all of these in one process", mixed,
         ("plugin_spin", "plugin_entry", "bare", "pointers", "debug", "relay", "main")),
    linked("32-bit", "-m32"),
    linked("32-bit, frame pointers, no CFI", "-m32", *NO_CFI, *FRAME_POINTERS),
    place("32-bit, vdso", "vdso", (), "-m32"),
    place("32-bit, system calls", "system_calls", (), "-m32"),
    place("32-bit, signal handler", "signals", SIGNAL_CHAIN, "-m32"),
    Case("Go, stripped", go, ("main.spin", "main.inner", "main.outer", "main.main"),
         root="runtime.goexit", helper="runtime.sysmon"),
]

PLACES = [
    place("prologues and epilogues", "prologues", ()),
    place("prologues and epilogues, frame pointers", "prologues", (), *FRAME_POINTERS),
    *(place(f"PLT stubs, {linker}", "stubs", (), f"-fuse-ld={linker}")
      for linker in ("bfd", "lld", "mold")),
    place("vdso", "vdso", ()),
    place("dynamic loader", "loader", ()),
    place("system calls", "system_calls", ()),
    place("alloca", "allocates", ("spin",)),
    place("realigned frame", "realigns", ("spin",)),
    place("call that never returns", "never_returns", ("spin", "exits")),
    place("longjmp", "jumps", ()),
    place("signal handler", "signals", SIGNAL_CHAIN),
    mode("thread", "places.c", "threads", ("spin", "worker"), root=""),
    mode("CFI that leaves out a frame", "odd_cfi.c odd_cfi.s", "hides",
         ("hides_its_frame", "hides", "outer", "main")),
    mode("a lock's stub, as in glibc 2.17", "odd_cfi.c odd_cfi.s", "detours",
         ("spin", "stub", "calls_from_stub", "detours", "outer", "main")),
]

LIVES = [
    mode("fork without exec", "lives.c", "forks", ("spin", "forks", "outer", "main")),
    mode("vfork", "lives.c", "vforks", ("spin", "vforks", "outer", "main")),
    mode("exec from a thread", "lives.c", "execs_from_thread", CHAIN, other="chain.c"),
    mode("main thread exits first", "lives.c", "main_exits_first", ("spin", "worker"), root=""),
    mode("run from a memfd", "lives.c", "runs_from_memory", CHAIN, other="chain.c"),
    Case("dlclose, then another library", swapped_libraries,
         ("plugin_entry", "use_library", "swaps_libraries", "outer", "main")),
]

CASES = LINKING + PLACES + LIVES
