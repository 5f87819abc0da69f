"""Race recsys-accel against its peers on the CPU, on the same data, threads and evaluator.

The peers come with the `peers` extra. `ratio` is a contestant's time over the first one's.
"""

import argparse
import json
import tempfile
from pathlib import Path

from bench.race import Row, Setup, machine, print_rows

PAIR = ["ours-numpy", "implicit"]
ALL = [*PAIR, "rusket", "irspack", "cmfrec"]
RATERS = ["ours-numpy", "surprise"]

CASES = {
    "als-small": ("als", ALL, "small", 64, 15),
    "als-64": ("als", [*ALL, "ours-jax"], "large", 64, 15),
    "als-128": ("als", ALL, "large", 128, 8),
    "als-256": ("als", ALL, "large", 256, 8),
    "als-gowalla": ("als", ALL, "gowalla", 64, 15),
    "als-ml-1m": ("als", ALL, "ml-1m", 64, 15),
    "als-exact": ("als", ALL, "ml-1m", 64, 8, True),
    "top-small": ("top_k", PAIR, "small", 30_000),
    "top-large": ("top_k", [*PAIR, "ours-jax"], "large", 30_000),
    "top-gowalla": ("top_k", PAIR, "gowalla", 30_000),
    "top-ml-1m": ("top_k", PAIR, "ml-1m", 30_000),
    "top-one-large": ("top_k", PAIR, "large", 2000, True),
    "top-one-gowalla": ("top_k", PAIR, "gowalla", 2000, True),
    "bpr": ("ranker", [*PAIR, "rusket"], "BPR", "large"),
    "bpr-gowalla": ("ranker", [*PAIR, "rusket"], "BPR", "gowalla"),
    "ease-8000": ("ranker", ["ours-numpy", "irspack", "textbook"], "EASE", "8000-items"),
    "ease-20000": ("ranker", ["ours-numpy", "irspack"], "EASE", "large", 1000),
    "ease-41000": ("ranker", ["ours-numpy"], "EASE", "41000-items"),
    "item-knn": ("ranker", [*PAIR, "irspack"], "ItemKNN", "large"),
    "item-knn-gowalla": ("ranker", [*PAIR, "irspack"], "ItemKNN", "gowalla"),
    "user-knn-gowalla": ("ranker", ["ours-numpy", "irspack"], "UserKNN", "gowalla"),
    "svd": ("ranker", ["ours-numpy", "sklearn", "sklearn-arpack"], "TruncatedSVD", "large"),
    "svd-gowalla": (
        "ranker",
        ["ours-numpy", "sklearn", "sklearn-arpack"],
        "TruncatedSVD",
        "gowalla",
    ),
    "funk-svd": (
        "rater",
        [*RATERS, "cornac", "rusket", "ours-defaults", "ours-jax"],
        "FunkSVD",
        "ml-1m-ratings",
    ),
    "funk-svd-small": ("rater", [*RATERS, "cornac", "rusket"], "FunkSVD", "ml-100k-ratings"),
    "funk-svd-large": ("rater", ["ours-numpy", "cornac", "rusket"], "FunkSVD", "large-ratings"),
    "svd++": ("rater", RATERS, "SVD++", "ml-1m-ratings"),
    "svd++-small": ("rater", [*RATERS, "surprise-uncached"], "SVD++", "ml-100k-ratings"),
    "explicit-als": ("rater", ["ours-numpy", "cmfrec", "ours-jax"], "ExplicitALS", "ml-1m-ratings"),
    "explicit-als-large": ("rater", ["ours-numpy", "cmfrec"], "ExplicitALS", "large-ratings"),
    "item-knn-ratings": ("rater", RATERS, "ItemKNN", "ml-1m-ratings"),
    "user-knn-ratings": ("rater", RATERS, "UserKNN", "ml-1m-ratings"),
    "baseline": ("rater", RATERS, "Baseline", "ml-1m-ratings"),
    "random": ("rater", RATERS, "RandomRating", "ml-1m-ratings"),
    "svd-ratings": ("rater", ["ours-numpy"], "TruncatedSVD", "ml-1m-ratings"),
    "read": ("reading", ["ours", "pandas-arrow", "pandas"], 20_000_000),
    "evaluate": ("evaluating", [*PAIR, "ranx"], "large"),
    "tune": ("tuning", RATERS),
    "fold-in": ("folding_in", PAIR, "large", 1000),
    "fold-in-ml-1m": ("folding_in", PAIR, "ml-1m", 1000),
    "update": ("updating", ["ImplicitALS", "BPR", "FunkSVD", "ExplicitALS"], "ml-100k/u.data"),
    "update-retail": ("updating", ["ImplicitALS", "BPR"], "online-retail/orders.csv.gz"),
    "start-up": ("start_up",),
}
"""A function of ``bench.cases`` and its arguments."""


def main() -> None:
    """Run the chosen cases."""
    # Each contestant's process imports this file, and must not pay for our package.
    from bench import cases
    from bench.data import UnavailableError

    from recsys_accel.machine import usable_cores

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"all by default: {', '.join(CASES)}")
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--rounds", type=int, default=1, help="report the median of this many")
    parser.add_argument("--only", action="append", default=[], help="a contestant; repeat for more")
    parser.add_argument("--json", type=Path, help="also write the results here")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"unknown case {unknown.pop()!r}")

    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as folder:
        setup = Setup(Path(folder), options.threads, "cpu", options.rounds, frozenset(options.only))
        print(json.dumps(about := machine(setup)))
        for name in options.cases or CASES:
            function, *arguments = CASES[name]
            try:
                found = getattr(cases, str(function))(setup, *arguments)
            except UnavailableError as error:
                print(f"\n{name}: skipped, {error}")
                continue
            print_rows(found)
            rows += found
            if options.json:
                options.json.write_text(
                    json.dumps({"machine": about, "rows": rows}, indent=1), "utf-8"
                )


if __name__ == "__main__":
    main()
