"""Our templates with their parameters filled in, without deploying them."""

from functools import cache, cached_property

from poolkeeper_sandbox.compute.stacks.intrinsics import Evaluator
from poolkeeper_sandbox.compute.stacks.template import read
from poolkeeper_sandbox.serverless.account import ACCOUNT, REGION, STACK_NAME
from poolkeeper_sandbox.serverless.deployment.application import load_application
from poolkeeper_sandbox.serverless.deployment.resource import HOME
from poolkeeper_sandbox.serverless.deployment.stack import STACK_ID
from tests.permissions.catalog import listed
from tests.permissions.place import Place
from tests.permissions.recording import ROOT, Role

HERE = Place("aws", REGION, ACCOUNT)
ELSEWHERE = Place("aws", REGION, "210987654321")
# Every option that adds to a policy.
OPTIONS = {
    "AllowedNodeRoles": HERE.arn("iam", "role/teams/node-*"),
    "AllowedNodePolicies": HERE.arn("iam", "policy/teams/*"),
    "ExtraNodeActions": "sqs:ReceiveMessage",
    "DecommissionClusters": "true",
    "DocumentRights": "cluster-admin",
    "WorkloadBoundary": "teams/limit",
    "AllowedWorkloadRoles": HERE.arn("iam", "role/teams/pod-*"),
    "OwnRolePath": "/platform/",
    "RolePath": "/platform/",
}
_ARNS = {
    "AWS::DynamoDB::Table": ("dynamodb", "table/"),
    "AWS::Events::EventBus": ("events", "event-bus/"),
    "AWS::IAM::ManagedPolicy": ("iam", "policy"),
    "AWS::IAM::Role": ("iam", "role"),
    "AWS::Lambda::Function": ("lambda", "function:"),
    "AWS::Logs::LogGroup": ("logs", "log-group:"),
    "AWS::SNS::Topic": ("sns", ""),
    "AWS::SQS::Queue": ("sqs", ""),
    "AWS::StepFunctions::StateMachine": ("states", "stateMachine:"),
}
_NAMED_BY_ARN = ("AWS::IAM::ManagedPolicy", "AWS::SNS::Topic", "AWS::StepFunctions::StateMachine")


class Filled:
    def __init__(self, template, parameters):
        self.evaluator = Evaluator(template, parameters, HOME, STACK_ID, self._lookup)
        self._resources = self.evaluator.wanted()

    def of_type(self, type_name):
        found = ((name, one) for name, one in self._resources.items() if one["Type"] == type_name)
        return {name: self.evaluator.properties(one) for name, one in found}

    def arn(self, logical_id):
        return self._lookup(logical_id, "Arn")

    @cached_property
    def managed(self):
        return {self.arn(name): one["PolicyDocument"] for name, one in self.of_type("AWS::IAM::ManagedPolicy").items()}

    @cached_property
    def roles(self):
        return {name: self._role(name, given) for name, given in self.of_type("AWS::IAM::Role").items()}

    def role_at(self, arn):
        return next(role for role in self.roles.values() if role.arn == arn)

    def _role(self, name, given):
        policies = {one["PolicyName"]: one["PolicyDocument"] for one in given.get("Policies", [])}
        policies |= {arn: self.managed[arn] for arn in given.get("ManagedPolicyArns", []) if arn in self.managed}
        return Role(self.arn(name), policies, given["AssumeRolePolicyDocument"])

    def _lookup(self, logical_id, attribute):
        resource = self._resources[logical_id]
        given = resource.get("Properties", {})
        names = (given[key] for key in ("RoleName", "ManagedPolicyName", "StateMachineName", "Name") if key in given)
        name = self.evaluator.evaluate(next(names, f"{STACK_NAME}-{logical_id}"))
        service, prefix = _ARNS.get(resource["Type"], ("other", ""))
        path = self.evaluator.evaluate(given.get("Path", "/")) if service == "iam" else ""
        arn = HERE.arn(service, f"{prefix}{path}{name}")
        reference = arn if resource["Type"] in _NAMED_BY_ARN else name
        return {None: reference, "Arn": arn, "Name": name, "StreamArn": f"{arn}/stream/2026"}[attribute]


@cache
def translated():
    return load_application(ROOT, {}, {})


@cache
def home(**parameters):
    """SAM leaves the parameters to CloudFormation, so one translation serves all their values."""
    assert parameters.keys() <= translated().parameters.keys()
    return Filled(translated().template, translated().parameters | parameters)


def target(**parameters):
    return plain("target-account.yaml", **{"HomeAccountId": ELSEWHERE.account, "HomeRegion": REGION} | parameters)


def plain(file_name, **parameters):
    template = read((ROOT / "templates" / file_name).read_text())
    defaults = {name: str(declared.get("Default", "x")) for name, declared in template.section("Parameters").items()}
    return Filled(template, defaults | parameters)


def statements(role):
    return [statement for document in role.policies.values() for statement in listed(document["Statement"])]
