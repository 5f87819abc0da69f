"""``recsys-accel course``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from recsys_accel.cli.inputs import check_inputs
from recsys_accel.cli.output import say
from recsys_accel.course import notebooks, pages
from recsys_accel.errors import NotebookError, SettingError
from recsys_accel.files import write_text


def course(
    folder: Annotated[
        Path, Argument(metavar="FOLDER", help="Where your copy of the lessons goes.")
    ],
    lab: Annotated[bool, Option("--open", help="Then open JupyterLab there, at lesson 0.")] = False,
    html: Annotated[
        bool, Option("--html", help="Then run them, to linked pages in FOLDER/html.")
    ] = False,
    lesson: Annotated[
        list[int] | None, Option(help="For --html: a number. Repeat for more. [default: all]")
    ] = None,
    dataset: Annotated[
        str | None, Option(help="For --html: such as ml-100k. [default: cinema]")
    ] = None,
    file: Annotated[Path | None, Option(help="For --html: a log of your own.")] = None,
    titles: Annotated[Path | None, Option(help="For --file: item ids and titles.")] = None,
    encoding: Annotated[str | None, Option(help="For --file, such as cp1252.")] = None,
    size: Annotated[
        int | None, Option(help="For --html: ratings to generate. [default: 100000]")
    ] = None,
    backend: Annotated[str | None, Option(help="For --html: auto, numpy, jax or cupy.")] = None,
    timeout: Annotated[int, Option(help="For --html: the most seconds for one cell.")] = 1800,
) -> None:
    """Copy the Jupyter course into a folder. A lesson that is there is never overwritten."""
    paths = {
        name: path and str(path.expanduser().resolve())
        for name, path in (("file", file), ("titles", titles))
    }
    given = {"dataset": dataset, **paths, "encoding": encoding, "size": size, "backend": backend}
    parameters = {name: one for name, one in given.items() if one is not None}
    if (parameters or lesson) and not html:
        raise SettingError(
            f"--{next(iter(parameters), 'lesson')} goes with --html. In JupyterLab, "
            "edit a lesson's first cell."
        )
    for name in ("dataset", "size") if file else ("titles", "encoding"):
        if name in parameters:
            raise SettingError(f"--{name} {'does not go' if file else 'goes'} with --file.")
    check_inputs(file, titles)
    names = [path.name for path in notebooks.lessons()]
    if any(number not in range(len(names)) for number in lesson or []):
        raise SettingError(f"The lessons are 0 to {len(names) - 1}.")

    copied, changed = notebooks.copy_lessons(folder := folder.expanduser())
    say(f"Copied {len(copied)} of {len(names)} lessons to {folder}")
    for path in changed:
        say(f"Kept your own {path.name}; delete it to get this release's")
    chosen = [folder / name for number, name in enumerate(names) if not lesson or number in lesson]
    if html and not _publish(chosen, folder / "html", parameters, timeout):
        raise Exit(1)
    if lab:
        raise Exit(notebooks.open_lab(folder))


def _publish(lessons: list[Path], folder: Path, parameters: dict[str, Any], timeout: int) -> bool:
    """Run lessons to pages, and return whether all ran. One that fails loses no other."""
    folder.mkdir(exist_ok=True)
    done = {}
    for path in lessons:
        say(f"Running {path.name}")
        try:
            done[f"{path.stem}.html"] = notebooks.execute(
                path, parameters, folder / f"{path.stem}.failed.ipynb", timeout
            )
        except NotebookError as error:
            say(f"Error: {error}")
    shipped = {f"{path.stem}.html": path for path in notebooks.lessons()}
    titles = {
        name: pages.title_of(done[name][0] if name in done else notebooks.read(path))
        for name, path in shipped.items()
        if name in done or (folder / name).exists()  # An earlier run may have made it.
    }
    order = [None, *titles, None]
    for name, (notebook, figures) in done.items():
        at = order.index(name)
        menu = {"← Previous": order[at - 1], "All lessons": "index.html", "Next →": order[at + 1]}
        links = {label: one for label, one in menu.items() if one}
        write_text(folder / name, pages.page_of(notebook, figures, code=True, links=links))
    if done:
        write_text(folder / "index.html", pages.index_of(titles))
        say(f"Wrote {folder / 'index.html'}")
    return len(done) == len(lessons)
