"""`make` finds a Python that PyTorch supports, or says at once that there is none."""

import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import check_python

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    ("system", "machine", "version", "message"),
    [
        ("Darwin", "x86_64", "15.1", "Apple silicon"),
        ("Darwin", "arm64", "13.6.1", "macOS 14"),
        ("Darwin", "arm64", "14.0", ""),
        ("Linux", "x86_64", "2.17", "glibc 2.28"),
        ("Linux", "aarch64", "2.28", ""),
        ("Windows", "ARM64", "", "no wheel"),
        ("Windows", "AMD64", "", ""),
    ],
)
def test_a_platform_without_a_wheel_is_named(monkeypatch, system, machine, version, message):
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(platform, "mac_ver", lambda: (version, (), machine))
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", version))
    found = check_python.problem()
    assert message in found and bool(found) == bool(message)


def test_make_passes_over_a_python_that_is_too_new(tmp_path):
    for name in ("Makefile", "check_python.py", "setup.py", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    pretend = "import runpy, sys; sys.version_info = (3, 15, 0); runpy.run_path(sys.argv[1], run_name='__main__')"
    (tmp_path / "python3").write_text(f'#!/bin/sh\nexec "{sys.executable}" -c "{pretend}" "$@"\n')
    (tmp_path / "python3").chmod(0o755)

    def make(*options):
        command = [shutil.which("make"), "install", *options]
        return subprocess.run(command, cwd=tmp_path, env={"PATH": str(tmp_path)}, capture_output=True, text=True)

    refused = make()
    assert refused.returncode and "Python 3.11 to 3.14 is needed" in refused.stderr
    assert not (tmp_path / ".venv").exists()
    (tmp_path / "python3.13").symlink_to(sys.executable)
    assert "python3.13 -m venv" in make("--dry-run").stdout
