"""EC2's vCPU quotas, which count instances by family."""

import re

from poolkeeper.aws.clients import Adapter
from poolkeeper.aws.instances import Instances

# Family -> the quota codes for on-demand and spot. Any other family of the standard letters shares one pair.
_STANDARD = ("L-1216C47A", "L-34B43A08")
_QUOTAS = {
    "dl": ("L-6E869C2A", "L-85EED4F7"),
    "f": ("L-74FC7D96", "L-88CF9481"),
    "g": ("L-DB2E81BA", "L-3819A6DF"),
    "gr": ("L-DB2E81BA", "L-3819A6DF"),
    "vt": ("L-DB2E81BA", "L-3819A6DF"),
    "inf": ("L-1945791B", "L-B5D1601B"),
    "p": ("L-417A185B", "L-7212CCBC"),
    "trn": ("L-2C3B7624", "L-6B0D517C"),
    "x": ("L-7295265B", "L-E3A00192"),
    **dict.fromkeys(("a", "c", "d", "h", "i", "im", "is", "m", "r", "t", "z"), _STANDARD),
}


class Quotas(Adapter):
    def free_vcpus(self, instance_type: str, spot: bool) -> tuple[str, int] | None:
        """The quota's name and what is left of it; None for a family whose quota we do not know."""
        if not (codes := _codes(instance_type)):
            return None
        quota = self._clients.get("service-quotas").get_service_quota(ServiceCode="ec2", QuotaCode=codes[spot])["Quota"]
        used = sum(n for kind, n in Instances(self._clients).running_vcpus(spot).items() if _codes(kind) == codes)
        return quota["QuotaName"], int(quota["Value"]) - used


def _codes(instance_type: str) -> tuple[str, str] | None:
    return _QUOTAS.get(re.split("[^a-z]", instance_type)[0])
