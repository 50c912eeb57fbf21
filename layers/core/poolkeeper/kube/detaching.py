"""Taking a Deployment's pod away from its ReplicaSet for a while, so that a successor starts before it stops.

The ReplicaSet selects its pods by `pod-template-hash`, and Services and budgets do not. The admission policy in
`kube/pod_policy.py` confines our patches of pods to exactly what this module writes.
"""

import json
from typing import Any

from poolkeeper.domain.inventory.workloads import TEMPLATE_HASH, Detachment, Owner, Pod

HASH = TEMPLATE_HASH
# Every detached pod has the same value, so that one label selector finds them all.
DETACHED = "poolkeeper-detached"
RECORD = "poolkeeper.io/detached"
# It merges owner references by their uid, so the ReplicaSet's own reference is left to the ReplicaSet.
STRATEGIC_MERGE = "application/strategic-merge-patch+json"


def detachment_of(metadata: Any) -> Detachment | None:
    if metadata.get("labels", {}).get(HASH) != DETACHED:
        return None
    try:
        record = json.loads(metadata["annotations"][RECORD])
        owners = Owner("ReplicaSet", *record["replicaSet"]), Owner("Deployment", *record["deployment"])
        return Detachment(record["hash"], record["operation"], *owners, int(record["ready"]))
    except (KeyError, TypeError, ValueError):
        return None


def detach_patch(pod: Pod, detachment: Detachment) -> dict[str, Any]:
    """The owner reference lets the pod be collected with its Deployment, and keeps Argo CD from pruning it."""
    replica_set, deployment = detachment.replica_set, detachment.deployment
    record = {
        "hash": detachment.template_hash,  # The policy looks for it at the start.
        "operation": detachment.operation,
        "replicaSet": [replica_set.name, replica_set.uid],
        "deployment": [deployment.name, deployment.uid],
        "ready": detachment.ready_before,
    }
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": deployment.name, "uid": deployment.uid}
    return _patch(pod, DETACHED, json.dumps(record, separators=(",", ":")), owner)


def restore_patch(pod: Pod, detachment: Detachment) -> dict[str, Any]:
    """The ReplicaSet adopts the pod again, and drops a successor that is not Ready."""
    return _patch(pod, detachment.template_hash, None, {"$patch": "delete", "uid": detachment.deployment.uid})


def _patch(pod: Pod, template_hash: str, record: str | None, owner: dict[str, str]) -> dict[str, Any]:
    metadata = {"labels": {HASH: template_hash}, "annotations": {RECORD: record}, "ownerReferences": [owner]}
    return {"metadata": {"uid": pod.uid, **metadata}}
