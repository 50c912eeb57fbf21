"""Reading what a pod's spec asks of the scheduler: quantities, selectors and affinities."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache
from typing import Any

from poolkeeper.domain.inventory.needs import (
    ANY_ADDRESS,
    NODE_NAME,
    HostPort,
    Needs,
    PodTerm,
    Resources,
    Spread,
    Toleration,
)
from poolkeeper.domain.selectors import LabelRequirement, Selector

_UNITS: dict[str, Decimal] = {
    **{
        unit: Decimal(1000) ** power for power, unit in enumerate(("n", "u", "m", "", "k", "M", "G", "T", "P", "E"), -3)
    },
    **{unit: Decimal(1024) ** power for power, unit in enumerate(("Ki", "Mi", "Gi", "Ti", "Pi", "Ei"), 1)},
}
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
# Kubernetes matches no node by a term that is empty.
_NO_NODE: Selector = (LabelRequirement(NODE_NAME, "DoesNotExist"),)


def read_needs(spec: Any, namespace: str, labels: Mapping[str, str]) -> Needs:
    affinity = spec.get("affinity", {})
    near, apart = (affinity.get(kind, {}).get(_REQUIRED, []) for kind in ("podAffinity", "podAntiAffinity"))
    always = equal_to(spec.get("nodeSelector", {}))
    spreads = (s for s in spec.get("topologySpreadConstraints", []) if s["whenUnsatisfiable"] == "DoNotSchedule")
    return Needs(
        resources=_total(spec, "requests"),
        limits=_total(spec, "limits"),
        node_selectors=tuple(
            always + term for term in read_node_terms(affinity.get("nodeAffinity", {}).get(_REQUIRED))
        ),
        tolerations=tuple(
            Toleration(
                t.get("key", ""), None if t.get("operator") == "Exists" else t.get("value", ""), t.get("effect", "")
            )
            for t in spec.get("tolerations", [])
        ),
        host_ports=_host_ports(spec),
        affinity=tuple(_pod_term(term, namespace) for term in near if not term.get("namespaceSelector")),
        anti_affinity=tuple(_pod_term(term, namespace) for term in apart),
        spreads=tuple(_spread(spread, namespace, labels) for spread in spreads),
        priority=spec.get("priority", 0),
        # The scheduler checks an affinity as if every pod of a lower priority had left the node, which may break it.
        preempts=spec.get("preemptionPolicy") != "Never" and not near,
        unknown=_unknown(spec, near),
    )


def read_resources(amounts: Any) -> dict[str, int]:
    return {name: _amount(text, name.rpartition(".")[2] == "cpu") for name, text in amounts.items()}


def read_selector(selector: Any) -> Selector:
    return equal_to(selector.get("matchLabels", {})) + _requirements(selector.get("matchExpressions", []))


def read_node_terms(selector: Any) -> tuple[Selector, ...]:
    if not selector:
        return ((),)
    terms = (
        _requirements([*t.get("matchExpressions", []), *(f | {"key": NODE_NAME} for f in t.get("matchFields", []))])
        for t in selector["nodeSelectorTerms"]
    )
    return tuple(term or _NO_NODE for term in terms)


def equal_to(labels: Mapping[str, str]) -> Selector:
    return tuple(LabelRequirement(key, "In", (value,)) for key, value in labels.items())


def _requirements(expressions: Any) -> Selector:
    return tuple(LabelRequirement(e["key"], e["operator"], tuple(e.get("values", []))) for e in expressions)


@lru_cache(maxsize=4096)
def _amount(text: str, in_thousandths: bool) -> int:
    number = re.sub("[a-zA-Z]+$", "", text)
    return math.ceil(Decimal(number) * _UNITS[text[len(number) :]] * (1000 if in_thousandths else 1))


def _total(spec: Any, part: str) -> Resources:
    """As the scheduler counts: sidecars run beside the containers, and other init containers before them."""

    def asked(holder: Any) -> Counter[str]:
        # A limit stands in for a missing request. The API server fills that in for a pod, but not for a template.
        given = holder.get("resources", {})
        return Counter(read_resources({**given.get("limits", {}), **given.get(part, {})}))

    running, peak = Counter[str](), Counter[str]()
    for container in spec.get("initContainers", []):
        at_once = running + asked(container)
        peak |= at_once
        if container.get("restartPolicy") == "Always":
            running = at_once
    for container in spec["containers"]:
        running += asked(container)
    return Counter({**(running | peak), **asked(spec)}) + Counter(read_resources(spec.get("overhead", {})))


def _host_ports(spec: Any) -> tuple[HostPort, ...]:
    sidecars = (found for found in spec.get("initContainers", []) if found.get("restartPolicy") == "Always")
    ports = (port for container in (*spec["containers"], *sidecars) for port in container.get("ports", []))
    # The API server fills in the host ports of a pod on the host's network, but not those of a template.
    return tuple(
        HostPort(
            port.get("hostPort") or port["containerPort"],
            port.get("protocol", "TCP"),
            port.get("hostIP") or ANY_ADDRESS,
        )
        for port in ports
        if port.get("hostPort") or spec.get("hostNetwork")
    )


def _pod_term(term: Any, namespace: str) -> PodTerm:
    """We may not read namespaces, so a term that selects them by label is taken to mean all of them."""
    namespaces = None if "namespaceSelector" in term else frozenset(term.get("namespaces") or [namespace])
    if (selector := term.get("labelSelector")) is None:
        return PodTerm(term["topologyKey"], (), frozenset())
    return PodTerm(term["topologyKey"], read_selector(selector), namespaces)


def _spread(spread: Any, namespace: str, labels: Mapping[str, str]) -> Spread:
    pods = _pod_term(spread, namespace)
    same = equal_to({key: labels[key] for key in spread.get("matchLabelKeys", []) if key in labels})
    return Spread(
        pods=replace(pods, selector=pods.selector + same),
        max_skew=spread["maxSkew"],
        min_domains=spread.get("minDomains") or 1,
        honours_node_affinity=spread.get("nodeAffinityPolicy") != "Ignore",
        honours_taints=spread.get("nodeTaintsPolicy") == "Honor",
    )


def _unknown(spec: Any, near: Any) -> str:
    if (scheduler := spec.get("schedulerName", "default-scheduler")) != "default-scheduler":
        return f"scheduler {scheduler} places it"
    if spec.get("resourceClaims"):
        return "it claims devices through dynamic resource allocation"
    return "its pod affinity selects namespaces by label" if any(t.get("namespaceSelector") for t in near) else ""
