"""Set up ``.venv`` in the checkout with the standard library alone, and run a module in it."""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / ".venv"
PYTHON = FOLDER / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def prepare(*extras: str) -> None:
    """Install the package with ``extras``, unless that was done for this ``pyproject.toml``."""
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("recsys-accel needs Python 3.11 or later.")
    wanted = f"{ROOT}[{','.join(extras)}]" if extras else str(ROOT)
    digest = hashlib.sha256(wanted.encode() + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = FOLDER / f".installed-{digest[:16]}"
    if stamp.exists() and PYTHON.exists():
        return
    print(f"Installing packages into {FOLDER}. This happens once.", file=sys.stderr)
    if (
        not PYTHON.exists()
        or subprocess.run([PYTHON, "-m", "pip", "-V"], capture_output=True).returncode
    ):
        venv.create(FOLDER, with_pip=True, symlinks=os.name != "nt")
    if run("pip", "install", "--quiet", "--disable-pip-version-check", "--editable", wanted):
        sys.exit("The installation failed; pip's message is above.")
    stamp.touch()


def run(module: str, *arguments: str) -> int:
    """Run ``python -m module`` in the environment, from the checkout, and return its status."""
    try:
        return subprocess.run([PYTHON, "-m", module, *arguments], cwd=ROOT).returncode
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    prepare(*sys.argv[1:])
