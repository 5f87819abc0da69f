"""The GPU check's results, which are printed and saved as they come."""

import json
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from bench.pool import Job
from bench.race import Row, print_rows
from recsys_accel.files import write_text

_FIGURES = {"seconds": ".4g", "relative_error": "", "gigabytes_per_second": ".0f"}
_MOST_NAMES = 10


class Results:
    """Rows in the order of their arrival, and then the jobs that have not run."""

    def __init__(self, path: Path, machine: Row) -> None:
        self._path, self._machine, self._started = path, machine, time.monotonic()
        self._ended: dict[tuple[str, str], Row] = {}
        self._expected: dict[tuple[str, str], Row] = {}

    @property
    def rows(self) -> list[Row]:
        waiting = (row for key, row in self._expected.items() if key not in self._ended)
        return [*self._ended.values(), *waiting]

    def expect(self, jobs: Iterable[Job]) -> None:
        """List jobs as not run, so that the file is true whenever this process is killed."""
        for job in jobs:
            row = {"case": job.case, "name": job.name, "status": "not run"}
            self._expected[job.case, job.name] = row
        self._save()

    def of(self, job: Job) -> Row | None:
        """Return a job's row, if it has ended."""
        return self._ended.get((job.case, job.name))

    def record(self, job: Job, found: Row) -> None:
        """Save and print one result."""
        self.add({"case": job.case, "name": job.name, **found})

    def add(self, row: Row) -> None:
        """Save and print a row that has its ``case``, ``name`` and ``status``."""
        if "seconds" in row:
            rivals = [one for one in self.rows if one["case"] == row["case"] and "seconds" in one]
            row["ratio"] = row["seconds"] / [*rivals, row][0]["seconds"]
        self._ended[row["case"], row["name"]] = row
        self._save()
        print(f"{time.monotonic() - self._started:4.0f} s  {_line(row)}", flush=True)

    def summarize(self) -> None:
        """Print the failures, the races and the counts, which the end of a long log then holds."""
        cases: dict[str, list[Row]] = {}
        for row in self.rows:
            cases.setdefault(row["case"], []).append(row)
        print()
        for row in self.rows:
            if row["status"] == "failed":
                print(_line(row))
        for rows in cases.values():
            print_rows([_for_table(row) for row in rows if "seconds" in row])
        print()
        for case, rows in cases.items():
            counts = Counter(row["status"] for row in rows)
            print(f"{case}: {', '.join(f'{count} {status}' for status, count in counts.items())}")
            if 0 < counts["not run"] <= _MOST_NAMES:
                names = (row["name"] for row in rows if row["status"] == "not run")
                print(f"  not run: {'; '.join(names)}")
        print(f"Every result is in {self._path}.")

    def exit_status(self) -> int:
        """Return 1 if anything failed, else 3 if anything was not run, else 0."""
        statuses = {row["status"] for row in self.rows}
        return 1 if "failed" in statuses else 3 if "not run" in statuses else 0

    def _save(self) -> None:
        rows = self.rows
        counts = Counter(row["status"] for row in rows)
        content = {"machine": self._machine, "counts": counts, "rows": rows}
        # Indenting thousands of rows after each test would keep the workers waiting.
        write_text(self._path, json.dumps(content))


def _line(row: Row) -> str:
    figures = [f"{name} {row[name]:{style}}" for name, style in _FIGURES.items() if name in row]
    notes = [row[name].partition("\n")[0] for name in ("device", "error", "reason") if name in row]
    return "  ".join([f"{row['status']:7}", f"{row['case']}: {row['name']}", *figures, *notes])


def _for_table(row: Row) -> Row:
    hidden = ("status", "timed", "wall_seconds")
    return {name: row[name] for name in row if name not in hidden} | {"case": row["timed"]}
