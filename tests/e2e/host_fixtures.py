"""A pytest plugin: stand-ins for other kernels, and folders that other users can enter."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

import harness
from hosts import USER, home_in


@pytest.fixture(scope="session")
def other_kernel_library(public):
    return harness.build(public / "other_kernel.so", "other_kernel.c", "-D_GNU_SOURCE",
                         "-U_FORTIFY_SOURCE", "-shared", "-fPIC", "-ldl")


@pytest.fixture
def pretend(other_kernel_library, public):
    """pretend(oldflame, words, NAME=text...): see other_kernel.c."""
    folder = home_in(public, 0)

    def apply(oldflame, words="", **files):
        for name, text in files.items():
            (folder / "new").write_text(text)
            (folder / "new").rename(folder / name)
        oldflame.env.update(LD_PRELOAD=str(other_kernel_library), OTHER_KERNEL=words,
                            OTHER_FILES=str(folder), ASAN_OPTIONS="verify_asan_link_order=0")
    return apply


@pytest.fixture(scope="session")
def public(program):
    """A folder that any user can enter, with oldflame and chain in it."""
    with tempfile.TemporaryDirectory(prefix="oldflame-users-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        shutil.copy(harness.OLDFLAME, folder / "oldflame")
        shutil.copy(program("chain"), folder / "chain")
        yield folder


@pytest.fixture
def users_oldflame(public, monkeypatch):
    """Works in a folder of USER's. Run it under as_user()."""
    monkeypatch.setattr(harness, "OLDFLAME", public / "oldflame")
    oldflame = harness.Oldflame(home_in(public))
    oldflame.state = public / "users-state"
    oldflame.state.mkdir(0o700, exist_ok=True)
    os.chown(oldflame.state, USER, USER)
    oldflame.env["OLDFLAME_STATE_DIR"] = str(oldflame.state)
    return oldflame
