"""Makes moto's EKS clusters describe themselves as EKS does."""

import base64
import functools
import re
import secrets
import socket
from typing import Any

from moto.eks.exceptions import InvalidParameterException
from moto.eks.models import Cluster, eks_backends
from moto.eks.responses import EKSResponse

from poolkeeper_sandbox.clusters.eks.access import ClusterId
from poolkeeper_sandbox.clusters.plane.certificates import Authority
from poolkeeper_sandbox.clusters.plane.control_plane import SERVICE_CIDR
from poolkeeper_sandbox.versions import KUBERNETES_VERSION

# A cluster can only move to the right, one step at a time.
MODES = ("CONFIG_MAP", "API_AND_CONFIG_MAP", "API")

_moto_create_cluster = EKSResponse.create_cluster
_moto_update_cluster_config = EKSResponse.update_cluster_config


def install_cluster_api() -> None:
    Cluster.access_config = {"authenticationMode": MODES[0]}
    EKSResponse.create_cluster = _create_cluster
    EKSResponse.update_cluster_config = _update_cluster_config


def check_vacant(cluster: ClusterId) -> None:
    if not re.fullmatch(r"[0-9]{12}", cluster.account):
        raise ValueError(f"{cluster.account!r} is not an account id of 12 digits")
    if cluster.region not in eks_backends[cluster.account]:
        raise ValueError(f"{cluster.region!r} is not a region with EKS")
    if cluster.name in eks_backends[cluster.account][cluster.region].clusters:
        raise ValueError(f"cluster {cluster.name} already exists in account {cluster.account}, region {cluster.region}")


def publish_cluster(cluster: ClusterId, endpoint: str, certificate_authority: str, vpc_config: dict[str, Any]) -> None:
    record = eks_backends[cluster.account][cluster.region].create_cluster(
        name=cluster.name,
        role_arn=f"arn:aws:iam::{cluster.account}:role/{cluster.name}-control-plane",
        resources_vpc_config={**vpc_config, "endpointPublicAccess": True, "endpointPrivateAccess": True},
        version=KUBERNETES_VERSION,
    )
    _complete(record, endpoint, certificate_authority, "API")


def _create_cluster(request: Any) -> Any:
    mode = _requested_mode(request) or MODES[0]
    result = _moto_create_cluster(request)
    record = request.eks_backend.describe_cluster(request._get_param("name"))
    record.version = request._get_param("version") or KUBERNETES_VERSION
    # No control plane stands behind this cluster. moto's made-up host name would send callers to the internet.
    endpoint = f"https://127.0.0.1:{_closed_port().getsockname()[1]}"
    _complete(record, endpoint, base64.b64encode(Authority().pem).decode(), mode)
    return result


def _update_cluster_config(request: Any) -> Any:
    if mode := _requested_mode(request):
        record = request.eks_backend.describe_cluster(request._get_param("name"))
        current = record.access_config["authenticationMode"]
        if MODES.index(mode) != MODES.index(current) + 1:
            raise InvalidParameterException(f"Unsupported authentication mode update from {current} to {mode}")
        record.access_config = {"authenticationMode": mode}
    return _moto_update_cluster_config(request)


def _requested_mode(request: Any) -> str | None:
    mode: str | None = request._get_param("accessConfig", {}).get("authenticationMode")
    if mode is not None and mode not in MODES:
        raise InvalidParameterException(f"The authentication mode must be one of {', '.join(MODES)}.")
    return mode


def _complete(record: Any, endpoint: str, certificate_authority: str, mode: str) -> None:
    record.endpoint = endpoint
    # moto gives all clusters one issuer.
    issuer = f"https://oidc.eks.{record.arn.split(':')[3]}.amazonaws.com/id/{secrets.token_hex(16).upper()}"
    record.identity = {"oidc": {"issuer": issuer}}
    record.certificate_authority = {"data": certificate_authority}
    record.access_config = {"authenticationMode": mode}
    defaults = {"ipFamily": "ipv4", "serviceIpv4Cidr": SERVICE_CIDR}
    record.kubernetes_network_config = {**defaults, **record.kubernetes_network_config}


@functools.cache
def _closed_port() -> socket.socket:
    """Bound and never listening, so that it refuses connections and no other program can take it."""
    held = socket.socket()
    held.bind(("127.0.0.1", 0))
    return held
