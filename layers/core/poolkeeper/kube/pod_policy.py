"""The admission policy that confines our patches of pods to what `kube/detaching.py` writes.

RBAC cannot grant a part of `patch pods`, and the whole of it could swap a running image.
"""

import hashlib
import json
from typing import Any, Literal

from poolkeeper.domain.names import KUBERNETES_GROUP
from poolkeeper.kube.api import KubeApi
from poolkeeper.kube.detaching import DETACHED, HASH, RECORD

NAME = "poolkeeper-successor-first"
# With this label, `kubectl apply -l` and `kubectl delete -l` can tell the optional objects from the rest.
OPTIONAL = "poolkeeper.io/optional"
METADATA = {"name": NAME, "labels": {OPTIONAL: "successor-first"}}

PolicyState = Literal["enforced", "outdated", "absent"]

_API = "admissionregistration.k8s.io/v1"
# The policy refuses us the eviction of a pod of this name. Asking for that needs no right beyond those that we have.
_PROBE = "poolkeeper-policy-probe"
_IN_FORCE = "Poolkeeper's policy is in force"


def _variables(age: str, pod: str) -> dict[str, str]:
    """`Origin` is the hash of the pod's ReplicaSet: that of its label, or the recorded one while it is detached."""
    own = f"variables.{age}"
    return {
        f"{age}Pod": f"dyn({pod})",
        f"{age}Labels": f"{own}Pod.metadata.?labels.orValue({{}})",
        f"{age}Annotations": f"{own}Pod.metadata.?annotations.orValue({{}})",
        f"{age}Hash": f"{own}Labels[?'{HASH}'].orValue('')",
        f"{age}Record": f"{own}Annotations[?'{RECORD}'].orValue('')",
        f"{age}Origin": (
            f"{own}Hash != '{DETACHED}' ? {own}Hash : "
            f"""{own}Record.matches('^[{{]"hash":"[^"]+"') ? {own}Record.split('"')[3] : ''"""
        ),
        f"{age}OtherOwners": (
            f"{own}Pod.metadata.?ownerReferences.orValue([]).filter(owner, "
            "owner.apiVersion != 'apps/v1' || owner.kind != 'Deployment' || "
            "owner.?controller.orValue(false) || owner.?blockOwnerDeletion.orValue(false))"
        ),
    }


def _same(field: str) -> str:
    return f"variables.newPod.{field} == variables.oldPod.{field}"


def _same_except(entries: str, key: str) -> str:
    new, old = f"variables.new{entries}", f"variables.old{entries}"
    return (
        f"{new}.all(key, key == '{key}' || key in {old} && {old}[key] == {new}[key]) && "
        f"{old}.all(key, key == '{key}' || key in {new})"
    )


_VARIABLES = {
    "isProbe": "request.operation == 'CREATE'",
    **_variables("old", "oldObject"),
    **_variables("new", "object"),
}
# What we may not do, and the condition that rules it out.
_LIMITS = {
    "change a pod's spec": _same("spec"),
    "change a pod's finalizers": _same("metadata.?finalizers"),
    "change a pod's generateName": _same("metadata.?generateName"),
    f"change a label other than {HASH}": _same_except("Labels", HASH),
    f"change an annotation other than {RECORD}": _same_except("Annotations", RECORD),
    "change an owner other than a Deployment that is not the controller": (
        "variables.newOtherOwners == variables.oldOtherOwners"
    ),
    # This also holds while a pod stays detached. Otherwise a rewritten record could lead it to another ReplicaSet.
    f"patch a pod without keeping its {HASH}, in the label or in the record of its detachment": (
        "variables.oldOrigin != '' && variables.newOrigin == variables.oldOrigin"
    ),
}
# The answer to the probe names the revision, so a policy of another release is noticed without the right to read it.
_REVISION = hashlib.sha256(json.dumps([_VARIABLES, _LIMITS]).encode()).hexdigest()[:8]
_ANSWER = f"{_IN_FORCE}, at revision {_REVISION}"


def manifests() -> list[dict[str, Any]]:
    core = {"apiGroups": [""], "apiVersions": ["v1"]}
    rules = [
        {**core, "operations": ["UPDATE"], "resources": ["pods"]},
        {**core, "operations": ["CREATE"], "resources": ["pods/eviction"], "resourceNames": [_PROBE]},
    ]
    checks = {_ANSWER: "!variables.isProbe"}
    checks |= {f"Poolkeeper may not {act}": f"variables.isProbe || {holds}" for act, holds in _LIMITS.items()}
    is_ours = f"has(request.userInfo.groups) && '{KUBERNETES_GROUP}' in request.userInfo.groups"
    policy = {
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": rules},
        "matchConditions": [{"name": "by-poolkeeper", "expression": is_ours}],
        "variables": [{"name": name, "expression": expression} for name, expression in _VARIABLES.items()],
        "validations": [{"message": text, "reason": "Forbidden", "expression": rule} for text, rule in checks.items()],
    }
    binding = {"policyName": NAME, "validationActions": ["Deny"]}
    return [
        {"apiVersion": _API, "kind": "ValidatingAdmissionPolicy", "metadata": METADATA, "spec": policy},
        {"apiVersion": _API, "kind": "ValidatingAdmissionPolicyBinding", "metadata": METADATA, "spec": binding},
    ]


def is_served(api: KubeApi) -> bool:
    resources = api.call("GET", f"/apis/{_API}", expect=[404]).body.get("resources") or []
    return any(resource["name"] == "validatingadmissionpolicies" for resource in resources)


def state(api: KubeApi) -> PolicyState:
    """A stored policy may be unbound or not yet loaded, so only a refusal shows that it is enforced."""
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": _PROBE}}
    path = f"/api/v1/namespaces/default/pods/{_PROBE}/eviction?dryRun=All"
    # Without the policy, the answer is that there is no such pod, or it comes from someone else's webhook.
    message = api.call("POST", path, eviction, expect=[400, 403, 404, 422, 500]).message
    return "enforced" if _ANSWER in message else "outdated" if _IN_FORCE in message else "absent"
