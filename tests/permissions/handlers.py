"""What CloudFormation needs for a stack: the permissions that AWS publishes for each resource type's handlers.

AWS lists only actions. The resources and condition keys come from the stack's own template.
"""

import re
from dataclasses import dataclass
from functools import cache

from cfnlint.schema import PROVIDER_SCHEMA_MANAGER

from tests.permissions import catalog
from tests.permissions.evaluator import Need, requested, tagged
from tests.permissions.left_out import LEFT_OUT
from tests.permissions.needs import Unknown
from tests.permissions.place import SOME, Place, passing, tag_map

_GROUP, _NODE_GROUP = "AWS::AutoScaling::AutoScalingGroup", "AWS::EKS::Nodegroup"
_CLUSTER, _ASSOCIATION = "AWS::EKS::Cluster", "AWS::EKS::PodIdentityAssociation"
# IAM's names for EC2's types: the resource's own, then those that its actions touch too, by the property naming each.
_EC2 = {
    "EIP": ("elastic-ip", {}),
    "InternetGateway": ("internet-gateway", {}),
    "LaunchTemplate": ("launch-template", {}),
    "NatGateway": ("natgateway", {"SubnetId": "subnet", "AllocationId": "elastic-ip"}),
    "Route": ("", {"RouteTableId": "route-table"}),
    "RouteTable": ("route-table", {"VpcId": "vpc"}),
    "SecurityGroup": ("security-group", {"VpcId": "vpc"}),
    "SecurityGroupEgress": ("", {"GroupId": "security-group"}),
    "SecurityGroupIngress": ("", {"GroupId": "security-group"}),
    "Subnet": ("subnet", {"VpcId": "vpc"}),
    "SubnetRouteTableAssociation": ("", {"RouteTableId": "route-table", "SubnetId": "subnet"}),
    "VPC": ("vpc", {}),
    "VPCGatewayAttachment": ("", {"VpcId": "vpc", "InternetGatewayId": "internet-gateway"}),
}
_CONDITION_KEYS = {
    "PermissionsBoundary": "iam:PermissionsBoundary",
    "PrincipalArn": "eks:principalArn",
    "KubernetesGroups": "eks:kubernetesGroups",
    "Username": "eks:username",
}


@cache
def published(type_name):
    handlers = PROVIDER_SCHEMA_MANAGER.get_resource_schema("us-east-1", type_name).schema["handlers"]
    return sorted({action for name in handlers.keys() - {"list"} for action in handlers[name]["permissions"]})


def required(resource):
    """The published actions, less those that are left out for a reason that holds for this resource."""
    present = resource.keys() | resource.get("Properties", {}).keys()
    rules = [rule for rule in LEFT_OUT.get(resource["Type"], []) if not present & set(rule.unless.split())]
    excused = [pattern for rule in rules for pattern in rule.actions.split()]
    kept = (pattern for pattern in published(resource["Type"]) if not catalog.matches(pattern, excused))
    return [action for pattern in kept for action in catalog.expand(pattern) or [pattern]]


def _creation(kind):
    _, service, name = kind.split("::")
    odd = {"EIP": "AllocateAddress", "OIDCProvider": "CreateOpenIDConnectProvider", "VPC": "CreateVpc"}
    return f"{service.lower()}:{odd.get(name, f'Create{name}')}"


