"""An account and region, and the ARNs in it."""

from dataclasses import dataclass

from tests.permissions.evaluator import Need, requested

# Stands for an id that AWS makes up, and that no policy can know.
SOME = "0123456789abcdef0"


@dataclass(frozen=True)
class Place:
    partition: str
    region: str
    account: str

    @classmethod
    def of(cls, call):
        _, partition, _, _, account, _ = call.role.split(":", 5)
        return cls(partition, call.region, account)

    def arn(self, service, resource):
        region = "" if service in ("iam", "s3") else self.region
        return f"arn:{self.partition}:{service}:{region}:{'' if service == 's3' else self.account}:{resource}"

    def group(self, name):
        return self.arn("autoscaling", f"autoScalingGroup:{SOME}:autoScalingGroupName/{name}")

    def access_entry(self, cluster, role_arn):
        return self.arn("eks", f"access-entry/{cluster}/role/{self.account}/{role_arn.rpartition('/')[2]}/{SOME}")

    def launch(self, data, role):
        """What a launch from this launch template data needs of whoever asks for it, even through Auto Scaling."""
        tags = {one["ResourceType"]: tag_map(one["Tags"]) for one in data.get("TagSpecifications", [])}
        kinds = ["instance", "volume", "network-interface", "subnet", "security-group", "launch-template"]
        optional = {"KeyName": "key-pair", "Placement": "placement-group"}
        optional["CapacityReservationSpecification"] = "capacity-reservation"
        yield Need("ec2:RunInstances", f"arn:{self.partition}:ec2:{self.region}::image/{SOME}")
        for kind in kinds + [kind for field, kind in optional.items() if field in data]:
            arn, context = self.arn("ec2", f"{kind}/{SOME}"), requested(tags.get(kind, {}))
            yield Need("ec2:RunInstances", arn, context)
            if context:
                yield Need("ec2:CreateTags", arn, context | {"ec2:CreateAction": "RunInstances"})
        if role:
            yield passing(role, "ec2")

    def launch_as_caller(self, data):
        """What only a real launch needs, and no dry run: its volumes' key, and Spot's role if the group buys Spot."""
        spot = self.arn("iam", "role/aws-service-role/spot.amazonaws.com/AWSServiceRoleForEC2Spot")
        yield Need("iam:CreateServiceLinkedRole", spot, {"iam:AWSServiceName": "spot.amazonaws.com"})
        through_ec2 = {"kms:ViaService": f"ec2.{self.region}.amazonaws.com"}
        for volume in (mapping.get("Ebs", {}) for mapping in data.get("BlockDeviceMappings", [])):
            if volume.get("Encrypted"):
                key = volume.get("KmsKeyId") or self.arn("kms", f"key/{SOME}")  # the default may be a customer's
                yield Need("kms:CreateGrant", key, through_ec2 | {"kms:GrantIsForAWSResource": "true"})
                for name in (
                    "Decrypt",
                    "DescribeKey",
                    "GenerateDataKeyWithoutPlaintext",
                    "ReEncryptFrom",
                    "ReEncryptTo",
                ):
                    yield Need(f"kms:{name}", key, through_ec2)


def passing(role, service):
    return Need("iam:PassRole", role, {"iam:PassedToService": f"{service}.amazonaws.com"})


def tag_map(tags):
    return tags if isinstance(tags, dict) else {tag["Key"]: tag.get("Value", "") for tag in tags or []}
