"""Install the package as users do, in clean environments outside the checkout, and use it there.

It needs uv (pip install uv) and git. The git checks install what is committed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]
PLATFORMS = {
    "x86_64-manylinux_2_28": (),
    "aarch64-apple-darwin": ("cuda12", "cuda13"),  # macOS has no CUDA.
    "x86_64-pc-windows-msvc": (),
}
"""With the extras that cannot work there."""
NEEDS_AN_EXTRA = {
    "notebooks": ["report", "log.csv"],
    "plots": ["evaluate", "log.csv", "--plot", "board.png"],
    "tune": ["tune", "log.csv", "--search", "optuna"],
    "jax": ["train", "log.csv", "--backend", "jax", "-o", "a.model"],
    "cuda13": ["train", "log.csv", "--backend", "cupy", "-o", "a.model"],
    "cluster": ["cluster"],
}
WRITE_LOG = """import importlib.resources, recsys_accel as ra
assert importlib.resources.files(ra).joinpath("py.typed").is_file()
ra.datasets.generate(300, 200, 9000).to_pandas().to_csv("log.csv", index=False)"""


def run(*command: str | Path, folder: Path) -> None:
    """Run a command, and stop if it fails."""
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)


def environment(folder: Path, python: str) -> Path:
    """Make an empty environment, and return its Python."""
    run(*UV, "venv", "--python", python, "env", folder=folder)
    return folder / "env" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def use(folder: Path, source: str, version: str) -> None:
    """Try the core alone, and then a report and the course."""
    python = environment(folder, version)
    install = [*UV, "pip", "install", "--python", str(python)]
    ours = [str(python), "-m", "recsys_accel"]
    run(*install, f"recsys-accel @ {source}", folder=folder)
    run(python, "-c", WRITE_LOG, folder=folder)
    run(python.with_name("recsys-accel"), "demo", folder=folder)
    for extra, command in NEEDS_AN_EXTRA.items():
        done = subprocess.run([*ours, *command], cwd=folder, stderr=subprocess.PIPE, check=False)
        if done.returncode != 1 or f"[{extra}]".encode() not in done.stderr:
            sys.exit(f"{command} did not name the extra {extra}: {done.stderr!r}")
    run(*install, f"recsys-accel[notebooks] @ {source}", folder=folder)
    run(*ours, "report", "log.csv", folder=folder)
    run(*ours, "course", "lessons", "--html", "--size", "25000", folder=folder)


def resolve(folder: Path) -> None:
    """Resolve each extra for users, from wheels alone, for each platform."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = sorted(project["optional-dependencies"].keys() - {"test", "lint", "peers"})
    os.environ["MACOSX_DEPLOYMENT_TARGET"] = "14.0"
    for platform, impossible in PLATFORMS.items():
        for extra in (one for one in extras if one not in impossible):
            where = ["--python-platform", platform, "--only-binary", ":all:", "--extra", extra]
            run(*UV, "pip", "compile", ROOT / "pyproject.toml", *where, folder=folder)


def test(folder: Path, version: str, resolution: str, arguments: list[str]) -> None:
    """Run the tests on the highest or the lowest versions of what the package declares."""
    python = environment(folder, version)
    wanted = ["--resolution", resolution, "-r", str(ROOT / "pyproject.toml"), "--extra", "test"]
    run(*UV, "pip", "install", "--python", python, *wanted, "--editable", ROOT, folder=folder)
    subprocess.run([python, "-m", "pytest", "-q", *arguments], cwd=ROOT, check=True)


def main() -> None:
    """Run one check. Further arguments go to pytest."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["wheel", "git", "platforms", "highest", "lowest-direct"])
    parser.add_argument("--python", default=sys.executable, help="a version or a path")
    options, rest = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if options.check == "wheel":
            run(*UV, "build", "--out-dir", folder, ROOT, folder=folder)
            use(folder, next(folder.glob("*.whl")).as_uri(), options.python)
        elif options.check == "git":
            use(folder, f"git+{ROOT.as_uri()}", options.python)
        elif options.check == "platforms":
            resolve(folder)
        else:
            test(folder, options.python, options.check, rest)
    print(f"Passed: {options.check}")


if __name__ == "__main__":
    main()
