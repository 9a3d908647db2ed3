"""Measures an agent against the mock at the real intervals, and a peer in the same run."""

import argparse
import shlex
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.measures import Bench


def spread(values: list[float]) -> str:
    low, middle, high = (
        f"{float(f'{value:.3g}'):g}" for value in (min(values), median(values), max(values))
    )
    return middle if low == high else f"{middle} ({low} to {high})"


def print_figures(bench: Bench) -> None:
    print("| Measure | Ours | Peer | Ours / peer | Floor | Ours / floor |\n|" + " --- |" * 6)
    for row, by_agent in bench.figures.items():
        cells = [row, spread(by_agent["ours"])]
        for other in (by_agent["peer"], by_agent["floor"]):
            ratios = [mine / theirs for mine in by_agent["ours"] for theirs in other if theirs]
            cells += [spread(other) if other else "", spread(ratios) if ratios else ""]
        print(f"| {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--venv", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--agent", metavar="COMMAND", help="default: clawmanager-hermes")
    parser.add_argument("--peer", metavar="COMMAND", help="another agent to compare with")
    parser.add_argument("--skills", type=int, nargs="+", default=[80, 800, 8000], metavar="N")
    parser.add_argument("--idle-seconds", type=float, default=900)
    parser.add_argument("--commands", type=int, default=10_000, help="for endurance, in 100s")
    parser.add_argument("--repeats", type=int, default=3)
    measures = (
        "start",
        "hashing",
        "apply",
        "sync",
        "restart",
        "transfer",
        "reactions",
        "endurance",
        "disk",
        "idle",
    )
    parser.add_argument("--only", nargs="+", choices=measures, default=measures)
    options = parser.parse_args()

    agents = {
        "ours": shlex.split(options.agent or "") or [f"{options.venv}/bin/clawmanager-hermes"]
    }
    if options.peer:
        agents["peer"] = shlex.split(options.peer)
    arguments = {
        "idle": (options.skills, options.idle_seconds),
        "sync": (options.skills,),
        "endurance": (options.commands,),
    }
    with tempfile.TemporaryDirectory(prefix="clawmanager-bench-") as folder:
        bench = Bench(agents, options.venv / "bin/python", Path(folder), options.repeats)
        for measure in options.only:
            print(f"measuring: {measure}", file=sys.stderr, flush=True)
            getattr(bench, measure)(*arguments.get(measure, ()))
    print_figures(bench)


if __name__ == "__main__":
    main()
