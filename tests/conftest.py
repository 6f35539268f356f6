"""For every suite: a crash of any of oldflame's processes fails the test that it happened in.

oldflame outlives its workers, so its exit status does not tell. What it says does, and that is
looked for wherever a test can send it: a pipe, the test's own stderr, or a file in its folder.
"""

import os
import re
import subprocess

import pytest

CRASH = re.compile(rb"^.*(?: crashed(?: with SIG|;)|ERROR: \w+Sanitizer|: runtime error: "
                   rb"|oldflame: the sampler ended|because its worker died)"
                   rb".*(?:\n.*){0,25}", re.M)
LARGEST_LOG = 1 << 20


def crashes_in(output):
    text = output.encode(errors="replace") if isinstance(output, str) else output or b""
    if not any(word in text for word in (b"crashed", b"Sanitizer", b"runtime e", b"oldflame: ")):
        return []
    return [found.decode(errors="replace") for found in CRASH.findall(text)]


def logs_in(folder):
    for path in folder.iterdir() if folder and folder.is_dir() else ():
        if not path.is_symlink() and path.is_file() and path.stat().st_size < LARGEST_LOG:
            if b"\0" not in (text := path.read_bytes()):
                yield text


@pytest.fixture(autouse=True)
def piped_crashes(monkeypatch):
    crashes = []
    communicate = subprocess.Popen.communicate

    def watched(*arguments, **options):
        outputs = communicate(*arguments, **options)
        crashes.extend(crash for output in outputs for crash in crashes_in(output))
        return outputs
    monkeypatch.setattr(subprocess.Popen, "communicate", watched)
    return crashes


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if call.when != "call" or item.get_closest_marker("kills_workers"):
        return
    outputs = [report.capstderr, *logs_in(item.funcargs.get("tmp_path"))]
    crashes = item.funcargs["piped_crashes"] + [c for text in outputs for c in crashes_in(text)]
    if crashes:
        report.longrepr = f"{report.longrepr or ''}\noldflame crashed:\n{crashes[0]}"
        report.outcome = "failed"
        vars(report).pop("wasxfail", None)


def pytest_collection_modifyitems(items):
    """For scripts/pytest."""
    if part := os.environ.get("TEST_PART"):
        items[:] = [item for item in items
                    if bool(item.get_closest_marker("alone")) == (part == "alone")]
