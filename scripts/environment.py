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
OLDEST = (3, 15)


def prepare(*extras: str) -> None:
    """Install the package with ``extras``, unless that was done for this ``pyproject.toml``."""
    if sys.version_info < OLDEST:
        sys.exit(f"recsys-accel needs Python {OLDEST[0]}.{OLDEST[1]} or later.")
    if not _succeeds("-c", f"import sys; sys.exit(sys.version_info < {OLDEST})"):
        if FOLDER.exists():
            print(f"Making {FOLDER} anew: its Python is too old or gone.", file=sys.stderr)
        venv.create(FOLDER, clear=True, symlinks=os.name != "nt")
    wanted = f"{ROOT}[{','.join(extras)}]" if extras else str(ROOT)
    digest = hashlib.sha256(wanted.encode() + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = FOLDER / f".installed-{digest[:16]}"
    if stamp.exists():
        return
    print(f"Installing packages into {FOLDER}. This happens once.", file=sys.stderr)
    if not _succeeds("-m", "pip", "-V"):
        venv.create(FOLDER, with_pip=True, symlinks=os.name != "nt")
    if run("pip", "install", "--quiet", "--disable-pip-version-check", "--editable", wanted):
        sys.exit("The installation failed; pip's message is above.")
    stamp.touch()


def _succeeds(*arguments: str) -> bool:
    """Tell whether the environment has a Python, and it ends well with these arguments."""
    try:
        return not subprocess.run([PYTHON, *arguments], capture_output=True).returncode
    except OSError:
        return False


def run(module: str, *arguments: str) -> int:
    """Run ``python -m module`` in the environment, from the checkout, and return its status."""
    try:
        return subprocess.run([PYTHON, "-m", module, *arguments], cwd=ROOT).returncode
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    prepare(*sys.argv[1:])
