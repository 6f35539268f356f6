import functools

import pytest

from harness import Oldflame, build


@pytest.fixture
def oldflame(tmp_path):
    return Oldflame(tmp_path)


@pytest.fixture
def warm_oldflame(tmp_path, tmp_path_factory):
    """Shares its state with other tests, which spares each the naming of libc and the kernel."""
    oldflame = Oldflame(tmp_path)
    oldflame.state = tmp_path_factory.getbasetemp() / "warm-state"
    oldflame.env["OLDFLAME_STATE_DIR"] = str(oldflame.state)
    return oldflame


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    """program(NAME) builds programs/NAME.c, once."""
    folder = tmp_path_factory.mktemp("programs")
    return functools.cache(
        lambda name: build(folder / name, f"{name}.c", "-D_GNU_SOURCE", "-pthread"))
