"""Groups of options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from typing import Annotated, Any

from typer import Option

Json = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]


Cluster = Annotated[
    str | None, Option(metavar="ADDRESS", help="Train on this Dask cluster; see that command.")
]


@dataclass(frozen=True)
class Machine:
    """Where a model runs."""

    backend: Annotated[str, Option(help="auto, numpy, jax or cupy.")] = "auto"
    device: Annotated[str | None, Option(help="cpu or gpu.")] = None
    threads: Annotated[int | None, Option(help="Threads of the numpy backend. [default: all]")] = (
        None
    )


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each parameter that is a dataclass, as options of their own."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: one.annotation for name, one in parameters.items() if is_dataclass(one.annotation)
    }

    @functools.wraps(command)
    def gather(**options: Any) -> None:
        for name, group in groups.items():
            options[name] = group(
                **{field.name: options.pop(field.name) for field in fields(group)}
            )
        command(**options)

    flat = [one for name, one in parameters.items() if name not in groups]
    flat += [
        one for group in groups.values() for one in inspect.signature(group).parameters.values()
    ]
    gather.__signature__ = inspect.Signature([one.replace(kind=one.KEYWORD_ONLY) for one in flat])  # type: ignore[attr-defined]
    gather.__annotations__ = {one.name: one.annotation for one in flat}
    return gather
