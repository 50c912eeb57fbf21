"""Kills the function after each mutating call of each kind of work, and checks each end."""

import argparse
import math
import re
import sys
from functools import partial

from tests.chaos.campaign import Campaign, parser_for, positive
from tests.chaos.crash_points import KINDS, Point, points_of, run_points
from tests.chaos.script import POOL_KINDS

_CHANGES_PER_LIFE = 6


def lives_for(points):
    """Shares the points out, so that one pool's create, rolls and delete each serve one."""
    by_kind = [[point for point in points if point.kind == kind] for kind in KINDS]
    creates, *changes, deletes = map(len, by_kind)
    count = max(creates, deletes, math.ceil(sum(changes) / _CHANGES_PER_LIFE))
    return [[point for of_kind in by_kind for point in of_kind[life::count]] for life in range(count)]


def _point(text):
    if not (parts := re.fullmatch(rf"({'|'.join(KINDS)}):(\w+):([1-9][0-9]*)", text)):
        raise argparse.ArgumentTypeError("must look like roll:Nodes:7")
    return Point(parts[1], f"{parts[2]}Function", int(parts[3]))


def _find_points(campaign, kinds, every, pool_kind):
    points = []

    def rehearse(box, result):
        for kind, calls in run_points([Point(kind) for kind in kinds], box, result, pool_kind).items():
            found = points_of(kind, calls)
            result.figures["Mutating calls when undisturbed", kind] = len(found)
            points.extend(found[::every])

    campaign.run([("rehearsal", rehearse)], jobs=1)
    return points


def main():
    parser = parser_for("tests.chaos.sweep", __doc__)
    parser.add_argument("--only", choices=KINDS, metavar="KIND", help=f"one of {', '.join(KINDS)}")
    parser.add_argument("--kind", choices=POOL_KINDS, default="self-managed", help="of the pool")
    parser.add_argument("--every", type=positive, default=1, metavar="K", help="only every Kth call")
    parser.add_argument("--point", type=_point, action="append", help="only this one, such as roll:Nodes:7")
    asked = parser.parse_args()
    campaign = Campaign()
    points = asked.point or _find_points(campaign, [asked.only] if asked.only else KINDS, asked.every, asked.kind)
    lives = enumerate(lives_for(points), 1)
    campaign.run(
        [(f"life {number}", partial(run_points, life, pool_kind=asked.kind)) for number, life in lives], asked.jobs
    )
    status = campaign.report("lives of a pool", asked.jobs)
    if not any(result.figures["Crashes that struck", kind] for result in campaign.results for kind in KINDS):
        print("No crash struck, so nothing was shown.")
        return 1
    return status


if __name__ == "__main__":
    sys.exit(main())
