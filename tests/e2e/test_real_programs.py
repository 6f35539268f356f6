"""The distribution's own programs: stripped, optimised and without frame pointers."""

import pytest

import workloads
from harness import OLDFLAME, run

CASES = [
    (workloads.python, "python3", "_PyEval_EvalFrameDefault"),
    (workloads.perl, "perl", "Perl_runops_standard"),
    (workloads.sqlite, "sqlite3", "sqlite3_step"),
    (workloads.compiler, "cc1plus", "toplev::main"),
    (workloads.redis, "redis-server", "aeMain"),
    (workloads.postgres, "postgres", "PostgresMain"),
]


@pytest.mark.parametrize("workload, comm, function", CASES, ids=[case[1] for case in CASES])
def test_stacks_are_whole(workload, comm, function, warm_oldflame, tmp_path):
    with workload(tmp_path, 2) as command:
        profile = warm_oldflame.record("--no-runtimes", "--", "sh", "-c", command).where(comm=comm)
    assert profile.count > 200
    assert profile.share(lambda s: s.whole) >= 0.99, profile.where(lambda s: not s.whole).describe()
    assert profile.share(lambda s: any(name.startswith(function) for name in s.names)) >= 0.7


def test_libdwfl_finds_the_same_frames(tmp_path):
    comparer = OLDFLAME.parent / "tests/differential/compare"
    if not comparer.exists():
        pytest.skip("make check builds the comparer")
    with workloads.python(tmp_path, 1) as python, workloads.perl(tmp_path, 1) as perl:
        report = run(comparer, "sh", "-c", f"{python}; {perl}")
    rows = (row.split(None, 1) for row in report.splitlines())
    counts = {verdict: int(count) for count, verdict in rows}
    assert counts["same"] > 3000
    assert counts["different"] == 0
