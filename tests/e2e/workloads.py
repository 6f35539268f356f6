"""Real, stripped programs without frame pointers, at work. Each yields a shell command."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

from harness import free_port, run

PYTHON = """
import json, re, time
while time.process_time() < {seconds}:
    for i in range(1000):
        re.sub("a+", "b", json.dumps(json.loads('{{"key": [%d, "caaat", 2.5]}}' % i)))
"""

PERL = r"""
my %seen;
while ((times)[0] < {seconds}) {{
    $seen{{join ",", sort {{ $b <=> $a }} map {{ $_ * 7 % 13 }} split /\D/, "1 22 333 $_"}}++
        for 1 .. 1000;
}}
"""

SQL = """
create table t as with recursive n(i) as (select 1 union all select i + 1 from n where i < {rows})
    select i, hex(randomblob(8)) as text from n;
create index by_text on t(text);
select count(*) from t a join t b on a.text = b.text where a.i % 3 = 0;
"""

CXX = """
#include <regex>
int main(int, char **words) { return std::regex_match(words[2], std::regex(words[1])); }
"""


def script(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


@contextlib.contextmanager
def python(folder, seconds):
    yield f"/usr/bin/python3 {script(folder, 'work.py', PYTHON.format(seconds=seconds))}"


@contextlib.contextmanager
def perl(folder, seconds):
    yield f"/usr/bin/perl {script(folder, 'work.pl', PERL.format(seconds=seconds))}"


@contextlib.contextmanager
def sqlite(folder, seconds):
    yield f"/usr/bin/sqlite3 <{script(folder, 'work.sql', SQL.format(rows=seconds * 700000))}"


def repeated(command, seconds):
    """Runs it again and again, until that many seconds have passed."""
    return (f"end=$(($(date +%s) + {seconds})); "
            f"while {command} && [ $(date +%s) -lt $end ]; do :; done")


@contextlib.contextmanager
def compiler(folder, seconds):
    yield repeated(f"/usr/bin/g++ -O2 -c -o /dev/null {script(folder, 'work.cc', CXX)}", seconds)


@contextlib.contextmanager
def python_then_compiler(folder, seconds):
    with python(folder, seconds // 2) as first, compiler(folder, seconds // 2) as second:
        yield f"{first}; {second}"


@contextlib.contextmanager
def storm(folder, seconds):
    """Some hundreds of processes a second, of a few milliseconds each."""
    words = script(folder, "words", "".join(f"{i * 7919 % 10007}\n" for i in range(20000)))
    batch = f"for i in $(seq 20); do sort -n {words} | gzip | md5sum; done"
    yield repeated(batch, seconds)


@contextlib.contextmanager
def redis(folder, seconds):
    port = free_port()
    load = f"redis-benchmark -p {port} -n 30000 -P 8 -t set,get,lpush,zadd,lrange_100 -q"
    yield (f"redis-server --bind 127.0.0.1 --port {port} --save '' --dir {folder} & "
           f"until redis-cli -p {port} ping; do sleep 0.05; done 2>/dev/null; "
           f"{repeated(load, seconds)}; redis-cli -p {port} shutdown; wait")


@contextlib.contextmanager
def postgres(_, seconds):
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=Path("/usr/bin"))
    # It refuses to run as root, and its user cannot enter the test's own folder.
    user = "setpriv --reuid postgres --regid postgres --clear-groups " * (os.geteuid() == 0)
    with tempfile.TemporaryDirectory() as home:
        if user:
            shutil.chown(home, "postgres")
        run("sh", "-c", f"{user}{programs}/initdb -N -A trust {home}/data", cwd=home)
        tool = f"{user}{programs}"
        server = f"{tool}/postgres -D {home}/data -k {home} -h '' -F -c log_min_messages=fatal"
        yield (f"cd {home}; {server} & until {tool}/pg_isready -q -h {home}; do sleep 0.05; done; "
               f"{tool}/pgbench -h {home} -i -q postgres 2>/dev/null && "
               f"{tool}/pgbench -h {home} -n -c 4 -T {seconds} postgres; kill -INT $!; wait")
