"""boto3 clients for one account and region, made on first use and kept while the function is warm."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import boto3
from botocore.config import Config

if TYPE_CHECKING:
    from types_boto3_autoscaling import AutoScalingClient
    from types_boto3_cloudformation import CloudFormationClient
    from types_boto3_ec2 import EC2Client
    from types_boto3_eks import EKSClient
    from types_boto3_elbv2 import ElasticLoadBalancingv2Client
    from types_boto3_stepfunctions import SFNClient

T = TypeVar("T")

# Short enough that a hung call ends within the function's timeout; the state machine retries beyond this.
_CONFIG = Config(
    retries={"mode": "standard", "total_max_attempts": 3},
    connect_timeout=3,
    read_timeout=15,
    user_agent_extra="poolkeeper",
)
_ONCE = _CONFIG.merge(Config(retries={"mode": "standard", "total_max_attempts": 1}))
# A boto3 session is not safe to share between threads; its clients are.
_making = threading.Lock()


@dataclass(frozen=True)
class Keys:
    aws_access_key_id: str
    aws_secret_access_key: str = field(repr=False)
    aws_session_token: str = field(repr=False)


class Clients:
    """With `keys`, they act as a role. Ask for a client at each use, because its keys are renewed."""

    def __init__(self, session: boto3.Session, region: str, keys: Callable[[], Keys] | None = None) -> None:
        self.region = region
        self._session = session
        self._keys = keys

    def get(self, service: Any, *, once: bool = False) -> Any:
        """`once` is for a call without an idempotency token, which botocore would repeat after a timeout."""
        keys = self._keys() if self._keys else None
        with _making:
            return _client(self._session, self.region, service, keys, once)


def client_of(service: str) -> Any:
    """Declares an adapter's client. Each use asks for it again, so that it has the role's current keys."""
    return property(lambda adapter: adapter._clients.get(service))


@dataclass
class Adapter:
    """The base of the classes that call AWS in one account and region."""

    _clients: Clients

    _autoscaling: ClassVar["AutoScalingClient"] = client_of("autoscaling")
    _cfn: ClassVar["CloudFormationClient"] = client_of("cloudformation")
    _cloudwatch = client_of("cloudwatch")
    _ec2: ClassVar["EC2Client"] = client_of("ec2")
    _eks: ClassVar["EKSClient"] = client_of("eks")
    _elb = client_of("elb")
    _elbv2: ClassVar["ElasticLoadBalancingv2Client"] = client_of("elbv2")
    _iam = client_of("iam")
    _ssm = client_of("ssm")
    _stepfunctions: ClassVar["SFNClient"] = client_of("stepfunctions")


@lru_cache(maxsize=64)
def _client(session: Any, region: str, service: str, keys: Keys | None, once: bool) -> Any:
    config = _ONCE if once else _CONFIG
    if service == "s3":
        # Left alone, botocore presigns with SigV2 and for the global host, and new buckets take neither.
        config = config.merge(Config(signature_version="s3v4", s3={"addressing_style": "virtual"}))
    return session.client(service, region_name=region, config=config, **(asdict(keys) if keys else {}))


def paged(client: Any, action: str, path: str, **asked: Any) -> Iterator[Any]:
    """Yields what a JMESPath finds on each page. No call is made until the first item is asked for."""
    return (each for each in client.get_paginator(action).paginate(**asked).search(path) if each is not None)


def chunks(items: Sequence[T], size: int) -> Iterator[list[T]]:
    return (list(items[start : start + size]) for start in range(0, len(items), size))


def filters_of(values: Mapping[str, Sequence[str]]) -> Any:
    return [{"Name": name, "Values": list(some)} for name, some in values.items()]


def tags_in(resource: Any) -> dict[str, str]:
    return {tag["Key"]: tag.get("Value", "") for tag in resource.get("Tags", [])}
