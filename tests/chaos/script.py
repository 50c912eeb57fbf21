"""What a seed stands for: pools, apps, rounds of steps, and faults. The timing of a run is not part of it."""

import random
from dataclasses import dataclass

from tests.support.kinds import UNCONSOLIDATED
from tests.support.untidy import untidy_apps

POOL_KINDS = {"self-managed": 2, "managed": 1, "karpenter": 1}
CHANGES = {
    "in-place": 3,
    "roll": 5,
    "never-joins": 1,
    "crashes-pods": 2,
    "shrink": 2,
    "grow": 2,
    "move": 3,
    "repair": 2,
    "delete": 3,
}
BAD_IMAGES = ("never-joins", "crashes-pods")
ROLLS = ("roll", *BAD_IMAGES)
TWISTS = {"": 7, "pause": 2, "cancel": 2, "cancel-rollback": 2, "stop": 3, "race": 2, "repeat": 1}
AUTOSCALER_TWISTS = {"scale-up": 16, "stale-size": 16}
# How far an operation has come when its twist strikes.
MOMENTS = ("accepted", "running", "nodes", "leaving", "progress")
# These may fail or pause an operation; every other fault must go unnoticed.
OBSTACLES = ("stack-failure", "no-stock", "quota")
_UNATTENDED = {3: "hooks", 5: "node-repair", 7: "campaign"}


@dataclass(frozen=True)
class Step:
    kind: str
    pool: str  # a batch makes every pool
    door: str
    twist: str = ""
    moment: str = "accepted"
    rival_door: str = "https"

    def __str__(self):
        return f"{self.kind}/{self.door}" + (f"+{self.twist}" if self.twist else "")


@dataclass(frozen=True)
class Round:
    steps: tuple  # at once, each on its own pool
    faults: tuple  # for this round alone

    def __str__(self):
        return " & ".join(map(str, self.steps)) + "".join(f" !{kind}" for kind in _kinds(self.faults))


@dataclass(frozen=True)
class Script:
    seed: int
    pools: dict
    rounds: tuple
    faults: tuple  # throughout
    apps: tuple
    unattended: str = ""  # what happens to the first pool after the rounds

    def __str__(self):
        pools = "+".join(pool["kind"] for pool in self.pools.values())
        return f"{pools} [{' '.join(_kinds(self.faults))}] {', '.join(map(str, self.rounds))} {self.unattended}".strip()


def _kinds(faults):
    return dict.fromkeys(fault["kind"] for fault in faults)


def _pick(dice, weights):
    return dice.choices(list(weights), list(weights.values()))[0]


def script_for(seed):
    dice = random.Random(seed)
    names = [f"s{seed}-{letter}" for letter in ("ab" if dice.random() < 0.25 else "a")]
    if len(names) > 1:
        kinds = [{name: _pick(dice, CHANGES) for name in names[: dice.choice((1, 2))]}]
    else:
        kinds = [{names[0]: _pick(dice, CHANGES)}]
        if kinds[0][names[0]] not in ("delete", *BAD_IMAGES) and dice.random() < 0.4:
            kinds.append({names[0]: _pick(dice, CHANGES)})
    pools = {name: _pool(dice, shrinks=any(each.get(name) == "shrink" for each in kinds)) for name in names}
    for each in kinds:
        # A Karpenter pool has no size to change.
        each |= {n: "roll" for n, kind in each.items() if kind in ("shrink", "grow") and "size" not in pools[n]}
    kinds.insert(0, {names[0]: "batch" if len(names) > 1 else "create"})
    rounds = [
        Round(
            tuple(_step(dice, kind, name, "autoscaling" in pools[name]) for name, kind in each.items()),
            _round_faults(dice, next(iter(each.values()))),
        )
        for each in kinds
    ]
    faults = _standing_faults(dice, seed)
    # Deleting the only pool waits for an autoscaler unless the pods are tied to that pool, so most seeds tie them.
    place = {"nodeSelector": {"poolkeeper.io/pool": names[0]}} if len(names) == 1 and seed % 5 else {}
    apps = untidy_apps(dice, "untidy", dice.randint(2, 4), slowest=2, small=True, spreads=True, **place)
    unattended = "" if kinds[-1].get(names[0]) == "delete" else _UNATTENDED.get(seed % 8, "")
    return Script(seed, pools, tuple(rounds), faults, tuple(apps), unattended)


def _pool(dice, shrinks):
    pool = {"instanceType": "m5.large", "size": 2 if shrinks or dice.random() < 0.3 else 1}
    pool["availabilityZones"] = dice.choice((["us-east-1a"], ["us-east-1a", "us-east-1b"]))
    pool["kind"] = _pick(dice, POOL_KINDS)
    if pool["kind"] == "karpenter":
        del pool["size"]
        pool["karpenter"] = UNCONSOLIDATED
    elif dice.random() < 0.65:
        pool["autoscaling"] = {"enabled": True, "minSize": 1, "maxSize": dice.choice((3, 5))}
    return pool


def _step(dice, kind, pool, autoscaled):
    twists = dict(TWISTS)
    if kind in ("create", "batch"):
        twists[""] = 30
    elif autoscaled and kind in ROLLS:
        twists |= AUTOSCALER_TWISTS
    twist = _pick(dice, twists)
    doors = ("https",) if kind == "repair" or twist == "repeat" else ("https", "event", "console")
    reach = {"in-place": 2, "repair": 2, "batch": 2, "create": 3, "grow": 3, "never-joins": 3}.get(kind, len(MOMENTS))
    moments = MOMENTS[2:reach] if twist == "stale-size" else MOMENTS[:reach]
    return Step(kind, pool, dice.choice(doors), twist, dice.choice(moments), dice.choice(doors))


def _round_faults(dice, kind):
    creates = kind in ("create", "batch")
    if dice.random() > (0.12 if creates else 0.35):
        return ()
    if creates or kind == "delete":
        failures = [["create" if creates else "delete"]]
    else:
        failures = [["create"], ["delete"]] if kind == "move" else [["update"], ["update", "rollback"]]
    choices = [
        tuple({"kind": "stack-failure", "action": action, "times": 1} for action in dice.choice(failures)),
        ({"kind": "kube-unreachable"},),
    ]
    if kind in (*ROLLS, "grow", "move"):
        choices.append(dice.choice((({"kind": "no-stock", "zone": "us-east-1a"},), ({"kind": "quota", "vcpus": 2},))))
    return dice.choice(choices)


def _standing_faults(dice, seed):
    events = {"drop": dice.choice((0.1, 0.3, 1)), "duplicate": 0.3, "reorder": True}
    chances = (
        (0.6, {"kind": "events", **events, "seed": seed}),
        (0.6, {"kind": "throttle", "rate": dice.choice((0.02, 0.05, 0.1)), "seed": seed}),
        (0.7, {"kind": "crash", "rate": dice.choice((0.005, 0.01, 0.02)), "seed": seed}),
        (0.15, {"kind": "slow-stacks", "seconds": 2}),
    )
    return tuple(fault for chance, fault in chances if dice.random() < chance)
