"""Ten pods off a node under a budget of one, beside `kubectl drain`."""

import subprocess

from tests.benchmarks.rig import DEFAULT_INTERVALS, carry_out, fresh_box, seconds_of
from tests.support.box import ELASTIC

ROUNDS = 3


def with_kubectl(box, _, node):
    kubectl = [box.info["kubectl"], f"--kubeconfig={box.info['clusters']['demo']['kubeconfig']}"]
    subprocess.run([*kubectl, "drain", node, "--ignore-daemonsets"], check=True, capture_output=True)


def with_poolkeeper(box, pool, node):
    carry_out(box, "POST", f"{pool}/nodes/delete", {"nodes": [node]}, poll_seconds=0.2)


def timed(box, name, drain):
    pool = box.create(name, 1, autoscaling=ELASTIC)
    [node] = box.kube.nodes(name)
    app = box.kube.serve(name, 10, 9, name)
    box.do("POST", f"{pool}/scale", {"size": 2})
    seconds = seconds_of(drain, box, pool, node["metadata"]["name"])
    assert app.fewest >= 9
    return seconds


def run():
    # kubectl sleeps for 5 s after each refusal, so one round says little.
    for _ in range(ROUNDS):
        with fresh_box(**DEFAULT_INTERVALS) as box:
            theirs, ours = timed(box, "kubectl", with_kubectl), timed(box, "ours", with_poolkeeper)
        yield f"{ours:.1f} s until the instance has ended; kubectl {theirs:.1f} s; {theirs / ours:.1f} times"
