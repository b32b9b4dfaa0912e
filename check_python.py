"""Exits with a message unless the PyTorch of constraints.txt has a wheel for this Python and this machine.

`make` runs it before it installs anything. It must also run on a Python that is too old for the rest.
"""

import platform
import struct
import sys

OLDEST, NEWEST = (3, 11), (3, 14)
MACHINES = {"Linux": ("x86_64", "aarch64"), "Darwin": ("arm64",), "Windows": ("AMD64",)}


def release(text: str) -> tuple:
    return tuple(int(part) for part in text.split(".")[:2] if part.isdigit())


def problem() -> str:
    system, machine = platform.system(), platform.machine()
    if machine not in MACHINES.get(system, ()) or struct.calcsize("P") != 8:
        return (
            f"PyTorch has no wheel for this Python on {system} {machine}. "
            "It needs a 64-bit one on Linux (x86 or ARM), on Windows (x86), or built for Apple silicon."
        )
    if system == "Darwin" and release(platform.mac_ver()[0]) < (14,):
        return "PyTorch needs macOS 14 or newer."
    library, version = platform.libc_ver()
    if system == "Linux" and (library != "glibc" or release(version) < (2, 28)):
        return "PyTorch needs a Linux with glibc 2.28 or newer, which Alpine and CentOS 7 lack."
    if not OLDEST <= sys.version_info[:2] <= NEWEST:
        return (
            f"Python {OLDEST[0]}.{OLDEST[1]} to {NEWEST[0]}.{NEWEST[1]} is needed, not {platform.python_version()}. "
            "Install one, and name it with `make PYTHON=...` if it is not on PATH."
        )
    return ""


if __name__ == "__main__":
    sys.exit(problem() or 0)
