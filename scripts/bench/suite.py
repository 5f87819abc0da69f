"""Running the project's tests one at a time, so that each is a job with a limit of its own.

Under xdist, one CUDA error would fail all later tests of the same worker.
"""

import io
from contextlib import chdir, redirect_stdout
from pathlib import Path
from typing import Any

from bench.race import Row

ROOT = Path(__file__).resolve().parents[2]
KINDS = ("triton", "cupy", "jax")
"""A test can use the GPU if its id has one of these words."""


class _Listener:
    """A plugin for pytest."""

    def __init__(self) -> None:
        self.tests: list[str] = []
        self.reports: list[Any] = []

    def pytest_collection_finish(self, session: Any) -> None:
        self.tests = [item.nodeid for item in session.items]

    def pytest_collectreport(self, report: Any) -> None:
        self.reports.append(report)

    def pytest_runtest_logreport(self, report: Any) -> None:
        self.reports.append(report)


def collect() -> Row:
    """List the tests that can use the GPU, and the modules that were skipped or did not import."""
    try:
        heard, status, output = _pytest("--collect-only", "-k", " or ".join(KINDS))
    except ModuleNotFoundError as error:
        return {"status": "missing", "reason": f"{error}. The extra `test` has it."}
    modules = [
        {"name": report.nodeid, **_verdict(report)} for report in heard.reports if not report.passed
    ]
    if status and not modules:
        raise RuntimeError(f"pytest ended with status {status}.\n{output}")
    return {"tests": heard.tests, "modules": modules}


def run(test: str) -> Row:
    """Run one test in this process."""
    heard, status, output = _pytest(test)
    for report in sorted(heard.reports, key=lambda report: not report.failed):
        if not report.passed:
            return _verdict(report)
    if status:
        raise RuntimeError(f"pytest ended with status {status}.\n{output}")
    return {"status": "passed"}


def _pytest(*arguments: str) -> tuple[_Listener, int, str]:
    import pytest

    listener = _Listener()
    options = ["-p", "no:cacheprovider", "-p", "no:faulthandler", "--color=no"]
    with chdir(ROOT), redirect_stdout(io.StringIO()) as output:
        status = pytest.main([*options, *arguments], [listener])
    return listener, int(status), output.getvalue()


def _verdict(report: Any) -> Row:
    if report.skipped:
        return {"status": "skipped", "reason": getattr(report, "wasxfail", None) or _why(report)}
    return {"status": "failed", "error": _why(report), "traceback": report.longreprtext}


def _why(report: Any) -> str:
    if isinstance(report.longrepr, tuple):
        return str(report.longrepr[2]).removeprefix("Skipped: ")
    crash = getattr(report.longrepr, "reprcrash", None)
    return str(crash.message if crash else report.longreprtext.strip().rpartition("\n")[2])
