"""Finding the shipped notebooks, copying them out, and running them in this very Python."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from recsys_accel.checks import check_choice
from recsys_accel.errors import NotebookError
from recsys_accel.extras import require
from recsys_accel.files import replacing

_INSTALLED = Path(__file__).with_name("shipped")
FOLDER = _INSTALLED if _INSTALLED.is_dir() else Path(__file__).parents[2] / "notebooks"
"""A wheel holds the notebooks within the package, and a checkout beside it."""

REPORT = FOLDER / "report.ipynb"


def lessons() -> list[Path]:
    """List the shipped lessons, in order."""
    return sorted(FOLDER.glob("[0-9][0-9]-*.ipynb"))


def read(path: Path) -> Any:
    """Return a notebook's cells and metadata."""
    return require("nbformat", "Reading a notebook", "notebooks").read(path, 4)


def copy_lessons(folder: Path) -> tuple[list[Path], list[Path]]:
    """Copy the lessons that are not there. Return those, and the ones there that differ."""
    if folder.is_file():
        raise NotADirectoryError(f"{folder} is a file. Give a folder for the lessons.")
    folder.mkdir(parents=True, exist_ok=True)
    copied, changed = [], []
    for lesson in lessons():
        if not os.path.lexists(target := folder / lesson.name):
            with replacing(target) as draft:
                shutil.copyfile(lesson, draft)
            copied.append(target)
        elif not target.is_file() or target.read_bytes() != lesson.read_bytes():
            changed.append(target)
    return copied, changed


@contextmanager
def _own_kernel() -> Iterator[Path]:
    """Make ``python3`` mean this interpreter: an installed kernel could be another environment's.

    Yield a scratch folder.
    """
    before = os.environ.get("JUPYTER_PATH")
    with tempfile.TemporaryDirectory() as folder:
        (kernel := Path(folder, "kernels", "python3")).mkdir(parents=True)
        command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        spec = {"argv": command, "display_name": "Python 3 (recsys-accel)", "language": "python"}
        (kernel / "kernel.json").write_text(json.dumps(spec), "utf-8")
        os.environ["JUPYTER_PATH"] = os.pathsep.join(filter(None, [folder, before]))
        try:
            yield Path(folder)
        finally:
            os.environ.pop("JUPYTER_PATH")
            os.environ.update({} if before is None else {"JUPYTER_PATH": before})


def _private_sockets(folder: Path) -> Any:
    """Talk to a kernel through files that only this user can open, where the system has them."""
    sockets = {"transport": "ipc", "ip": str(folder / "kernel")} if os.name == "posix" else {}
    return require("traitlets.config", "Running a notebook", "notebooks").Config(
        KernelManager=sockets
    )


def open_lab(folder: Path) -> int:
    """Run JupyterLab with the first lesson open, until it is stopped. Return its exit status."""
    require("jupyterlab", "Opening the course", "notebooks")
    with _own_kernel():
        server = subprocess.Popen(
            [sys.executable, "-m", "jupyterlab", lessons()[0].name], cwd=folder
        )
        while server.returncode is None:
            with suppress(KeyboardInterrupt):  # The server gets it too, and asks whether to stop.
                server.wait()
    return server.returncode


def execute(
    path: Path, parameters: Mapping[str, Any], kept: Path, timeout: int | None = None
) -> tuple[Any, dict[str, Any]]:
    """Run a notebook through Papermill, and return it with its figures.

    If a cell fails, or takes more than ``timeout`` seconds, the notebook so far goes to ``kept``.
    """
    papermill, _ = (
        require(name, "Running a notebook", "notebooks") for name in ("papermill", "ipykernel")
    )
    with _own_kernel() as scratch:
        # Papermill would take braces in a path for parameters.
        source, done, figures = (
            scratch / name for name in ("in.ipynb", "out.ipynb", "figures.json")
        )
        shutil.copyfile(path, source)
        for name in parameters:
            check_choice("A parameter", name, papermill.inspect_notebook(source))
        try:
            notebook = papermill.execute_notebook(
                source,
                done,
                {**parameters, "figures_file": str(figures)},
                kernel_name="python3",
                progress_bar=False,
                execution_timeout=timeout,
                request_save_on_cell_execute=False,
                shutdown_kernel="immediate",
                config=_private_sockets(scratch),
            )
            if not figures.exists():  # To Papermill, `sys.exit(0)` is a success.
                raise RuntimeError("It stopped before its last cell.")
        except (papermill.PapermillExecutionError, RuntimeError, TimeoutError) as error:
            with replacing(kept) as draft:
                shutil.copyfile(done if done.exists() else source, draft)
            failed: Any = error
            in_cell = isinstance(error, papermill.PapermillExecutionError)
            cause = f"{failed.ename}: {failed.evalue}" if in_cell else str(error).partition("\n")[0]
            raise NotebookError(
                f"{path.name} failed. {cause} The notebook so far is in {kept}"
            ) from None
        return notebook, json.loads(figures.read_bytes())
