"""Two of the points that `python -m tests.chaos.sweep` takes in full."""

from tests.chaos.crash_points import Point, run_points
from tests.chaos.trial import Result


def crashes_by_kind(box, *points):
    result = Result("crash points")
    run_points([Point(kind, f"{function}Function", call) for kind, function, call in points], box, result)
    return {kind: count for (heading, kind), count in result.figures.items() if heading == "Crashes that struck"}


def test_a_create_and_a_roll_end_cleanly_when_a_function_dies(box):
    assert crashes_by_kind(box, ("create", "Stack", 3), ("roll", "Nodes", 4)) == {"create": 1, "roll": 1}
