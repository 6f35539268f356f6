"""Compares our walks with libdwfl's on at least 100,000 samples of real programs."""

import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import workloads

WORK = [workloads.python, workloads.perl, workloads.sqlite, workloads.compiler, workloads.redis,
        workloads.postgres]


def main(comparer):
    counts = Counter()
    while counts["same"] < 100000:
        for workload in WORK:
            with tempfile.TemporaryDirectory() as folder, workload(Path(folder), 6) as command:
                report = subprocess.run([comparer, "sh", "-c", f"({command}) >/dev/null"],
                                        stdout=subprocess.PIPE, text=True).stdout
            rows = (row.split(None, 1) for row in report.splitlines())
            found = Counter({verdict: int(count) for count, verdict in rows})
            if not found["same"]:
                sys.exit(f"nothing was compared for {workload.__name__}")
            counts += found
    for verdict, count in counts.most_common():
        print(f"{count:8} {verdict}")
    return counts["different"] != 0


sys.exit(main(sys.argv[1]))
