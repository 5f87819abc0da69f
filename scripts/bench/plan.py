"""What the GPU check runs, and in which order."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from bench import card, gpu_races, suite
from bench.check import Check
from bench.gpu_races import EXTREMES, HEADLINE, OTHERS, UNFUSED, Race
from bench.pool import Job
from bench.race import THREAD_VARIABLES, Setup
from bench.verify import CHECKS, verify

COLLECTION = Job("Tests", "collection", suite.collect)
_JAX = "ours-jax"


@dataclass(frozen=True)
class Stage:
    """Jobs that run side by side or, if they are ``timed``, each with the machine to itself."""

    title: str
    jobs: list[Job]
    timed: bool = False
    share: float = 1
    """It may take this much of the time that is left, until all later stages have had a turn."""


@dataclass(frozen=True)
class Plan:
    """The stages for the backends that work here."""

    setup: Setup
    backends: Sequence[str]
    whole: bool = False
    only: str = ""
    """A regular expression that a job's ``case: name`` must hold. To choose tests, it names
    ``Tests``."""

    @property
    def rehearsing(self) -> bool:
        return self.setup.device == "cpu"

    def stages(self, tests: Sequence[str] = ()) -> list[Stage]:
        """List the stages. The first one collects the ``tests`` that later ones run.

        JAX compiles slowly, so its turn at each thing comes after CuPy's results.
        """
        doubts, cupy_checks, jax_checks = self._checks()
        triton_tests, cupy_tests, jax_tests = self._tests(tests)
        headline, jax_headline = self._entries(HEADLINE, unfused=True)
        others, jax_others = self._entries(OTHERS[: self._most])
        extremes = self._entries(EXTREMES if self.whole and not self.rehearsing else [])
        first = [*doubts, *self._data(headline + jax_headline), *self._warm_ups(headline)]
        collection = [COLLECTION] if not self.only or "Tests" in self.only else []
        second = [*cupy_checks, *triton_tests, *self._warm_ups(jax_headline), *jax_checks]
        stages = [
            Stage("What is most in doubt; data and compiling", first + collection),
            Stage("The headline races", self._bandwidth() + self._laps(headline), True, 0.7),
            Stage("The other checks; the fused kernels' tests", second, share=0.6),
            Stage("JAX in the headline races", self._laps(jax_headline), True, 0.4),
            Stage("The other tests", cupy_tests + jax_tests, share=0.5),
            Stage("Compiling", self._data(others) + self._warm_ups(others), share=0.5),
            Stage("The other races", self._laps(others), True),
            Stage("Compiling with JAX", self._warm_ups(jax_others), share=0.5),
            Stage("JAX in the other races", self._laps(jax_others), True),
            Stage("The smallest and largest data", self._data(extremes[0] + extremes[1])),
            Stage("The smallest and largest races", self._laps(extremes[0] + extremes[1]), True),
        ]
        return [self._with_limits(stage) for stage in stages]

    def _with_limits(self, stage: Stage) -> Stage:
        """Set each job's time and threads. BLAS's spinning threads would slow its neighbours."""
        threads = dict.fromkeys(THREAD_VARIABLES, str(self.setup.threads if stage.timed else 1))
        patience = 5 if self.whole else 1
        jobs = [
            replace(job, seconds=job.seconds * patience, environment={**threads, **job.environment})
            for job in stage.jobs
        ]
        return replace(stage, jobs=jobs)

    def _wants(self, case: str, name: str) -> bool:
        return re.search(self.only, f"{case}: {name}") is not None

    def _chosen(self, jobs: Iterable[Job]) -> list[Job]:
        return [job for job in jobs if self._wants(job.case, job.name)]

    @property
    def _most(self) -> int | None:
        """How many tests of each kind, and how many of the other races, a rehearsal takes."""
        return 2 if self.rehearsing and not self.whole else None

    @property
    def _rows(self) -> int:
        return 1000 if self.rehearsing else 20_000

    def _checks(self) -> tuple[list[Job], list[Job], list[Job]]:
        """Return the first backend's checks that are in doubt, then the rest of each backend's."""
        checks = {
            name: one if isinstance(one, Check) else Check(one) for name, one in CHECKS.items()
        }
        # The largest start first, or small ones would never leave them room.
        names = sorted(checks, key=lambda name: -(checks[name].gigabytes or 0))
        doubts: list[Job] = []
        rest: dict[str, list[Job]] = {"cupy": [], "jax": []}
        for backend in self.backends:
            for name in names:
                if (check := checks[name]).only in (None, backend):
                    urgent = check.in_doubt and backend == self.backends[0]
                    (doubts if urgent else rest[backend]).append(self._check(name, check, backend))
        return self._chosen(doubts), self._chosen(rest["cupy"]), self._chosen(rest["jax"])

    def _check(self, name: str, check: Check, backend: str) -> Job:
        work = partial(verify, name, backend, self.setup.device, self._rows)
        job = Job(f"Checks, {backend}", name, work, check.seconds, group=backend)
        return replace(job, gigabytes=check.gigabytes, group=None) if check.gigabytes else job

    def _tests(self, tests: Sequence[str]) -> list[list[Job]]:
        """Return the tests of each of ``suite.KINDS``."""
        kinds: dict[str, list[Job]] = {kind: [] for kind in suite.KINDS}
        for test in tests:
            kind = next((kind for kind in suite.KINDS if kind in test.lower()), "jax")
            job = Job(f"Tests, {kind}", test, partial(suite.run, test), group=f"tests, {kind}")
            if "test_offsets" in test:  # On a GPU, its arrays take all of their memory.
                job = replace(job, gigabytes=40, group=None)
            kinds[kind].append(job)
        return [self._chosen(jobs)[: self._most] for jobs in kinds.values()]

    def _bandwidth(self) -> list[Job]:
        work = partial(card.bandwidth, self.backends[0], self.setup.device, self._rows)
        return self._chosen([Job("Bandwidth", "a copy within the device", work, 60)])

    def _entries(
        self, races: Iterable[Race], unfused: bool = False
    ) -> tuple[list[tuple[Race, str]], list[tuple[Race, str]]]:
        """Pair races with their contestants: all but JAX, and then JAX."""
        ours = [f"ours-{backend}" for backend in self.backends]
        if unfused and "cupy" in self.backends:
            ours.append(UNFUSED)
        entries = [
            (race, name)
            for race in (race.small() if self.rehearsing else race for race in races)
            for name in (*ours, *race.rivals)
            if self._wants(race.case, name)
        ]
        return (
            [(race, name) for race, name in entries if name != _JAX],
            [(race, name) for race, name in entries if name == _JAX],
        )

    def _data(self, entries: list[tuple[Race, str]]) -> list[Job]:
        races = {race.data: race for race, _ in entries}
        served = {race.data for race, _ in entries if race.function == "top_k"}
        return [
            Job(
                "Data",
                data,
                partial(gpu_races.prepare, data, data in served, self.setup),
                2 * race.seconds,
                gigabytes=0,
            )
            for data, race in races.items()
        ]

    def _laps(self, entries: list[tuple[Race, str]]) -> list[Job]:
        return [
            Job(
                race.case,
                name,
                partial(gpu_races.run, race, name, self.setup),
                race.seconds,
                environment=_environment(name),
            )
            for race, name in entries
        ]

    def _warm_ups(self, entries: list[tuple[Race, str]]) -> list[Job]:
        """JAX compiles for each shape, so it needs the race's own data. The rest need not wait."""
        return [
            Job(
                "Compiling",
                f"{race.case}, {name}",
                partial(
                    gpu_races.warm_up, race if name == _JAX else race.small(), name, self.setup
                ),
                gigabytes={_JAX: 8, "ours-numpy": 0}.get(name, 4),
                environment=_environment(name),
            )
            for race, name in entries
            if name != "implicit"
        ]


def _environment(contestant: str) -> dict[str, str]:
    return {"RECSYS_ACCEL_FUSED": "0"} if contestant == UNFUSED else {}
