"""Small clusters and pods that try the scheduler's hard rules, drawn from a seed.

Every vocabulary is tiny, so that pods often meet each other's rules, and amounts often fit exactly.
"""

from dataclasses import dataclass

from tests.support.workloads import HOST, ZONE

NODES = ("judged-0", "judged-1", "judged-2", "judged-3")
ZONES = ("zone-a", "zone-b", "zone-c")
NAMESPACES = ("default", "judged")
DRIVER, DEVICE = "disks.example.com", "example.com/device"
PRIORITIES = {"lowest": {"value": -10}, "low": {"value": -5}, "polite": {"value": 0, "preemptionPolicy": "Never"}}
RUNTIME, OVERHEAD = "judged", {"cpu": "250m", "memory": "256Mi"}
_APPS = ("shop", "cart")
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_TAINTS = [
    {"key": key, "value": value, "effect": effect}
    for key, value in (("team", "a"), ("team", "b"), ("spot", ""))
    for effect in ("NoSchedule", "NoExecute", "PreferNoSchedule")
]


def _only_on(key, *values):
    term = {"matchExpressions": [{"key": key, "operator": "In", "values": list(values)}]}
    return {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}


def _disk(name, labels=None, **spec):
    return name, {"labels": labels or {}, "spec": {"csi": {"driver": DRIVER, "volumeHandle": name}, **spec}}


# Each is bound to a claim of its name, in the default namespace.
VOLUMES = dict(
    [
        *(_disk(f"anywhere-{index}") for index in range(4)),
        _disk("in-a", **_only_on(ZONE, "zone-a")),
        _disk("in-b-or-c", **_only_on(ZONE, "zone-b", "zone-c")),
        _disk("labelled-a-or-b", {ZONE: "zone-a__zone-b"}),
        ("on-one-node", {"labels": {}, "spec": {"local": {"path": "/mnt/data"}, **_only_on(HOST, NODES[0])}}),
    ]
)


@dataclass(frozen=True)
class Cluster:
    nodes: list
    attach_limits: dict  # By node.
    pods: list  # Each with its state: running, stopping or finished.


def ticket(node):
    """A resource that only this node has."""
    return f"example.com/{node}"


def ready_node(name, labels, room, taints=(), cordoned=False):
    room = room | {ticket(name): "1"}
    return {
        "metadata": {"name": name, "labels": labels},
        "spec": {"taints": list(taints), "unschedulable": cordoned},
        "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
    }


def draw_cluster(dice, theme):
    names = NODES[: dice.randint(2, 4)]
    pods = [_neighbour(dice, f"neighbour-{n}", dice.choice(names), theme) for n in range(dice.randint(3, 9))]
    limits = {name: dice.randint(1, 2) for name in names if dice.random() < 0.8}
    return Cluster([_node(dice, name) for name in names], limits, pods)


def draw_candidate(dice, theme, taints):
    """Most have few demands, since a rule shows only when no other rule refuses the pod."""
    pod = _pod(dice, "candidate")
    if dice.random() < (0.5 if _spread in theme else 0.9):
        pod["spec"]["tolerations"] = list(taints)
    others = dice.sample(_DEMANDS, dice.choice([0, 0, 0, 1, 2] if theme else [1, 2, 3]))
    for demand in dict.fromkeys([*theme, *others]):
        demand(dice, pod)
    return pod


def _some(dice, choices, most):
    return dice.sample(choices, dice.randint(1, most))


def _maybe(dice, chance, **fields):
    return {name: value for name, value in fields.items() if dice.random() < chance}


def _node(dice, name):
    labels = {HOST: name} | _maybe(dice, 0.7, tier=dice.choice(["web", "db"]), rank=dice.choice(["1", "2", "3", "x"]))
    labels |= {ZONE: dice.choice(ZONES)} if dice.random() < 0.9 else {}
    room = {"cpu": dice.choice(["1", "1500m", "2"]), "memory": dice.choice(["1Gi", "2G"])}
    room |= {"pods": dice.choice(["3", "4", "20", "20", "20"]), DEVICE: dice.choice(["0", "1", "2"])}
    taints = {(t["key"], t["effect"]): t for t in dice.sample(_TAINTS, dice.choice([0, 0, 1, 2]))}
    return ready_node(name, labels, room, taints.values(), cordoned=dice.random() < 0.2)


