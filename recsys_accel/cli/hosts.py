"""``train`` as one of several processes."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from recsys_accel import __version__
from recsys_accel.backends import join_hosts
from recsys_accel.checks import check_choice, check_integer
from recsys_accel.cli.inputs import Reading
from recsys_accel.cli.logs import for_training, notes_of
from recsys_accel.cli.output import say, saying_warnings
from recsys_accel.data.ratings import liking_threshold
from recsys_accel.errors import SettingError
from recsys_accel.models import Recommender
from recsys_accel.models.factors.alternating import Alternating


@dataclass(frozen=True)
class Hosts:
    """Where the processes of one fit meet."""

    processes: Annotated[
        int | None, Option(help="Train ALS on this many hosts, with this command on each.")
    ] = None
    process_id: Annotated[
        int | None, Option(help="This host's number, from 0. Process 0 writes the model.")
    ] = None
    coordinator: Annotated[
        str, Option(metavar="ADDRESS:PORT", help="Where process 0 listens for the others.")
    ] = "127.0.0.1:7865"
    address: Annotated[
        str | None,
        Option(help="This host's own, the only one on which it listens. [default: coordinator's]"),
    ] = None
    timeout: Annotated[
        int, Option(help="Seconds to wait for a process that has not joined, or is silent.")
    ] = 120

    def train(
        self,
        model: Recommender,
        file: Path,
        reading: Reading,
        output: Path,
        checkpoint: tuple[Path, float] | None,
    ) -> None:
        """Take part in the fit."""
        from recsys_accel.cluster.watching import watched

        if self.processes is None or self.process_id is None:
            raise SettingError("Training on several hosts needs both --processes and --process-id.")
        check_integer("--processes", self.processes, most=4096)
        check_integer("--process-id", self.process_id, 0, self.processes - 1)
        check_integer("--timeout", self.timeout)
        host, _, port = self.coordinator.rpartition(":")
        if not host or not port.isdecimal() or not 0 < int(port) < 2**16:
            raise SettingError(f"--coordinator takes ADDRESS:PORT, not {self.coordinator!r}.")
        if not isinstance(model, Alternating):
            raise SettingError("Only --model als and explicit-als train on several hosts.")
        check_choice("On several hosts, --backend", model.backend, ["auto", "jax"])
        check_choice("On several hosts, devices", model.devices, [None, "all"])
        reading.check(needs_likes=model.feedback != "ratings")
        again = "the job goes on from its checkpoint" if checkpoint else "--checkpoint saves work"
        watched(
            partial(
                self._take_part, model, file.expanduser(), reading, output.expanduser(), checkpoint
            ),
            f"See the other hosts' messages, and start all processes again; {again}.",
        )

    def _take_part(
        self,
        model: Alternating,
        file: Path,
        reading: Reading,
        output: Path,
        checkpoint: tuple[Path, float] | None,
    ) -> None:
        from recsys_accel.cluster.shares import read_share
        from recsys_accel.cluster.training import agree, train_share

        address = self.address or self.coordinator.rpartition(":")[0].strip("[]")
        place = self.processes or 1, self.process_id or 0
        backend = join_hosts(model.device, self.coordinator, address, *place, self.timeout)
        team, options = backend.team, reading.options()
        say(f"Process {team.number} of {team.size}: {backend.describe()}")
        chosen = {
            "release": __version__,
            "--min-value": reading.min_value,
            "--checkpoint": checkpoint is not None,
        }
        agree(model, options | chosen | {"titles": None}, team)
        with saying_warnings():
            share = read_share(file, options, team)
            rows = f"{team.total(len(share)):,} ({len(share.users):,} users, {len(share.items):,} "
            reading.account(
                share,
                f"{rows}items), of which this process holds {len(share):,}",
                None if model.feedback == "ratings" else partial(liking_threshold, team=team),
            )
            notes, share = notes_of(reading), for_training(share, reading, model)
            train_share(model, share, backend, output, notes, checkpoint)
        say(f"Saved {output}" if team.number == 0 else "Process 0 has saved the model")
