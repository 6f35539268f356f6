"""What every way of installing oldflame must lead to."""

import pprof
from harness import OLDFLAME, Oldflame, build, run

ARCHITECTURES = {"deb": "amd64", "rpm": "x86_64"}


def assert_right_stacks(path):
    profile = pprof.read(path).where(comm="chain")
    share = profile.share(lambda s: s.whole and s.has_chain("spin", "inner", "outer", "main"))
    assert share > 0.9, profile.describe()


def assert_does_its_job(binary, folder, **variables):
    """Profiles a program without frame pointers, from a folder outside the checkout."""
    chain = build(folder / "chain", "chain.c")
    run(binary, "record", "-F", 999, "--", chain, cwd=folder,
        env={**Oldflame(folder).env, **variables})
    assert_right_stacks(folder / "oldflame.pb.gz")


def package(suffix):
    version = run(OLDFLAME, "--version").split()[-1]
    return OLDFLAME.parent / f"oldflame-{version}-1.{ARCHITECTURES[suffix]}.{suffix}"
