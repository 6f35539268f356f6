import pytest

from harness import Oldflame


@pytest.fixture
def oldflame(tmp_path):
    return Oldflame(tmp_path)