def _pod(dice, name):
    labels = {"app": dice.choice(_APPS)} | _maybe(dice, 0.7, release=dice.choice(["1", "2"]))
    metadata = {"name": name, "namespace": dice.choices(NAMESPACES, [4, 1])[0], "labels": labels}
    # No kubelet serves these nodes, so only a pod without a grace period goes when it is deleted or preempted.
    return {"metadata": metadata, "spec": {"containers": [_container("main")], "terminationGracePeriodSeconds": 0}}


def _container(name, **fields):
    return {"name": name, "image": "example.invalid/app", **fields}


def _neighbour(dice, name, node, theme):
    pod, state = _pod(dice, name), dice.choices(["running", "stopping", "finished"], [8, 1, 1])[0]
    pod["spec"] |= {"nodeName": node, "tolerations": [{"operator": "Exists"}]}
    chances = {_resources: (0.15, 0.5), _apart: (0.05, 0.2), _host_port: (0.2, 0.8), _volumes: (0.2, 0.5)}
    # A preemption would wait for a stopping pod, which no kubelet ends here.
    chances |= {_priority: (0.2, 0.8)} if state == "running" else {}
    for demand, (usual, in_theme) in chances.items():
        if dice.random() < (in_theme if demand in theme else usual):
            demand(dice, pod)
    return pod, state


def _resources(dice, pod):
    def asks():
        devices = {DEVICE: "1"} if dice.random() < 0.15 else {}
        amounts = _maybe(dice, 0.7, cpu=dice.choice(["250m", "0.5"]), memory=dice.choice(["256Mi", "500M", "0.5Gi"]))
        # A limit without a request stands for both.
        return {"limits": amounts | devices} if dice.random() < 0.2 else {"requests": amounts, "limits": devices}

    spec = pod["spec"]
    spec["containers"][0]["resources"] = asks()
    if dice.random() < 0.1:
        spec["resources"] = {"requests": {"cpu": "1"}}
        return
    spec["containers"] += [_container("second", resources=asks())] * dice.randint(0, 1)
    for index in range(dice.choice([0, 1, 2, 3])):
        first = _container(f"init-{index}", resources={"requests": {"cpu": dice.choice(["250m", "750m", "1"])}})
        sidecar = _container(f"sidecar-{index}", resources=asks(), restartPolicy="Always")
        spec.setdefault("initContainers", []).append(dice.choice([first, sidecar]))
    spec |= _maybe(dice, 0.5, runtimeClassName=RUNTIME)


def _tolerations(dice, pod):
    def toleration():
        taint = dice.choice(_TAINTS)
        key, value = {"key": taint["key"]}, {"value": taint["value"]}
        which = dice.choice([key | value, key, key | {"operator": "Exists"}, {"operator": "Exists"}])
        return which | _maybe(dice, 0.6, effect=taint["effect"])

    pod["spec"]["tolerations"] = [toleration() for _ in range(dice.randint(1, 3))]


def _node_selector(dice, pod):
    pod["spec"]["nodeSelector"] = dict(_some(dice, [("tier", "web"), ("tier", "db"), (ZONE, dice.choice(ZONES))], 2))


def _expression(dice, key, values):
    operator = dice.choice(["In", "In", "NotIn", "Exists", "DoesNotExist"])
    return {"key": key, "operator": operator} | ({"values": _some(dice, values, 2)} if "In" in operator else {})


def _node_affinity(dice, pod):
    def term():
        rank = {"key": "rank", "operator": dice.choice(["Gt", "Lt"]), "values": ["2"]}
        expressions = [_expression(dice, "tier", ["web", "db"]), _expression(dice, ZONE, ZONES), rank]
        name = {"key": "metadata.name", "operator": dice.choice(["In", "NotIn"]), "values": [dice.choice(NODES)]}
        return _maybe(dice, 0.8, matchExpressions=_some(dice, expressions, 2)) | _maybe(dice, 0.3, matchFields=[name])

    terms = [term() for _ in range(dice.randint(1, 3))]
    pod["spec"].setdefault("affinity", {})["nodeAffinity"] = {_REQUIRED: {"nodeSelectorTerms": terms}}


