"""A log of which each process holds some users' events, under the ids of the whole."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from recsys_accel.backends.team import Team
from recsys_accel.data.ids import IdIndex
from recsys_accel.data.interactions import Interactions
from recsys_accel.data.reading import catalogues, sources
from recsys_accel.data.reading.assembly import assemble, warn_left_out
from recsys_accel.data.reading.id_cells import drop_markers
from recsys_accel.data.reading.options import Options
from recsys_accel.data.source import Source
from recsys_accel.errors import DataError, RecsysError


def read_share(path: Path, options: Mapping[str, Any], team: Team) -> Interactions:
    """Read an equal share of the rows, with ``read``'s options, and send each to its user's owner.

    Together, the members' logs are the one that ``read`` gives. Only process 0 has the titles.
    """
    log, listing = _read_own(path, options, team)
    source = _common_source(log, listing, team)
    if "title" not in source.columns:
        log = replace(log, titles=None)
    users, items = (_common_ids(index, team) for index in (log.users, log.items))
    events = log.events()
    for name in ("values", "weights"):  # As one file of float64 widens all.
        if name in events and max(team.gather(events[name].itemsize)) == 8:
            events[name] = events[name].astype(np.float64, copy=False)
    for name, common, own in (("user_codes", users, log.users), ("item_codes", items, log.items)):
        events[name] = common.match(own.ids).astype(np.int32)[events[name]]
    log = replace(log, users=users, items=items, titles=_titles(log, items, team), **events)
    del events
    log = _without_markers(replace(log, source=source), team)
    if not (count := team.total(len(log))):
        raise DataError(f"No row of {path} is complete.")
    if log.source is not None and log.source.left_out:
        warn_left_out(log.source.left_out, count + log.source.left_out, ["user, item or value"])
    with team.together():
        if team.number == 0 and (titles := options.get("titles")):
            encoding, title = options["encoding"], options.get("title")
            log = catalogues.with_titles(log, Path(titles), encoding, title)
    owners = team.owners(np.bincount(log.user_codes, minlength=len(log.users)))[log.user_codes]
    for name in list(log.events()):  # One at a time, so that only one is held twice.
        log = replace(log, **{name: team.exchange(owners, getattr(log, name))})  # type: ignore[arg-type]
    return log


def _read_own(path: Path, options: Mapping[str, Any], team: Team) -> tuple[Interactions, str]:
    """Read this member's rows. Another's may have to settle whether its dates are day first."""

    def read(**more: Any) -> tuple[Interactions, str]:
        how = Options.of({**options, **more})
        raw, listing = sources.read_share(path, how, team.number, team.size)
        return assemble(raw, how, is_share=True), listing

    found: Any = None
    with suppress(RecsysError, OSError):  # It is met again below.
        found = read()
    orders = set(team.gather(found and found[0].source.date_order)) - {None}
    with team.together():
        return found or read(**{"time_format": orders.pop()} if orders else {})


def _common_source(log: Interactions, listing: str, team: Team) -> Source:
    """Check that the members have read the same files in the same way. The first names columns."""
    source: Any = log.source
    described = asdict(source)
    del described["guards"]  # Each host has folders of its own.
    listings, every = zip(*team.gather([listing, described]), strict=True)
    if len(set(listings)) > 1:
        raise DataError("The processes see different files. Give each the same folder, or a copy.")
    if not all("title" in one["columns"] for one in every):  # A share saw that they are no titles.
        for one in every:
            one["columns"].pop("title", None)
    if len(roles := {", ".join(one["columns"]) for one in every}) > 1:
        raise DataError(f"The files differ in their columns: {'; '.join(sorted(roles))}.")
    common = every[0] | {"left_out": sum(one["left_out"] for one in every)}
    for name in ("date_order", "time_numbers"):
        if len(ways := {one[name] for one in every} - {None}) > 1:
            raise DataError(
                f"Parts of the log read their times as {' and as '.join(sorted(ways))}. "
                "Give time_format=, or time=False."
            )
        common[name] = next(iter(ways), None)
    return Source(**common, guards=source.guards)


def _common_ids(own: IdIndex, team: Team) -> IdIndex:
    """Unite the members' ids. They are integers only if all are."""
    kinds = set(team.gather(own.ids.dtype.kind if len(own) else "i"))
    if "O" in kinds:
        texts: set[str] = set()
        for member in range(team.size):
            texts.update(map(str, team.value_of(member, own.ids.tolist())))
        return IdIndex(np.array(sorted(texts), object), own.role)
    ids = numbers = own.ids.astype(np.uint64 if "u" in kinds else np.int64)
    for member in range(team.size):
        ids = np.union1d(ids, team.array_of(member, numbers))
    return IdIndex(ids, own.role)


def _titles(log: Interactions, items: IdIndex, team: Team) -> Any:
    """Give each item the first title that stands beside it in any share."""
    if log.titles is None:
        return None
    titles, titled = np.full(len(items), None, object), log.titles.astype(bool)
    own = [items.match(log.item_ids)[titled].tolist(), log.titles[titled].tolist()]
    for codes, texts in reversed(team.gather(own)):
        titles[codes] = texts
    return titles if team.number == 0 else None


def _without_markers(log: Interactions, team: Team) -> Interactions:
    """Leave out the rows of ``NULL`` and its like, which only all ids together can tell."""
    kept = np.ones(len(log), bool)
    for index, codes in ((log.users, log.user_codes), (log.items, log.item_codes)):
        if index.is_text:
            cells, counts = index.ids.tolist(), np.bincount(codes, minlength=len(index))
            drop_markers(cells, index.role, team.total(counts).copy)
            kept &= np.array([cell is not None for cell in cells])[codes]
    if not (dropped := int(team.total(np.count_nonzero(~kept)))):
        return log
    changes = log.events(kept)
    for side, name in (("users", "user_codes"), ("items", "item_codes")):
        index = getattr(log, side)
        used = team.total(np.bincount(changes[name], minlength=len(index))) > 0
        changes[side] = IdIndex(index.ids[used], index.role)
        changes[name] = (np.cumsum(used, dtype=np.int32) - 1)[changes[name]]
    source: Any = log.source
    return replace(
        log,
        titles=None if log.titles is None else log.titles[used],
        source=replace(source, left_out=source.left_out + dropped),
        **changes,
    )


@contextmanager
def collected(log: Interactions, team: Team, folder: Path) -> Iterator[Interactions]:
    """Yield, to process 0, the whole log. Its events pass through files in ``folder``."""
    with ExitStack() as stack:
        columns = {}
        for name, own in log.events().items():
            file = None if team.number else stack.enter_context(tempfile.TemporaryFile(dir=folder))
            for member in range(team.size):
                for piece in team.pass_on([(member, 0)], own) if member else [own]:
                    if file is not None:
                        file.write(np.ascontiguousarray(piece).view(np.uint8).data)
            if file is not None:
                file.flush()
                columns[name] = np.memmap(file, own.dtype, "r")
        yield replace(log, **columns)  # type: ignore[arg-type]
