"""The layouts of debug information that gcc and clang can write."""

from harness import build, run
from symbols import FULL_CHAIN, split_off

BOTH = ["-gdwarf-2", "-gdwarf-3", "-gdwarf-4", "-gdwarf-5", "-gdwarf-4 -gdwarf64",
        "-gdwarf-5 -gdwarf64", "-gdwarf-4 -gstrict-dwarf", "-g3", "-gz=zlib",
        "-Wl,--compress-debug-sections=zlib-gnu", "-Wl,--compress-debug-sections=zstd",
        "-gdwarf-4 -fdebug-types-section", "-gdwarf-5 -fdebug-types-section", "-ggnu-pubnames",
        "-gdwarf-4 -gsplit-dwarf", "-gdwarf-5 -gsplit-dwarf", "-gsplit-dwarf -gz=zlib",
        "-gdwarf-5 -gsplit-dwarf -gdwarf64", "-ffunction-sections -Wl,--gc-sections", "-m32"]
FLAGS = {
    "gcc": [*BOTH, "-g1", "-gdwarf-2 -gstrict-dwarf", "-flto", "-gno-as-loc-support"],
    "clang": [*BOTH, "-gline-tables-only", "-flto -fuse-ld=lld", "-flto=thin -fuse-ld=lld",
              "-gsplit-dwarf=single", "-gsplit-dwarf -fsplit-dwarf-inlining", "-gembed-source",
              "-fbasic-block-sections=all", "-fdebug-ranges-base-address", "-gdwarf-aranges",
              "-gpubnames", "-fdebug-info-for-profiling"],
}


def known_chain(layout):
    """Strict DWARF 2 does not say where an inlined call is."""
    lacks_call = "-gdwarf-2 -gstrict-dwarf" in layout
    return [FULL_CHAIN[0], ("middle", "", 0), FULL_CHAIN[2]] if lacks_call else FULL_CHAIN


def compiled(folder, compiler, flags):
    """In two steps, since split DWARF may stay in the object file."""
    unit = build(folder / "named.o", "-c", "named.c", *flags.split(), compiler=compiler)
    return build(folder / "named", unit, "-Wl,--build-id=uuid", *flags.split(), compiler=compiler)


def then(compiler, flags, change):
    def make(folder):
        program = compiled(folder, compiler, flags)
        change(program)
        return program
    return make


def pack(program):
    run("llvm-dwp", "-o", f"{program}.dwp", f"{program}.dwo")
    program.with_suffix(".dwo").unlink()


def separate(program):
    split_off(program, program.with_suffix(".debug"), link=True)


LAYOUTS = {f"{compiler} {flags}": then(compiler, flags, lambda _: None)
           for compiler in FLAGS for flags in FLAGS[compiler]}
for compiler in FLAGS:
    for version in ("-gdwarf-4", "-gdwarf-5"):
        # binutils' dwp cannot pack DWARF 5, and LLVM 14's does not end on gcc's.
        if (compiler, version) != ("gcc", "-gdwarf-5"):
            LAYOUTS[f"{compiler} {version}, packed by dwp"] = then(
                compiler, f"{version} -gsplit-dwarf", pack)
        LAYOUTS[f"{compiler} {version}, in a debug file"] = then(compiler, version, separate)
    LAYOUTS[f"{compiler}, after dwz"] = then(compiler, "-gdwarf-4", lambda path: run("dwz", path))
