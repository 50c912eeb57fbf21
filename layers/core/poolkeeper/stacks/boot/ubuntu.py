"""Ubuntu's user data: a script that ends in the image's bootstrap script."""

import shlex

from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.stacks.boot.kubelet import cluster_dns, config_flags, kubelet_config, registration_flags
from poolkeeper.stacks.boot.shell import HEAD, preparation
from poolkeeper.stacks.foundation import ClusterFoundation


def user_data(spec: PoolSpec, foundation: ClusterFoundation) -> str:
    cluster = foundation.control_plane
    call = [
        *("/etc/eks/bootstrap.sh", cluster.name),
        *("--apiserver-endpoint", cluster.endpoint),
        *("--b64-cluster-ca", cluster.certificate_authority),
        *("--dns-cluster-ip", cluster_dns(spec, cluster)),
    ]
    if cluster.ipv6:
        call += ["--ip-family", "ipv6", "--service-ipv6-cidr", cluster.service_cidr]
    if spec.pod_limit:
        call += ["--use-max-pods", "false"]
    call += ["--kubelet-extra-args", " ".join(registration_flags(spec) + config_flags(kubelet_config(spec)))]
    return "\n".join([*HEAD, *preparation(spec, foundation), shlex.join(call), ""])
