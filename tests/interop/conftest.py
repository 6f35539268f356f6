import os
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))

from harness import Oldflame  # noqa: E402
from servers import Parca, Pyroscope  # noqa: E402


def connect(kind, folder):
    variable = f"TEST_{kind.__name__.upper()}_URL"
    if not os.environ.get(variable):
        pytest.skip(f"needs a server's URL in {variable}")
    return kind(os.environ[variable], Oldflame(folder))


@pytest.fixture(params=[Pyroscope, Parca])
def server(request, tmp_path):
    return connect(request.param, tmp_path)


@pytest.fixture
def pyroscope(tmp_path):
    return connect(Pyroscope, tmp_path)