@dataclass(frozen=True)
class Stack:
    name: str
    template: dict
    tags: dict
    place: Place
    roles: dict  # by name or instance profile, those that exist outside the stack

    def needs(self):
        for logical_id, resource in self.template["Resources"].items():
            given = self._resolved(resource.get("Properties", {}))
            # The evaluator cannot judge an action that is newer than its list; test_service_role.py does, by name.
            for action in filter(catalog.expand, required(resource)):
                yield from self._needs(action, logical_id, resource["Type"], given)
            yield from self.needs_if_never_made(logical_id)

    def needs_if_never_made(self, logical_id):
        """CloudFormation also deletes a role or profile whose creation failed, and IAM then knows of no path or tag."""
        resource = self.template["Resources"][logical_id]
        if kind := {"AWS::IAM::Role": "role", "AWS::IAM::InstanceProfile": "instance-profile"}.get(resource["Type"]):
            arn = self.place.arn("iam", f"{kind}/{self._name(logical_id)}")
            yield from (
                Need(action, arn) for action in required(resource) if re.match("iam:(Delete|Detach|Remove)", action)
            )

    def _needs(self, action, logical_id, kind, given):
        if kind in (_GROUP, _NODE_GROUP) and action in ("ec2:RunInstances", "ec2:CreateTags", "iam:PassRole"):
            return self._launch(given)
        if action == "iam:PassRole":
            if kind in (_CLUSTER, _ASSOCIATION):
                return [passing(given["RoleArn"], "eks" if kind == _CLUSTER else "pods.eks")]
            return [passing(self._role(name), "ec2") for name in given["Roles"]]
        if action == "iam:CreateServiceLinkedRole":
            service = {_GROUP: "autoscaling", _NODE_GROUP: "eks-nodegroup", _CLUSTER: "eks"}[kind] + ".amazonaws.com"
            arn = self.place.arn("iam", f"role/aws-service-role/{service}/{SOME}")
            return [Need(action, arn, {"iam:AWSServiceName": service})]
        if action == "kms:CreateGrant":  # the key's owner is told to set this tag
            return [Need(action, self.place.arn("kms", f"key/{SOME}"), tagged({"poolkeeper.io/secrets": "true"}))]
        arns, context = self._arns(logical_id, kind, given), self._context(action, kind, given)
        arn = self._target(action, arns)
        if action == "iam:AttachRolePolicy":
            return [Need(action, arn, context | {"iam:PolicyARN": one}) for one in given.get("ManagedPolicyArns", [])]
        if re.search(":(TagResource|CreateTags|TagOpenIDConnectProvider)$", action):  # also a part of the creation
            at_creation = requested(self._tags(kind, given)) | {"ec2:CreateAction": _creation(kind).partition(":")[2]}
            return [Need(action, arn, context | requested(self._tags(kind, given))), Need(action, arn, at_creation)]
        others = self._others(action, logical_id, kind) if kind.startswith("AWS::EC2::") else []
        own_type = arns.keys() & catalog.resource_types(action).keys()
        return others + ([Need(action, arn, context)] if own_type or not others else [])

    def _others(self, action, logical_id, kind):
        """The other resources that an EC2 action is judged on. Only those of this stack have its tags."""
        given, types = self.template["Resources"][logical_id].get("Properties", {}), catalog.resource_types(action)
        return [
            Need(
                action,
                self.place.arn("ec2", f"{name}/{SOME}"),
                tagged(self.tags if isinstance(given[key], dict) else {}),
            )
            for key, name in _EC2[kind.rpartition(":")[2]][1].items()
            if key in given and name in types and not action.endswith("Tags")
        ]

    def _context(self, action, kind, given):
        tags = self._tags(kind, given)
        context = requested(tags) if action == _creation(kind) else tagged(tags)
        if kind == _CLUSTER:
            creator_is_admin = given.get("AccessConfig", {}).get("BootstrapClusterCreatorAdminPermissions", True)
            context["eks:bootstrapClusterCreatorAdminPermissions"] = str(creator_is_admin).lower()
        return context | {key: given[name] for name, key in _CONDITION_KEYS.items() if name in given}

    def _tags(self, kind, given):
        if kind == "AWS::EC2::LaunchTemplate":  # its schema says that a stack's tags do not reach it
            return {k: v for one in given.get("TagSpecifications", []) for k, v in tag_map(one["Tags"]).items()}
        return self.tags | tag_map(given.get("Tags"))

    def _arns(self, logical_id, kind, given):
        """The resource's ARN, and its parent's, by IAM's names for their types."""
        place, name = self.place, self._name(logical_id)
        cluster = given.get("ClusterName")
        parent = {"cluster": place.arn("eks", f"cluster/{cluster}")}
        match kind.removeprefix("AWS::"):
            case "AutoScaling::AutoScalingGroup":
                return {"autoScalingGroup": place.group(given.get("AutoScalingGroupName", name))}
            case ec2 if ec2.startswith("EC2::") and ec2[5:] in _EC2:
                own = _EC2[ec2[5:]][0]
                return {own: place.arn("ec2", f"{own}/{SOME}")} if own else {}
            case "EKS::Cluster":
                return {"cluster": place.arn("eks", f"cluster/{given['Name']}")}
            case "EKS::PodIdentityAssociation":
                return {"podidentityassociation": place.arn("eks", f"podidentityassociation/{cluster}/{SOME}")} | parent
            case "IAM::OIDCProvider":
                return {"oidc-provider": place.arn("iam", f"oidc-provider/{given['Url'].removeprefix('https://')}")}
            case "EKS::AccessEntry":
                return {"access-entry": place.access_entry(cluster, given["PrincipalArn"])} | parent
            case "EKS::Nodegroup":
                group = given.get("NodegroupName", f"{logical_id}-{SOME}")
                return {"nodegroup": place.arn("eks", f"nodegroup/{cluster}/{group}/{SOME}")} | parent
            case "IAM::Role":
                return {"role": self._iam_arn(logical_id)}
            case "IAM::InstanceProfile":
                return {"instance-profile": self._iam_arn(logical_id)}
            case "KMS::Key":
                return {"key": place.arn("kms", f"key/{SOME}")}
            case "S3::Bucket" | "S3::BucketPolicy":
                return {"bucket": place.arn("s3", given.get("BucketName", given.get("Bucket", name)).lower())}
        raise Unknown(f"tests/permissions/handlers.py does not know the ARN of an {kind}")

    def _target(self, action, arns):
        types = catalog.resource_types(action)
        if known := [arn for name, arn in arns.items() if name in types]:
            return known[0]
        values = {"Partition": self.place.partition, "Region": self.place.region, "Account": self.place.account}
        return re.sub(r"\$\{(\w+)\}", lambda found: values.get(found[1], SOME), next(iter(types.values()), "*"))

    def _launch(self, given):
        templates = [one for one in self.template["Resources"].values() if one["Type"] == "AWS::EC2::LaunchTemplate"]
        for template in templates:
            data = self._resolved(template["Properties"]["LaunchTemplateData"])
            profile = data.get("IamInstanceProfile", {}).get("Arn")
            yield from self.place.launch(data, profile and self._role(profile))
        if "NodeRole" in given:
            yield passing(given["NodeRole"], "eks")

    def _role(self, name):
        own = {self._name(one): self._iam_arn(one) for one in self.template["Resources"]}
        if role := (own | self.roles).get(name):
            return role
        raise Unknown(f"stack {self.name} uses {name}, behind which there is no role")

    def _name(self, logical_id):
        """CloudFormation shortens the stack's name to fit IAM's and S3's limits."""
        given = self.template["Resources"][logical_id].get("Properties", {})
        names = (given[key] for key in ("RoleName", "InstanceProfileName", "BucketName") if key in given)
        return next(names, f"{self.name[:25]}-{logical_id}-{SOME}")

    def _iam_arn(self, logical_id):
        resource = self.template["Resources"][logical_id]
        kind = "role" if resource["Type"] == "AWS::IAM::Role" else "instance-profile"
        return self.place.arn("iam", f"{kind}{resource.get('Properties', {}).get('Path', '/')}{self._name(logical_id)}")

    def _resolved(self, node):
        """Only IAM's ARNs and the resources' names matter here."""
        match node:
            case {"Ref": name} if name in self.template["Resources"]:
                return self._name(name)
            case {"Fn::GetAtt": [name, _]}:
                return self._iam_arn(name)
            case dict():
                return {key: self._resolved(value) for key, value in node.items()}
            case list():
                return [self._resolved(member) for member in node]
        return node
