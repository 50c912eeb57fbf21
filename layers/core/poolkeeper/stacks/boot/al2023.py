"""AL2023's user data: a NodeConfig for nodeadm, after a script if the pool has files or commands."""

import json
from typing import Any

from poolkeeper.domain.pool.facts import ControlPlane
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.stacks.boot.kubelet import kubelet_config, registration_flags
from poolkeeper.stacks.boot.shell import HEAD, preparation
from poolkeeper.stacks.foundation import ClusterFoundation

# No line of a one-line JSON document or of our script can be taken for it.
_BOUNDARY = "poolkeeper"
_PREPARED = "/var/lib/poolkeeper-prepared"
# nodeadm starts the kubelet whether or not the script succeeded, and a half-prepared node must not join.
_GUARD = [
    "mkdir -p /etc/systemd/system/kubelet.service.d",
    rf"printf '[Unit]\nAssertPathExists={_PREPARED}\n' >/etc/systemd/system/kubelet.service.d/90-poolkeeper.conf",
    "systemctl daemon-reload",
]


def user_data(spec: PoolSpec, foundation: ClusterFoundation) -> str:
    return multipart(spec, foundation, node_config(spec, foundation.control_plane))


def node_config(spec: PoolSpec, cluster: ControlPlane) -> dict[str, Any]:
    config: dict[str, Any] = {
        "cluster": {
            "name": cluster.name,
            "apiServerEndpoint": cluster.endpoint,
            "certificateAuthority": cluster.certificate_authority,
            "cidr": cluster.service_cidr,
        },
        "kubelet": {"flags": registration_flags(spec)},
    }
    if settings := kubelet_config(spec):
        config["kubelet"]["config"] = json.loads(json.dumps(settings, sort_keys=True))
    if spec.use_instance_store:
        config["instance"] = {"localStorage": {"strategy": "RAID0"}}
    return as_node_config(config)


def as_node_config(config: dict[str, Any]) -> dict[str, Any]:
    return {"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": config}


def multipart(spec: PoolSpec, foundation: ClusterFoundation, config: dict[str, Any] | None) -> str:
    """Empty if there is nothing to say."""
    parts = {}
    if steps := preparation(spec, foundation):
        parts["text/x-shellscript"] = [*HEAD, *_GUARD, *steps, f"touch {_PREPARED}"]
    if config:
        parts["application/node.eks.aws"] = [json.dumps(config)]
    lines = ["MIME-Version: 1.0", f'Content-Type: multipart/mixed; boundary="{_BOUNDARY}"', ""]
    for media_type, body in parts.items():
        lines += [f"--{_BOUNDARY}", f"Content-Type: {media_type}", "", *body, ""]
    return "\n".join([*lines, f"--{_BOUNDARY}--", ""]) if parts else ""
