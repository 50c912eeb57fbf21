"""What an account and region gives every launch that does not say otherwise: the EBS key and metadata options."""

from collections import defaultdict

from moto.kms.models import kms_backends

from poolkeeper_sandbox.compute.calls import Call, Document, Place

AWS_KEY = "alias/aws/ebs"
_METADATA_OPTIONS = ("HttpTokens", "HttpPutResponseHopLimit", "HttpEndpoint", "InstanceMetadataTags")


class AccountDefaults:
    def __init__(self) -> None:
        self.ebs_keys: dict[Place, str] = {}
        self.metadata: dict[Place, Document] = defaultdict(dict)


class AccountDefaultsApi:
    def __init__(self, defaults: AccountDefaults) -> None:
        self._defaults = defaults

    def get_ebs_default_kms_key_id(self, call: Call) -> Document:
        return {"KmsKeyId": self._defaults.ebs_keys.get(call.place, AWS_KEY)}

    def modify_ebs_default_kms_key_id(self, call: Call) -> Document:
        key = kms_backends[call.place.account][call.place.region].describe_key(call.required("KmsKeyId"))
        self._defaults.ebs_keys[call.place] = key.arn
        return self.get_ebs_default_kms_key_id(call)

    def reset_ebs_default_kms_key_id(self, call: Call) -> Document:
        self._defaults.ebs_keys.pop(call.place, None)
        return self.get_ebs_default_kms_key_id(call)

    def get_instance_metadata_defaults(self, call: Call) -> Document:
        return {"AccountLevel": self._defaults.metadata[call.place]}

    def modify_instance_metadata_defaults(self, call: Call) -> Document:
        given = {name: call.params[name] for name in _METADATA_OPTIONS if name in call.params}
        merged = self._defaults.metadata[call.place] | given
        self._defaults.metadata[call.place] = {k: v for k, v in merged.items() if v not in ("no-preference", -1)}
        return {"Return": True}