def _pods_in_one_place(dice, pod):
    own, any_app = {"app": pod["metadata"]["labels"]["app"]}, {"app": dice.choice(_APPS)}
    by_expression = {"matchExpressions": [_expression(dice, *dice.choice([("app", _APPS), ("app", ["shop", "none"])]))]}
    selectors = [{"matchLabels": own}, {"matchLabels": any_app}, by_expression, {}, None]
    selector = dice.choices(selectors, [8, 4, 4, 1, 1])[0]
    term = {"topologyKey": dice.choice([HOST, ZONE])}
    if selector is None:
        return term
    return term | {"labelSelector": selector} | _maybe(dice, 0.25, matchLabelKeys=["release"])


def _pod_terms(dice, pod, kind, namespace_selectors):
    terms = [
        _pods_in_one_place(dice, pod)
        | _maybe(dice, 0.3, namespaces=_some(dice, NAMESPACES, 2), namespaceSelector=dice.choice(namespace_selectors))
        for _ in range(dice.choice([1, 1, 2]))
    ]
    pod["spec"].setdefault("affinity", {})[kind] = {_REQUIRED: terms}


def _near(dice, pod):
    """The model calls an affinity unknown if it selects namespaces by label, so there is nothing to judge in one."""
    _pod_terms(dice, pod, "podAffinity", [{}])


def _apart(dice, pod):
    _pod_terms(dice, pod, "podAntiAffinity", [{}, {"matchLabels": {"kubernetes.io/metadata.name": NAMESPACES[1]}}])


def _spread(dice, pod):
    def constraint(key):
        policies = {name: dice.choice(["Honor", "Ignore"]) for name in ("nodeAffinityPolicy", "nodeTaintsPolicy")}
        fields = {"topologyKey": key, "maxSkew": dice.choice([1, 1, 1, 2]), "whenUnsatisfiable": "DoNotSchedule"}
        if dice.random() < 0.1:
            return _pods_in_one_place(dice, pod) | fields | {"whenUnsatisfiable": "ScheduleAnyway"}
        optional = _maybe(dice, 0.6, **policies) | _maybe(dice, 0.3, minDomains=dice.randint(2, 4))
        return _pods_in_one_place(dice, pod) | fields | optional

    pod["spec"]["topologySpreadConstraints"] = [constraint(key) for key in _some(dice, [HOST, ZONE], 2)]
    # The policy for node affinity matters only to a pod that has one.
    if dice.random() < 0.3:
        _node_selector(dice, pod)


def _host_port(dice, pod):
    port = dice.choice([8080, 8080, 8081])
    ports = [{"containerPort": port, "hostPort": port} | _maybe(dice, 0.2, protocol="UDP")]
    ports[0] |= _maybe(dice, 0.4, hostIP=dice.choice(["0.0.0.0", "127.0.0.1", "127.0.0.2"]))
    holder = dice.choices(["main", "host network", "sidecar", "init"], [3, 1, 2, 1])[0]
    if holder in ("sidecar", "init"):
        lasting = {"restartPolicy": "Always"} if holder == "sidecar" else {}
        pod["spec"].setdefault("initContainers", []).append(_container("listener", ports=ports, **lasting))
        return
    pod["spec"]["containers"][0]["ports"] = ports
    if holder == "host network":
        pod["spec"]["hostNetwork"] = True
        del ports[0]["hostPort"]


def _volumes(dice, pod):
    pod["metadata"]["namespace"] = "default"
    claims = _some(dice, list(VOLUMES), 2)
    pod["spec"]["volumes"] = [{"name": claim, "persistentVolumeClaim": {"claimName": claim}} for claim in claims]


def _priority(dice, pod):
    pod["spec"]["priorityClassName"] = dice.choice(list(PRIORITIES))


_DEMANDS = (
    *(_resources, _tolerations, _node_selector, _node_affinity, _near),
    *(_apart, _spread, _host_port, _volumes, _priority),
)
# The demands that all of a seed's candidates make, and most of their neighbours, so that they often collide.
THEMES = (
    (_resources,),
    (_spread,),
    (_host_port,),
    (_volumes,),
    (_near,),
    (_resources, _priority),
    (_apart,),
    (_spread,),
    (_node_affinity,),
    (_tolerations,),
    (_spread,),
    (),
)
