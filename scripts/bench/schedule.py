"""Running the GPU check's stages within its time."""

import time

from bench.gpu_races import is_installed
from bench.plan import COLLECTION, Plan, Stage
from bench.pool import run_jobs
from bench.results import Results


def run_plan(plan: Plan, results: Results, gigabytes: float, deadline: float) -> None:
    """Give each stage its share of the time. What was cut short then gets any that is left."""

    def run(stage: Stage, share: float) -> None:
        jobs, now = [job for job in stage.jobs if results.of(job) is None], time.monotonic()
        if jobs and now < deadline:
            print(f"\n{stage.title}", flush=True)
            workers = 1 if stage.timed else plan.setup.threads
            run_jobs(jobs, results.record, workers, gigabytes, now + share * (deadline - now))

    stages = plan.stages()
    _announce(stages, results)
    run(stages[0], 1)
    collected = results.of(COLLECTION) or {}
    tests = collected.pop("tests", [])
    for module in collected.pop("modules", []):
        results.add({"case": "Test modules", **module})
    stages = plan.stages(tests)
    _announce(stages, results)
    if not any(job.name != COLLECTION.name for stage in stages for job in stage.jobs):
        error = f"No job matches {plan.only!r}."
        results.add({"case": "Options", "name": "--only", "status": "failed", "error": error})
    for stage in stages:
        run(stage, stage.share)
    for stage in stages:
        run(stage, 1)


def _announce(stages: list[Stage], results: Results) -> None:
    jobs = [job for stage in stages for job in stage.jobs]
    results.expect(jobs)
    for job in jobs:
        if results.of(job) is None and not is_installed(job.name):
            results.record(job, {"status": "missing", "reason": "It is not installed."})
