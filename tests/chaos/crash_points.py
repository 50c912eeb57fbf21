"""Taking a one-node pool through its life, and killing a function after one chosen call of each operation."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from tests.chaos.doors import Request, polls
from tests.chaos.trial import trial_on
from tests.chaos.unattended import UNATTENDED
from tests.support.box import QUICK
from tests.support.kinds import UNCONSOLIDATED

KINDS = ("create", "roll", "rollback", *UNATTENDED, "delete")
POOL, SPARE = "web", "spare"
# Events are published after the operation has ended, so a crash there comes a moment later.
_LOOKS_FOR_A_LATE_CRASH = 8


@dataclass(frozen=True)
class Point:
    """Calls are counted per function: across functions, their order differs from run to run."""

    kind: str
    function: str | None = None  # None: nothing crashes
    call: int = 0
    onwards: bool = False  # and each later call, until the function makes no more

    def __str__(self):
        return f"{self.kind}:{self.function.removesuffix('Function')}:{self.call}" if self.function else self.kind


def points_of(kind, calls):
    """One for each mutating call of an undisturbed operation."""
    counts = Counter(call["function"] for call in calls if call["mutating"])
    return [
        # A step that polls saves each time, so a slower run has calls beyond these.
        Point(kind, function, call, onwards=call == count and function in ("NodesFunction", "StackFunction"))
        for function, count in sorted(counts.items())
        for call in range(1, count + 1)
    ]


def _name(call):
    method, _, path = call["action"].partition(" ")
    action = f"{method} {'eviction' if path.endswith('/eviction') else 'node'}" if "/" in path else call["action"]
    return f"{call['function'].removesuffix('Function')} {action}"


def run_points(points, box, result, pool_kind="self-managed"):
    """Returns the calls of the last operation of each kind."""
    with trial_on(box, result) as trial:
        life, calls = _Life(trial, pool_kind), {}
        for point in sorted(points, key=lambda point: KINDS.index(point.kind)):
            while point:
                result.summary += f"{point} "
                calls[point.kind], struck = life.play(point)
                point = replace(point, call=point.call + 1) if point.onwards and struck else None
        trial.clear_up()
    return calls


class _Life:
    def __init__(self, trial, pool_kind):
        self._trial, self._box, self._pool_kind = trial, trial.box, pool_kind

    def play(self, point):
        trial = self._trial
        if point.kind in UNATTENDED:
            self._prepare("roll")
            work = UNATTENDED[point.kind](trial, POOL)
        else:
            work = partial(self._request, point.kind, *self._prepare(point.kind))
        trial.tell(f"point {point}")
        self._box.control("DELETE", "/calls")
        if point.function:
            self._box.fault("crash-at", function=point.function, call=point.call)
        trial.promises[POOL] = promise if (promise := work()) is None else {"size": 1} | promise
        trial.judge()
        calls, struck = self._await_crash(point)
        self._box.control("DELETE", "/faults")
        trial.judge()
        return calls, struck

    def _request(self, kind, request, promise):
        ended = self._trial.do(request, "FAILED" if kind == "rollback" else "SUCCEEDED")
        if kind == "rollback":
            words = ended["statusMessage"]
            assert "was not healthy" in words and "was rolled back" in words, f"no clean rollback: {words}"
        return promise

    def _prepare(self, kind):
        """The operation's request, and what it must leave."""
        trial, image = self._trial, self._box.image("crashes-pods" if kind == "rollback" else "good")
        as_asked = {"size": 1, "image": image, "nodeImage": image}
        if kind == "create":
            trial.clear_up()
            return self._create(POOL, image), as_asked
        for pool in (POOL, SPARE) if kind == "delete" else (POOL,):
            if not trial.promises.get(pool):
                first = self._box.image()
                trial.do(self._create(pool, first))
                trial.promises[pool] = {"size": 1, "image": first, "nodeImage": first}
        if kind == "delete":
            trial.retire("shop")
            trial.serve(f"roaming-{len(trial.accepted)}", POOL, pinned=False)
            return Request("delete", POOL, {}), None
        if not trial.serves("shop"):
            trial.serve("shop", POOL)
        if kind == "roll":
            return Request("update", POOL, {"image": image, "options": QUICK}), as_asked
        options = {"health": {"soak": 0, "timeout": 2}}
        return Request("update", POOL, {"image": image, "options": options}), trial.promises[POOL]

    def _create(self, pool, image):
        spec = {"name": pool, "kind": self._pool_kind, "instanceType": "m5.large", "image": image}
        by_karpenter = self._pool_kind == "karpenter"
        return Request("create", None, spec | ({"karpenter": UNCONSOLIDATED} if by_karpenter else {"size": 1}))

    def _await_crash(self, point):
        trial = self._trial
        for _ in islice(polls("the crash"), _LOOKS_FOR_A_LATE_CRASH):
            calls = self._box.control("GET", "/calls")["calls"]
            made = [call for call in calls if call["mutating"] and call["function"] == point.function]
            if point.function and len(made) >= point.call:
                victim = made[point.call - 1]
                assert victim.get("fault") == "crash", f"the crash at {point} did not strike: {victim}"
                trial.count("Crashes that struck", point.kind)
                trial.count("Crashes by the call before them", _name(victim))
                return calls, True
        if point.function:
            trial.result.summary += "(no such call) "
            trial.count("Points past the last call of their run", point.kind)
        return calls, False
