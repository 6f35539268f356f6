"""A JDK under test, and checks of Java frames against the source code."""

import functools
import os
import re
import shutil
import zipfile
from collections import Counter
from pathlib import Path

from harness import PROGRAMS, run

SOURCES = PROGRAMS / "java"
# Calls that javac makes up, so that the caller's line does not show them.
UNWRITTEN = re.compile(r"<\w+>|access\$\w+|lambda\$.*|\$?values|iterator|hasNext|next|append|"
                       r"toString|ordinal|valueOf|\w+Value|close|hashCode|equals|clone|getClass|"
                       r"requireNonNull|desiredAssertionStatus")


class Jdk:
    def __init__(self, home):
        self.home = Path(home)
        self.java = self.home / "bin/java"
        self.javac = self.home / "bin/javac"

    @functools.cached_property
    def version(self):
        text = run("sh", "-c", '"$0" -version 2>&1', self.java)
        return int(re.search(r'version "(?:1\.)?(\d+)', text)[1])

    @property
    def source_zip(self):
        return next((path for path in (self.home / "lib/src.zip", self.home / "src.zip")
                     if path.exists()), None)

    def compile_programs(self, folder):
        return [self.javac, "-encoding", "UTF-8", "-d", folder, *SOURCES.rglob("*.java")]

    def compile_xml_library(self, folder):
        """Unpacks the JDK's XML library, half a million lines; returns a command to compile it."""
        with zipfile.ZipFile(self.source_zip) as archive:
            top = "com/sun/org/apache/" if self.version == 8 else "java.xml/"
            files = [archive.extract(name, folder / "src") for name in archive.namelist()
                     if name.startswith(top) and re.search(r"/\w+\.java$", name)]
        (folder / "files").write_text("\n".join(files))
        (folder / "classes").mkdir()
        options = (["-XDignore.symbol.file"] if self.version == 8 else
                   ["--patch-module", f"java.xml={folder}/src/java.xml"])
        return [self.javac, "-nowarn", "-encoding", "UTF-8", "-d", folder / "classes", *options,
                f"@{folder}/files"]

    def own_sources(self):
        """Gives the text of a file such as java/lang/String.java, or None."""
        archive = zipfile.ZipFile(self.source_zip)
        names = {name if self.version == 8 else name.partition("/")[2]: name
                 for name in archive.namelist()}
        return lambda file: archive.read(names[file]).decode() if file in names else None


def jdk_at(prefix):
    """conda puts newer JDKs further down."""
    nested = Path(prefix) / "lib/jvm"
    return Jdk(nested if (nested / "bin/java").exists() else prefix)


def jdk_under_test():
    """The one that TEST_JDK names, or else the system's."""
    return jdk_at(os.environ.get("TEST_JDK") or Path(shutil.which("javac")).resolve().parents[1])


def from_maven(artifact, folder):
    """Copies the jar of GROUP:NAME:VERSION there."""
    run("mvn", "-q", "dependency:copy", f"-Dartifact={artifact}", f"-DoutputDirectory={folder}",
        cwd=folder)
    return folder / "{1}-{2}.jar".format(*artifact.split(":"))


def build_programs(jdk, folder):
    run(*jdk.compile_programs(folder))
    return folder


def program_sources(file):
    return (SOURCES / file).read_text() if (SOURCES / file).is_file() else None


def is_java(frame):
    return frame.file.endswith(".java")


def has_java(sample):
    """Whether any of its frames is in the JVM's generated code, named or not."""
    return any(frame.mapping == "[jvm]" for frame in sample.frames)


def method_of(frame):
    return frame.name.rpartition(".")[2]


def check_calls(profile, sources):
    """Each caller's line should mention its callee. Returns how many calls could be checked, and
    those that fail."""
    lines_of = functools.cache(lambda file: (sources(file) or "").split("\n"))
    checked, wrong = 0, Counter()
    for sample in profile.samples:
        for callee, caller in zip(sample.frames, sample.frames[1:]):
            name = method_of(callee)
            if (is_java(callee) and is_java(caller) and caller.line
                    and len(lines := lines_of(caller.file)) > 1 and not UNWRITTEN.fullmatch(name)
                    and method_of(caller) != name and "access$" not in caller.name
                    and "java.lang.invoke" not in caller.name + callee.name):
                checked += sample.count
                # A call that spans lines may have the number of any of them.
                reach = 0 if sources is program_sources else 2
                if name not in "".join(lines[max(caller.line - 1 - reach, 0):caller.line + reach]):
                    wrong[f"{caller.name}:{caller.line} > {callee.name}"] += sample.count
    return checked, wrong
