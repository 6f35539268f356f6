"""What naming costs with 500 MB of DWARF in the sampled program, beside llvm-symbolizer."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pprof
from harness import Oldflame, run
from symbols import naming_tally

UNITS = 2000
FUNCTIONS = 60
CAP_MB = 256

# Every name in a unit is static, so one object can be linked many times. `units` lists the copies.
MAIN = """#include <stdio.h>
#include <time.h>
extern long (*__start_units[])(long), (*__stop_units[])(long);
int main(void) {
    long sum = 0;
    while (clock() < 10 * CLOCKS_PER_SEC)
        for (long (**unit)(long) = __start_units; unit < __stop_units; unit++)
            sum = (*unit)(sum);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    fprintf(stderr, "ended at %f\\n", now.tv_sec + now.tv_nsec / 1e9);
    return 0;
}
"""


def unit_source():
    text = "static inline long mix(long x) { return x * 31 + (x >> 7); }\n"
    for i in range(FUNCTIONS):
        members = "".join(f"long member_{i}_{m};" for m in range(260))
        text += f"""struct type_{i} {{ {members} }};
            static inline long step_{i}(long x) {{ return mix(x + {i}) ^ mix(x >> 3); }}
            static __attribute__((noipa)) long work_{i}(struct type_{i} *unused, long x) {{
                for (int n = 0; n < 50; n++)
                    x = step_{i}(x) + step_{i}(n);
                return x;
            }}
            """
    calls = "".join(f"x = work_{i}(0, x);\n" for i in range(FUNCTIONS))
    return text + f"""static long unit(long x) {{ {calls} return x; }}
        static __attribute__((used, section("units"))) long (*entry)(long) = unit;
        """


def build_program(folder):
    (folder / "main.c").write_text(MAIN)
    (folder / "unit.c").write_text(unit_source())
    run("gcc", "-O2", "-g", "-c", "unit.c", cwd=folder)
    run("gcc", "-O2", "-g", "-Wl,--build-id", "-Wl,--no-keep-memory", "-o", "large", "main.c",
        *["unit.o"] * UNITS, cwd=folder)
    sizes = re.findall(r"^\.debug_\w+ +(\d+)", run("size", "-A", folder / "large"), re.M)
    return folder / "large", sum(map(int, sizes)) / 2**20


def resident_kb(session):
    """Of oldflame's processes in a session, summed, so shared pages count more than once."""
    pages = 0
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if os.getsid(int(pid)) == session:
                name, fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)
                pages += int(fields.split()[21]) if "(large" not in name else 0
    return pages * os.sysconf("SC_PAGESIZE") // 1024


def capture(oldflame, program):
    log, peak = oldflame.folder / "log", 0
    arguments = ["record", "-F", 99, "--verbose", "-o", oldflame.output, "--", program]
    with log.open("w") as said, oldflame.start(*arguments, stderr=said) as agent:
        while agent.poll() is None:
            peak = max(peak, resident_kb(agent.pid))
            time.sleep(0.005)
    ended, text = time.monotonic(), log.read_text()
    assert agent.returncode == 0, text
    profile = pprof.read(oldflame.output)
    early = re.findall(r"during the capture took ([\d.]+) ms", text)
    return {
        "profile": profile,
        "ms": naming_tally(text)["ms"] + sum(map(float, early)),
        "wait": ended - float(re.search(r"ended at ([\d.]+)", text)[1]),
        "ahead_ms": sum(map(float, re.findall(r"the rest of .* took ([\d.]+) ms", text))),
        "peak_mb": peak / 1024,
        "lost": int(re.search(r"(\d+) lost", text)[1]),
        "with_lines": profile.share(lambda sample: all(
            f.line or f.name == "_start" for f in sample.frames if f.mapping == str(program))),
    }


def llvm_cost(program, profile):
    addresses = {f.address for s in profile.samples for f in s.frames if f.mapping == str(program)}
    with subprocess.Popen(["llvm-symbolizer", f"--obj={program}", *map(hex, sorted(addresses))],
                          stdout=subprocess.DEVNULL) as peer:
        usage = os.wait4(peer.pid, 0)[2]
    return (usage.ru_utime + usage.ru_stime) * 1000, usage.ru_maxrss / 1024


def main():
    with tempfile.TemporaryDirectory() as name:
        oldflame = Oldflame(Path(name))
        program, dwarf_mb = build_program(Path(name))
        first, second = capture(oldflame, program), capture(oldflame, program)
        peer_ms, peer_mb = llvm_cost(program, first["profile"])
    print(f"{dwarf_mb:.0f} MB of DWARF in {UNITS} units; 10 s of CPU spread over all, at 99 Hz")
    for title, result in (("first", first), ("second", second)):
        print(f"{title:>6} capture: naming {result['ms']:.0f} ms, reading ahead "
              f"{result['ahead_ms']:.0f} ms, peak of all processes {result['peak_mb']:.0f} MB, "
              f"done {result['wait']:.2f} s after the program, "
              f"{result['lost']} samples lost, {result['with_lines']:.1%} with lines")
    print(f"llvm-symbolizer on the first one's addresses: {peer_ms:.0f} ms, {peer_mb:.0f} MB; "
          f"oldflame took {first['ms'] / peer_ms:.2f} of that CPU")
    targets = {
        "500 MB of DWARF": dwarf_mb >= 500,
        f"under {CAP_MB} MB": max(first["peak_mb"], second["peak_mb"]) < CAP_MB,
        "no sample lost": first["lost"] + second["lost"] == 0,
        "lines for 99%": min(first["with_lines"], second["with_lines"]) > 0.99,
        "a tenth of the CPU the second time": second["ms"] + second["ahead_ms"] <= first["ms"] / 10,
    }
    for target, is_met in targets.items():
        print("met:   " if is_met else "MISSED:", target)
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
