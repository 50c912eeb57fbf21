"""The way to a private Kubernetes API: through the function of templates/relay.yaml, in the cluster's VPC."""

import base64
import gzip
import json

from botocore.exceptions import BotoCoreError, ClientError

from poolkeeper.aws.clients import Clients
from poolkeeper.aws.errors import code_of
from poolkeeper.domain.errors import ReplyTooLarge, Unreachable


class Relay:
    def __init__(self, clients: Clients, function_arn: str, endpoint: str, certificate_authority: str) -> None:
        self._clients = clients
        self._arn = function_arn
        # The relay refuses an endpoint that is not its own, so a token never reaches another cluster.
        self._cluster = {"endpoint": endpoint, "certificateAuthority": certificate_authority}

    def __call__(self, method: str, path: str, body: str | None, content_type: str, token: str) -> tuple[int, bytes]:
        request = {"method": method, "path": path, "body": body, "contentType": content_type, "token": token}
        api = self._clients.get("lambda")
        try:
            reply = api.invoke(FunctionName=self._arn, Payload=json.dumps(self._cluster | request))
            payload = reply["Payload"].read()
        except (BotoCoreError, ClientError) as error:
            if isinstance(error, ClientError) and code_of(error) == "ResourceNotReadyException":
                raise Unreachable(
                    f"relay {self._arn} was idle, and Lambda needs some minutes to restore its network interface. "
                    "This release's templates/relay.yaml keeps it active"
                ) from error
            raise Unreachable(f"relay {self._arn} cannot be invoked: {error}") from error
        match json.loads(payload or b"null"):
            case {"errorMessage": message} if reply.get("FunctionError"):
                raise Unreachable(f"relay {self._arn} failed: {str(message)[:300]}")
            case {"status": int(status), "gzip": str(packed)}:
                return status, gzip.decompress(base64.b64decode(packed))
            case {"error": "TooLarge"}:
                raise ReplyTooLarge(f"the answer to {method} {path.partition('?')[0]} is too large for the relay")
            case {"error": _, "message": message}:
                raise Unreachable(f"relay {self._arn} says: {str(message)[:300]}")
        raise Unreachable(f"{self._arn} does not answer as the function of templates/relay.yaml does")
