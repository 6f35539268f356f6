import functools

import pytest

from harness import Oldflame, build, run


@pytest.fixture
def cold_oldflame(tmp_path):
    """Has never run: there is no state directory."""
    return Oldflame(tmp_path)


@pytest.fixture(scope="session")
def system_names(tmp_path_factory):
    """A state directory that has the tables of the kernel, libc and the loader."""
    oldflame = Oldflame(tmp_path_factory.mktemp("system-names"))
    # The second time that a file's DWARF is opened, all of it is read.
    for work in ("date", "ls -l /usr/bin"):
        oldflame("record", "-F", 4999, "--", "sh", "-c", f"for i in $(seq 30); do {work}; done")
    return oldflame.state


@pytest.fixture
def oldflame(cold_oldflame, system_names):
    """Those tables take longer to make than most tests take."""
    run("cp", "-a", system_names, cold_oldflame.state)
    return cold_oldflame


@pytest.fixture
def warm_oldflame(tmp_path, tmp_path_factory):
    """Shares its state with other tests, which spares each the naming of large programs."""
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
