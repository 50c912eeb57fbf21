"""Workloads as people really run them, drawn from a seed, each with what it may lose."""

from dataclasses import dataclass
from functools import partial

from tests.support.workloads import HOST, RECREATE, ZONE, apart, budget, deployment, job, rolling, stateful_set


@dataclass(frozen=True)
class App:
    name: str
    objects: tuple
    may_lose: int | None  # How many Ready pods it may be short of at once. None for a Job, which must only not fail.

    @property
    def workload(self):
        """As a plan names it."""
        return f"default/{self.objects[0]['kind']}/{self.name}"

    def floor(self, had):
        """The fewest Ready pods that it may have, if the plan has called it safe."""
        return max(min(had, 1), had - self.may_lose)


def untidy_apps(dice, prefix, count, slowest=30, small=False, spreads=False, **shared):
    """`slowest` is the longest that a pod takes to start or to stop, in seconds.

    A few `small` apps leave room on a single node. `spreads` adds topology spread, which the fakes cannot judge.
    Any other keywords go into every pod's spec.
    """
    makers = dice.choices([partial(_deployment, small=small), _stateful_set, _job], [6, 2, 1], k=count)
    names = (f"{prefix}-{index}" for index in range(count))
    return [
        make(dice, name, _pod(dice, name, slowest, small, spreads) | shared)
        for name, make in zip(names, makers, strict=True)
    ]


def _pod(dice, name, slowest, small, spreads):
    pod = {"starts_in": dice.randint(1, slowest), "stops_in": dice.randint(0, min(slowest, 25))}
    pod["requests"] = {"cpu": dice.choice(["20m", "50m", "100m"] if small else ["20m", "50m", "50m", "200m", "700m"])}
    quirks = [
        {"tolerations": [{"operator": "Exists"}]},
        {"affinity": apart(name)},
        {"affinity": apart(name, ZONE)},
        {"ports": [{"containerPort": 80, "hostPort": dice.choice([8080, 8081])}]},
        {"volumes": [{"name": "scratch", "emptyDir": {}}]},
        {"volumes": [{"name": "logs", "hostPath": {"path": "/var/log"}}]},
        {"annotations": {"poolkeeper.io/successor-first": dice.choice(["true", "false"])}},
    ]
    if spreads:
        spread = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": name}}}
        quirks += [{"topologySpreadConstraints": [spread | {"topologyKey": key}]} for key in (HOST, ZONE)]
    for quirk in dice.sample(quirks, dice.choice([0, 0, 1, 1, 2])):
        pod |= quirk
    return pod


def _deployment(dice, name, pod, small):
    replicas = dice.choice([1, 1, 1, 2, 2, 3] if small else [1, 1, 1, 2, 2, 3, 5, 8])
    spec, may_lose = dice.choice(
        [
            ({}, max(1, replicas // 4)),
            ({}, max(1, replicas // 4)),
            (RECREATE, 1),
            (rolling(maxUnavailable=0, maxSurge=1), 1),
            (rolling(maxUnavailable=2, maxSurge=0), 2),
            ({"minReadySeconds": 2}, max(1, replicas // 4)),
        ]
    )
    return _under_a_budget(dice, App(name, (deployment(name, replicas, spec, **pod),), may_lose))


def _stateful_set(dice, name, pod):
    made = stateful_set(name, dice.randint(1, 3), zonal_volume=dice.random() < 0.6, **pod)
    return _under_a_budget(dice, App(name, (made,), 1))


def _job(dice, name, pod):
    return App(name, (job(name, 6 * pod["starts_in"], dice.choice([0, 0, 1, 6]), **pod),), None)


def _under_a_budget(dice, app):
    if dice.random() < 0.7:
        return app
    limit = dice.randint(1, 2)
    return App(app.name, (*app.objects, budget(app.name, maxUnavailable=limit)), limit)
