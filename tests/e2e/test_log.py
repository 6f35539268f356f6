"""The log's rate limit bounds a flood, and lets other messages through it."""

import signal

from harness import started, wait_until
from shipping import Server, flush, spool


def test_a_flood_of_one_error_does_not_hide_the_next(oldflame, tmp_path):
    conf, log = tmp_path / "conf", tmp_path / "log"
    conf.write_text("")
    with started("sleep", 600) as target, log.open("w") as stderr, \
            oldflame.start("run", "-c", conf, "-p", target.pid, stderr=stderr) as agent:
        def says(text, words):
            (tmp_path / "new").write_text(text)
            (tmp_path / "new").rename(conf)
            agent.send_signal(signal.SIGHUP)
            return words in log.read_text()

        wait_until(lambda: has_workers(agent), "the start")
        wait_until(lambda: says("frequency = fast", "no more of these"), "the limit")
        wait_until(lambda: says("duration = soon", "'soon'"), "the other error", seconds=20)
    assert log.read_text().count("'fast'") <= 20


def has_workers(agent):
    with open(f"/proc/{agent.pid}/task/{agent.pid}/children") as children:
        return children.read()


def test_a_flood_of_messages_that_all_differ_is_bounded(cold_oldflame):
    for age in range(150):
        spool(cold_oldflame, age=60 + 2 * age)
    words = (f"reason {''.join(chr(ord('a') + int(digit)) for digit in str(number))}".encode()
             for number in range(150))
    with Server(lambda request: (400, {}, next(words))) as server:
        lines = flush(cold_oldflame, f"http={server.url}", status=1).splitlines()
    # Twice the limit, since a test may straddle two intervals.
    assert len(server.requests) == 150 and 20 < len(lines) <= 100
