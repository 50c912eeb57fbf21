"""Sessions of an assumed role, renewed well before they end, and the Kubernetes tokens that they sign."""

import base64
import threading
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.exceptions import ClientError

from poolkeeper.aws.clients import Clients, Keys
from poolkeeper.aws.errors import code_of, is_retryable, message_of
from poolkeeper.domain.errors import Unreachable

ACCESS_TAG = "poolkeeper-access"
# A function's own keys are a role's, so every session is chained, and STS refuses more than an hour.
_SESSION_SECONDS = 900
_RENEW_AFTER_SECONDS = 600


class RoleRefused(ClientError, Unreachable):
    """STS refused the role. That can be temporary: a new role is refused too, and a broken one can be fixed."""

    def __init__(self, role_arn: str, cause: ClientError) -> None:
        super().__init__(cause.response, "AssumeRole")
        self.args = (f"cannot assume {role_arn}: {message_of(cause) or code_of(cause)}",)


class Sessions:
    def __init__(
        self,
        clients: Clients,
        role_arn: str,
        name: Callable[[], str],
        external_id: str = "",
        access: str = "",
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._clients = clients
        self._role_arn = role_arn
        self._name = name
        self._clock = clock
        self._terms: dict[str, Any] = {"ExternalId": external_id} if external_id else {}
        if access:
            self._terms["Tags"] = [{"Key": ACCESS_TAG, "Value": access}]
        self._lock = threading.Lock()
        self._held: dict[str, tuple[float, Keys]] = {}

    def keys(self) -> Keys:
        name = self._name()
        with self._lock:
            now = self._clock()
            self._held = {each: held for each, held in self._held.items() if now < held[0]}
            if name not in self._held:
                self._held[name] = now + _RENEW_AFTER_SECONDS, self._assume(name)
            return self._held[name][1]

    def _assume(self, name: str) -> Keys:
        sts = self._clients.get("sts")
        try:
            issued = sts.assume_role(
                RoleArn=self._role_arn, RoleSessionName=name, DurationSeconds=_SESSION_SECONDS, **self._terms
            )["Credentials"]
        except ClientError as error:
            if is_retryable(error):
                raise Unreachable(f"cannot assume {self._role_arn} just now: {message_of(error)}") from error
            raise RoleRefused(self._role_arn, error) from error
        return Keys(issued["AccessKeyId"], issued["SecretAccessKey"], issued["SessionToken"])


def eks_token(clients: Clients, eks_name: str, sessions: Sessions) -> str:
    """EKS accepts a token for 15 minutes, as long as a session lasts, so each session signs one."""
    return _token(clients.get("sts").meta.endpoint_url, clients.region, eks_name, sessions.keys())


@lru_cache(maxsize=64)
def _token(sts_url: str, region: str, eks_name: str, keys: Keys) -> str:
    url = f"{sts_url}/?Action=GetCallerIdentity&Version=2011-06-15"
    request = AWSRequest("GET", url, headers={"x-k8s-aws-id": eks_name})
    credentials = Credentials(keys.aws_access_key_id, keys.aws_secret_access_key, keys.aws_session_token)
    SigV4QueryAuth(credentials, "sts", region, expires=60).add_auth(request)
    return "k8s-aws-v1." + base64.urlsafe_b64encode(str(request.url).encode()).decode().rstrip("=")
