"""One chaos run: a seed's script, played on a sandbox whose cluster is empty, and judged after every round."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor, wait

from tests.chaos.apps import at_risk
from tests.chaos.doors import Request
from tests.chaos.script import OBSTACLES, script_for
from tests.chaos.steps import Play, as_created
from tests.chaos.trial import trial_on
from tests.chaos.unattended import UNATTENDED
from tests.chaos.world import stored_pools
from tests.support.box import CLUSTER

_OUTAGE_SECONDS = 6
_STRUCK = "Faults that struck"


def run_seed(seed, box, result):
    script = script_for(seed)
    result.summary = str(script)
    box.control("DELETE", "/calls")
    with trial_on(box, result) as trial:
        run = _Run(trial, script)
        try:
            for each in script.rounds:
                run.play(each)
            run.leave_unattended()
        finally:
            run.tally()
        box.control("DELETE", "/faults")
        trial.clear_up()


class _Run:
    def __init__(self, trial, script):
        self._trial, self._box, self._script = trial, trial.box, script
        self._lock = threading.Lock()
        self._extra = ()
        self._injections = 0
        self._inject(())

    def play(self, each):
        trial, kinds = self._trial, {fault["kind"] for fault in each.faults}
        trial.tell(f"round: {each}")
        trial.apps.begin_round(trial.accepted)
        if each is self._script.rounds[1]:
            # A Job runs for only a few seconds, so it starts just before the first change.
            trial.apps.deploy([app for app in self._script.apps if not app.may_lose])
        plays = [Play(trial, self._script, step, bool(kinds & set(OBSTACLES)), self._lift) for step in each.steps]
        if each.faults:
            self._inject(each.faults)
        with ThreadPoolExecutor() as threads:
            playing = [threads.submit(play.run) for play in plays]
            if "kube-unreachable" in kinds:
                wait(playing, _OUTAGE_SECONDS)
                self._lift()
            endings = [ended for future in playing for ended in future.result()]
        self._lift()
        self._count_obstacles(kinds, endings)
        trial.judge()
        if self._mend(first=each is self._script.rounds[0], last=each is self._script.rounds[-1]):
            trial.judge()
        trial.apps.end_round(trial.accepted)

    def leave_unattended(self):
        trial, kind, name = self._trial, self._script.unattended, next(iter(self._script.pools))
        if not kind or stored_pools(self._box).get(name, {}).get("status") != "READY":
            return
        trial.tell(f"unattended: {kind}")
        # No one is there to force what a plan has foretold.
        trial.apps.retire_all()
        trial.promises[name] = {}
        trial.promises[name] = UNATTENDED[kind](trial, name)()
        trial.judge()
        trial.count("Steps", kind)

    def tally(self):
        trial = self._trial
        for operation in trial.operations().values():
            trial.count("Operations by type and ending", f"{operation['type']} {operation['status']}")
            for outcome in at_risk(operation).values():
                trial.count("Workloads in plans", outcome)
            trial.count("Workloads in plans", "safe", operation.get("plan", {}).get("workloads", {}).get("safe", 0))
        for each in self._script.rounds:
            for step in each.steps:
                trial.count("Steps", step.kind)
        for pool in self._script.pools.values():
            trial.count("Pools by kind", pool["kind"])
        faults = [*self._script.faults, *(fault for each in self._script.rounds for fault in each.faults)]
        for kind in {fault["kind"] for fault in faults}:
            trial.count("Runs under each fault", kind)
        for call in self._box.control("GET", "/calls")["calls"]:
            if "fault" in call:
                trial.count(_STRUCK, f"{call['fault']} (calls)")
        trial.count(_STRUCK, "crash (commands replayed from the dead-letter queue)", trial.doors.replayed)

    def _inject(self, extra):
        self._box.control("DELETE", "/faults")
        for fault in (*self._script.faults, *extra):
            # Under the same seed again, a fault would repeat its first strikes.
            reseeded = {"seed": fault["seed"] * 100 + self._injections} if "seed" in fault else {}
            self._box.control("POST", "/faults", fault | reseeded)
        self._extra = extra
        self._injections += 1

    def _lift(self):
        with self._lock:
            if self._extra:
                self._trial.tell("the round's faults end")
                self._inject(())

    def _count_obstacles(self, kinds, endings):
        for kind in kinds & set(OBSTACLES):
            for ended in endings:
                if kind == "stack-failure":
                    struck = re.search(r"is \w*(FAILED|ROLLBACK)", ended["statusMessage"])
                else:
                    struck = self._box.events(f"{CLUSTER}/operations/{ended['id']}", "LaunchFailed")
                self._trial.count(_STRUCK, f"{kind} (operations)", bool(struck))

    def _mend(self, first, last):
        """Does what a failed operation tells its user to, and readies the pools for the next round."""
        trial, script, count = self._trial, self._script, len(self._trial.accepted)
        creating = not any(map(trial.serves, script.pools)) and not last
        for name, pool in stored_pools(self._box).items():
            if pool["status"] == "ERROR" and "stack" in pool:
                trial.do(Request("delete" if creating else "repair", name, {}))
                # Repairing a pool whose stack failed to go finishes the delete.
                trial.promises[name] = {} if name in stored_pools(self._box) else None
        for name, spec in () if last else script.pools.items():
            if stored_pools(self._box).get(name, {}).get("status") != "READY":
                trial.do(Request("create", None, {"name": name, **spec}))
                trial.promises[name] = as_created(trial, script, name)
            if not trial.serves(name):
                trial.serve(name, name)
        if first:
            trial.apps.deploy([app for app in script.apps if app.may_lose])
        return len(trial.accepted) > count
