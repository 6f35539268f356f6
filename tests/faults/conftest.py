"""These tests share the modules and fixtures of tests/e2e."""

import runpy
import sys
from pathlib import Path

E2E = Path(__file__).resolve().parents[1] / "e2e"
sys.path.append(str(E2E))
_shared = runpy.run_path(str(E2E / "conftest.py"))
oldflame, cold_oldflame, system_names, program = map(
    _shared.get, ["oldflame", "cold_oldflame", "system_names", "program"])
