"""Measures Braid beside a baseline, in a lab of its own. Needs root."""

import argparse
import json
import sys

from braidlab import build, system
from braidlab.bench import balancing, bonding, cpu, fairness
from braidlab.bench.experiment import Experiment
from braidlab.bench.results import Row, format_figure, table
from braidlab.lab import Lab

CASES = bonding.CASES | balancing.CASES | fairness.CASES | cpu.CASES


def _run(experiment: Experiment, runs: int, *, with_baseline: bool) -> list[Row]:
    braid_runs: list[list[float]] = [[] for _ in experiment.metrics]
    baseline_runs: list[list[float]] = [[] for _ in experiment.metrics]
    turns = [(experiment.braid, braid_runs)]
    if with_baseline and any(metric.has_baseline for metric in experiment.metrics):
        turns.append((experiment.baseline, baseline_runs))

    with Lab() as lab:
        hosts = experiment.cable(lab)
        for run in range(1, runs + 1):
            for transport, figures_by_metric in turns:
                with transport.ready(hosts):
                    figures = experiment.measure(hosts, transport)
                for so_far, figure in zip(figures_by_metric, figures, strict=True):
                    so_far.append(figure)
                shown = " ".join(map(format_figure, figures))
                print(f"{experiment.metrics[0].name} {run}/{runs} {transport.name}: {shown}", file=sys.stderr)
    return [
        Row(metric, braid, baseline, experiment.baseline.name)
        if metric.has_baseline
        else Row(metric, braid, [], "none")
        for metric, braid, baseline in zip(experiment.metrics, braid_runs, baseline_runs, strict=True)
    ]


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)} (default: all)")
    parser.add_argument("--json", action="store_true", help="print the rows as JSON")
    parser.add_argument("--runs", type=int, default=5, help="of each side (default: %(default)s)")
    parser.add_argument("--no-build", action="store_true", help="skip scripts/setup and scripts/build")
    parser.add_argument("--no-baseline", action="store_true", help="run Braid alone")
    parser.add_argument(
        "--no-variants", action="store_true", help="skip variants that need runs of their own"
    )
    options = parser.parse_intermixed_args()
    if unknown := [case for case in options.cases if case not in CASES]:
        parser.error(f'there is no case "{unknown[0]}": choose from {", ".join(CASES)}')
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    return options


def main() -> None:
    options = _options()
    system.require_root()
    if not options.no_build:
        build.set_up_and_build("braidd", "braid", "braid-load")
    rows = [
        row
        for case in dict.fromkeys(options.cases or CASES)
        for experiment in CASES[case][: 1 if options.no_variants else None]
        for row in _run(experiment, options.runs, with_baseline=not options.no_baseline)
    ]
    print(json.dumps([row.as_json() for row in rows], indent=2) if options.json else table(rows))
