"""The key with which EBS encrypts a volume that names none, and who may launch with it."""

import json
from dataclasses import dataclass

from poolkeeper.aws.clients import Adapter, client_of, paged
from poolkeeper.aws.key_policy import KeyPolicy


@dataclass(frozen=True)
class CustomerKey:
    arn: str
    state: str


class EbsKeys(Adapter):
    _kms = client_of("kms")

    def default_key_id(self) -> str | None:
        """None stands for AWS's own key, which describing it would create."""
        key_id = self._ec2.get_ebs_default_kms_key_id()["KmsKeyId"]
        return None if key_id.endswith("alias/aws/ebs") else key_id

    def customer_key(self, key_id: str) -> CustomerKey | None:
        """None if AWS manages the key. Its policy then admits the whole account."""
        key = self._kms.describe_key(KeyId=key_id)["KeyMetadata"]
        return None if key["KeyManager"] == "AWS" else CustomerKey(key["Arn"], key["KeyState"])

    def policy(self, key: CustomerKey) -> KeyPolicy:
        granted: dict[str, set[str]] = {}
        for grant in paged(self._kms, "list_grants", "Grants", KeyId=key.arn, Limit=100):
            # EBS makes a grant for each attached volume, which is constrained to that volume.
            if not grant.get("Constraints"):
                granted.setdefault(grant.get("GranteePrincipal", ""), set()).update(grant["Operations"])
        document = json.loads(self._kms.get_key_policy(KeyId=key.arn, PolicyName="default")["Policy"])
        return KeyPolicy(document, granted, self._clients.region)
