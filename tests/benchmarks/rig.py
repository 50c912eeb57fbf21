"""What the benchmarks share: a sandbox of their own, and a roll under load."""

import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from samtranslator.yaml_helper import yaml_parse

from tests.support.box import ENDED, running_box

TEMPLATE = yaml_parse(Path("template.yaml").read_text())
DEFAULT_INTERVALS = {name: p["Default"] for name, p in TEMPLATE["Parameters"].items() if name.endswith("PollSeconds")}
NO_SWEEPS = {"SweepSchedule": "rate(1 day)"}


@contextmanager
def fresh_box(**parameters):
    with tempfile.TemporaryDirectory() as folder, running_box(Path(folder), **parameters) as box:
        yield box


def seconds_of(action, *arguments, **named):
    began = time.monotonic()
    action(*arguments, **named)
    return time.monotonic() - began


def carry_out(box, method, path, body, poll_seconds=0.5):
    """Asks seldom, because asking takes processor time from what is measured."""
    operation = box.start(method, path, body)
    while box.get(operation)["status"] not in (*ENDED, "PAUSED"):
        time.sleep(poll_seconds)
    return box.wait(operation)


def serve_spread(box, pool, nodes, min_available, ready_after=None):
    """Two pods a node, with requests that make the scheduler spread them."""
    annotations = {"sandbox.poolkeeper.io/ready-after": str(ready_after)} if ready_after else None
    return box.kube.serve(pool, 2 * nodes, min_available, pool, cpu="400m", annotations=annotations)
