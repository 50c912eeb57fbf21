"""Runs the benchmarks that are named, or all. docs/performance.md has the method and the current figures."""

import argparse

from tests.benchmarks import bill, campaign, cold_start, drain, growth, placement, reads, roll, starts, status

BENCHMARKS = {
    "starts": starts,
    "cold-start": cold_start,
    "status": status,
    "drain": drain,
    "roll": roll,
    "growth": growth,
    "campaign": campaign,
    "placement": placement,
    "reads": reads,
    "bill": bill,
}

parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
names = parser.parse_args().names
if unknown := set(names) - BENCHMARKS.keys():
    parser.error(f"there is no benchmark {', '.join(sorted(unknown))}; there are {', '.join(BENCHMARKS)}")
for name in names or BENCHMARKS:
    print(f"{name}: {BENCHMARKS[name].__doc__.splitlines()[0]}", flush=True)
    for line in BENCHMARKS[name].run():
        print(f"  {line}", flush=True)
