"""Fills the checkout's .venv from a requirements file, and adds a Java there if the machine has none."""

import fcntl
import os
import re
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = str(VENV / "bin" / "python")
INSTALL_JAVA = """
import asyncio, os, sys
import rattler

async def main():
    packages = await rattler.solve(["conda-forge"], ["openjdk 21.*"], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(packages, sys.argv[1], show_progress=False)

asyncio.run(main())
os._exit(0)  # rattler's threads can outlive the interpreter and crash its shutdown
"""


def has_java():
    home = os.environ.get("JAVA_HOME")
    try:
        answer = subprocess.run(
            [f"{home}/bin/java" if home else "java", "-version"], capture_output=True, text=True
        )
    except OSError:
        return False
    version = re.search(r'version "(\d+)', answer.stderr)
    return bool(version) and int(version[1]) >= 17


def pip(*arguments):
    subprocess.run(
        [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *arguments], check=True
    )


def main(requirements):
    print(f"Setting up {VENV}. This happens once, and takes a few minutes.")
    if not (VENV / "bin" / "pip").exists():
        venv.create(VENV, with_pip=True, symlinks=True)
    pip("--requirement", str(ROOT / requirements))
    pip("--no-deps", "--editable", str(ROOT))
    if not (VENV / "java" / "lib" / "jvm").is_dir() and not has_java():
        print("No Java 17 or later was found, so conda-forge's OpenJDK goes into the same folder.")
        pip("py-rattler==0.30.2")
        subprocess.run([PYTHON, "-c", INSTALL_JAVA, str(VENV / "java.partial")], check=True)
        (VENV / "java.partial").rename(VENV / "java")


if __name__ == "__main__":
    with Path(__file__).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            main(sys.argv[1])
        except subprocess.CalledProcessError:
            sys.exit("Set-up failed for the reason above. Mend that and run the command again.")
