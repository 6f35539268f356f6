"""Builds C# with the SDK that conda-forge has, for it or for the runtimes of TEST_RUNTIMES."""

import fcntl
import json
import os
import shutil
from pathlib import Path

import pytest

from harness import run

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "oldflame/runtimes"
SDK = CACHE / "dotnet-sdk-8/lib/dotnet"
QUIET = ["env", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1", "DOTNET_EnableDiagnostics=0"]


def hosts():
    """Each runtime's `dotnet` program."""
    if folder := os.environ.get("TEST_RUNTIMES"):
        return sorted(Path(folder).glob("dotnet*/lib/dotnet/dotnet"))
    return [SDK / "dotnet"]


def install_sdk():
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "dotnet.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if SDK.exists():
            return
        if not shutil.which("micromamba"):
            pytest.skip("needs micromamba, to install the .NET SDK")
        run("micromamba", "create", "-q", "-y", "--override-channels", "-c", "conda-forge", "-p",
            SDK.parents[1], "dotnet-sdk=8", timeout=900)


def compile_for(host, source, folder, debug="portable"):
    install_sdk()
    [framework] = host.parent.glob("shared/Microsoft.NETCore.App/*")
    [compiler] = SDK.glob("sdk/*/Roslyn/bincore/csc.dll")
    program = folder / "program.dll"
    libraries = [f"-r:{path}" for path in framework.glob("System*.dll")]
    run(*QUIET, SDK / "dotnet", compiler, "-nologo", "-unsafe", "-optimize", f"-debug:{debug}",
        f"-out:{program}", *libraries, source)
    program.with_suffix(".runtimeconfig.json").write_text(json.dumps({"runtimeOptions": {
        "framework": {"name": "Microsoft.NETCore.App", "version": framework.name}}}))
    return program
