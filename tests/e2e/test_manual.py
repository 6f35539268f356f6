"""Each command that the manual shows in a block runs as printed, and finds something to show."""

import re
import shlex
import time

import pytest

from faults import inside
from harness import (OLDFLAME, OWN_PID_NAMESPACE, ROOT, Oldflame, build, needs_root, new_cgroup,
                     run)
from jdk import build_programs, jdk_under_test
from spans import LINKED

pytestmark = [needs_root, pytest.mark.long]
HISTORY = """
timeout --preserve-status 8 oldflame run --trigger 'signal USR1' --trigger-duration 2s &
sleep 3; pkill -USR1 -o -x oldflame; wait $!
"""


def commands_of(page):
    blocks = re.findall(r"^```(?:sh|console)\n(.*?)^```", page.read_text(), re.M | re.S)
    return re.findall(r"^(?:# )?(oldflame .*?)(?: +#.*)?$", "".join(blocks), re.M)


def zone_in_which(moment, clock):
    """A value for TZ, in which that moment is this time of day."""
    hours, minutes = map(int, clock.split(":"))
    behind = (int(moment) - 3600 * hours - 60 * minutes) % 86400
    return time.strftime("LOCAL+%H:%M:%S", time.gmtime(behind))


@pytest.mark.parametrize("page", [page for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
                                  if commands_of(page)], ids=lambda page: page.name)
def test_its_commands_run(page, tmp_path):
    oldflame, jdk = Oldflame(tmp_path), jdk_under_test()
    oldflame.env.update(PATH=f"{OLDFLAME.parent}:{oldflame.env['PATH']}", OLDFLAME_DURATION="1s")
    build(tmp_path / "shop", "shop.c", "-pthread", *LINKED)
    (tmp_path / "Makefile").write_text("all:\n\t./shop\n")
    java = f"{jdk.java} -cp {build_programs(jdk, tmp_path)} Chain 60 &" * (page.name == "java.md")
    with new_cgroup("cgroup2") as cgroup:
        def in_shop(script):
            return run(*OWN_PID_NAMESPACE, "sh", "-ec",
                       f"{shlex.join(inside(cgroup))} ./shop 100 & {java} sleep 1\n{script}",
                       env=oldflame.env, cwd=tmp_path)

        in_shop(HISTORY)
        middle = time.time() - 4
        for command in commands_of(page):
            oldflame.env["TZ"] = zone_in_which(middle, "03:30" if "--base" in command else "03:13")
            command = (command.replace("system.slice/shop.service", str(cgroup))
                       .replace("/srv", str(tmp_path)).replace("30s", "1s"))
            ending = "timeout --preserve-status 3 " * command.startswith("oldflame run")
            said = in_shop(f"{ending}{command} 2>&1")
            print(command, said, sep="\n")
            assert not re.search(r"no samples(?! lost)|\b0 samples|nothing", said), command
