"""Compile the fused kernels for an A100 and an H100, without either, and list what they need.

Each kernel's trial runs on the tests' stand-in for CuPy, through the real launcher, up to where
CUDA would take over. The exit status is 1 if a kernel spills registers or needs too much shared
memory, or if a launch does not match the parameters of the machine code. It needs Triton.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace
from typing import Any

sys.path.insert(1, str(Path(__file__).resolve().parents[1]))  # For the stand-in.
os.environ.pop("TRITON_INTERPRET", None)

import numpy as np
import triton

from recsys_accel.backends.cupy.backend import CupyBackend
from recsys_accel.backends.cupy.launcher import Launcher
from recsys_accel.kernels.fused import Variant, fused_kernels
from recsys_accel.machine import usable_cores
from recsys_accel.tables import format_table
from tests import cupy_stand_in

Row = dict[str, Any]

CAPABILITIES = (80, 90)
_SHARED = 99 * 1024  # What a program may have on the smallest of the cards from sm_80 on.
_OPT_IN = 48 * 1024
_PTX_TYPES = {"f32": "f4", "u32": "i4 u4", "u64": "i8 u8"}


def main() -> int:
    """Print a row for each compiled kernel, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--factors", type=int, nargs="+", default=[64, 128])
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    jobs = [
        (kernel.title, variant, capability)
        for kernel in fused_kernels()
        for variant in _variants(kernel.usual, options.factors)
        for capability in CAPABILITIES
    ]
    with ProcessPoolExecutor(usable_cores(), get_context("spawn")) as pool:
        rows = [row for found in pool.map(_compile, *zip(*jobs, strict=True)) for row in found]
    print(f"Triton {triton.__version__}")
    print(format_table({name: [row[name] for row in rows] for name in rows[0]}))
    if options.json:
        options.json.write_text(json.dumps({"rows": rows}, indent=1), "utf-8")
    return int(any(row["spilled_bytes"] or row["faults"] for row in rows))


def _variants(usual: Variant, factors: list[int]) -> list[Variant]:
    """List the widths with and without a column of biases, or with and without terms of time."""
    widths = [count + -count % 16 for count in factors]
    if len(usual) == 2:
        return [(width, terms) for width in widths for terms in (0, 3)]
    biased = [count + 1 + -(count + 1) % 16 for count in factors]
    return [(width,) for width in sorted({*widths, *biased})] if usual else [()]


def _compile(title: str, variant: Variant, capability: int) -> list[Row]:
    (kernel,) = (one for one in fused_kernels() if one.title == title)
    loaded: list[MachineCode] = []

    def load(path: str) -> Any:
        loaded.append(code := MachineCode(Path(path)))
        return SimpleNamespace(get_function=code.named)

    launcher = Launcher(SimpleNamespace(RawModule=load, cuda=cupy_stand_in.cupy.cuda), capability)
    launcher.verdicts[kernel, variant] = None
    with np.errstate(all="ignore"):  # No kernel runs, so the results mean nothing.
        kernel.trial(CupyBackend(cupy_stand_in.cupy, cupy_stand_in.cupyx, launcher, 1), variant)
    about = {"job": title, "variant": ", ".join(map(str, variant)), "card": f"sm_{capability}"}
    return [about | code.row() for code in loaded]


class MachineCode:
    """Stands in for CuPy's ``RawKernel``, and holds each launch against what was compiled."""

    max_dynamic_shared_size_bytes = _OPT_IN

    def __init__(self, cubin: Path) -> None:
        self._faults: set[str] = set()
        self._dump = subprocess.run(
            [triton.knobs.nvidia.cuobjdump.path, "-elf", "-res-usage", "-sass", cubin],
            capture_output=True,
            check=True,
            text=True,
        ).stdout
        self._ptx = cubin.with_suffix(".ptx").read_text("utf-8")

    def named(self, name: str) -> "MachineCode":
        """Do what ``get_function`` does."""
        self._name = name
        self._expect(f"Function {name}:" in self._dump, "its name")
        return self

    def __call__(
        self, grid: tuple[int], block: tuple[int], arguments: tuple[Any, ...], shared_mem: int
    ) -> None:
        """Check a launch. CuPy passes an array as a pointer, and a NumPy number in its own type."""
        given = [one.dtype if isinstance(one, np.generic) else np.dtype("u8") for one in arguments]
        sizes = re.findall(r"Ordinal\s*: (\w+)\s+Offset\s*: \w+\s+Size\s*: (\w+)", self._dump)
        by_place = sorted((int(place, 16), int(size, 16)) for place, size in sizes)
        self._expect(
            by_place == list(enumerate(one.itemsize for one in given)), "parameters' sizes"
        )

        header = self._ptx.partition(".entry")[2].partition("{")[0]
        declared = re.findall(r"\.param \.(\w+)( \.ptr)?", header)
        for (kind, pointer), one in zip(declared, given, strict=False):
            matches = one.str[1:] in _PTX_TYPES[kind].split() and bool(pointer) == (one == "u8")
            self._expect(matches, "parameters' types")
        self._expect(re.findall(r"\.reqntid (\d+)", header) == [str(block[0])], "threads")
        self._expect(
            shared_mem <= min(self.max_dynamic_shared_size_bytes, _SHARED), "shared memory"
        )
        self._launch = {"parameters": len(given), "threads": block[0], "shared_bytes": shared_mem}

    def row(self) -> Row:
        """Sum it up."""
        registers, stack = re.findall(r"REG:(\d+) STACK:(\d+)", self._dump)[0]
        return {
            "kernel": self._name,
            **self._launch,
            "registers": int(registers),
            "spilled_bytes": int(stack),
            "wide_loads": bool(re.search(r"LDG(STS)?\S*\.128", self._dump)),
            "tensor_cores": bool(re.search(r"HG?MMA", self._dump)),
            "faults": ", ".join(sorted(self._faults)),
        }

    def _expect(self, holds: bool, what: str) -> None:
        if not holds:
            self._faults.add(what)


if __name__ == "__main__":
    sys.exit(main())
