"""What IAM asks of each call: its actions, the dependent ones too, with their resources and condition keys.

A call that no rule here covers fails the check. A new rule is a function under `@rule`.
"""

import re

from tests.permissions import catalog
from tests.permissions.evaluator import Need, requested, tagged
from tests.permissions.place import SOME, Place, passing, tag_map

_RULES = {}
_PREFIXES = {"monitoring": "cloudwatch"}
_EC2_KINDS = {"i": "instance", "vol": "volume", "eni": "network-interface", "sg": "security-group"}
_IN_A_TRANSACTION = {"Put": "PutItem", "Update": "UpdateItem", "Delete": "DeleteItem"}
_IN_A_TRANSACTION["ConditionCheck"] = "ConditionCheckItem"


class Unknown(Exception):
    pass


def needs_of(call):
    action = f"{_PREFIXES.get(call.service, call.service)}:{call.action}"
    if call.unreadable:
        raise Unknown(f"the sandbox could not record {action}: {call.unreadable}")
    if derive := _RULES.get(action):
        return list(derive(action, call.parameters, call.facts, Place.of(call)))
    # AWS's own list says that such a read takes no resource.
    if (
        re.match("Describe|List|Lookup|GetEbs", call.action)
        and catalog.expand(action)
        and not catalog.resource_types(action)
    ):
        return [Need(action)]
    raise Unknown(f"tests/permissions/needs.py has no rule for {action}")


def rule(service, actions):
    def register(derive):
        _RULES.update({f"{service}:{action}": derive for action in actions.split()})
        return derive

    return register


@rule("dynamodb", "GetItem Query PutItem UpdateItem DeleteItem")
def _item(action, given, facts, place):
    keys = {"dynamodb:LeadingKeys": [given["LeadingKey"]]} if "LeadingKey" in given else {}
    index = f"/index/{given['IndexName']}" if "IndexName" in given else ""
    yield Need(action, place.arn("dynamodb", f"table/{given['TableName']}{index}"), keys)


@rule("dynamodb", "BatchGetItem")
def _batch(action, given, facts, place):
    for table in given["RequestItems"]:
        yield from _item(action, {"TableName": table}, facts, place)


@rule("dynamodb", "TransactWriteItems")
def _transaction(action, given, facts, place):
    for kind, write in (pair for item in given["TransactItems"] for pair in item.items()):
        yield from _item(f"dynamodb:{_IN_A_TRANSACTION[kind]}", write, facts, place)


@rule("states", "StartExecution DescribeExecution StopExecution SendTaskSuccess")
def _execution(action, given, facts, place):
    yield Need(action, given.get("stateMachineArn") or given.get("executionArn", "*"))


@rule("task", "lambda:invoke lambda:invoke.waitForTaskToken")
def _lambda_task(action, given, facts, place):
    yield Need("lambda:InvokeFunction", given["FunctionName"])


@rule("task", "states:startExecution.sync:2")
def _child_task(action, given, facts, place):
    machine = given["StateMachineArn"]
    yield Need("states:StartExecution", machine)
    for verb in ("Describe", "Stop"):
        yield Need(f"states:{verb}Execution", f"{machine.replace(':stateMachine:', ':execution:')}:{SOME}")
    for name in ("DescribeRule", "PutRule", "PutTargets"):
        yield Need(f"events:{name}", place.arn("events", "rule/StepFunctionsGetEventsForStepFunctionsExecutionRule"))


@rule("lambda", "Invoke")
def _invoke(action, given, facts, place):
    name = given["path"].split("/")[3]
    yield Need("lambda:InvokeFunction", name if name.startswith("arn:") else place.arn("lambda", f"function:{name}"))


@rule("events", "PutEvents")
def _put_events(action, given, facts, place):
    for entry in given["Entries"]:
        context = {"events:source": entry["Source"], "events:detail-type": entry["DetailType"]}
        yield Need(action, place.arn("events", f"event-bus/{entry.get('EventBusName', 'default')}"), context)


@rule("events", "DescribeEventBus DescribeRule")
def _bus_or_rule(action, given, facts, place):
    kind = "rule" if action.endswith("Rule") else "event-bus"
    yield Need(action, place.arn("events", f"{kind}/{given.get('Name', 'default')}"))


@rule("scheduler", "CreateSchedule DeleteSchedule")
def _schedule(action, given, facts, place):
    group = given.get("GroupName") or given.get("groupName", "default")
    yield Need(action, place.arn("scheduler", f"schedule/{group}/{given['path'].split('/')[2]}"))
    if "Target" in given:
        yield passing(given["Target"]["RoleArn"], "scheduler")


@rule("sns", "Publish")
def _publish(action, given, facts, place):
    yield Need(action, given["TopicArn"])


@rule("sts", "AssumeRole")
def _assume(action, given, facts, place):
    context = requested(tag_map(given.get("Tags")))
    if context:
        yield Need("sts:TagSession", given["RoleArn"], context)
    context |= tagged(facts.get("tags", {}))
    yield Need(
        action, given["RoleArn"], context | ({"sts:ExternalId": given["ExternalId"]} if "ExternalId" in given else {})
    )


@rule("sts", "GetCallerIdentity")
def _open_to_all(action, given, facts, place):
    return []


@rule("cloudformation", "DescribeStacks DescribeStackEvents DescribeStackResources DescribeChangeSet GetTemplate")
@rule("cloudformation", "CreateStack DeleteStack ContinueUpdateRollback UpdateTerminationProtection")
@rule("cloudformation", "CreateChangeSet ExecuteChangeSet DeleteChangeSet")
def _stack(action, given, facts, place):
    if "StackName" not in given:  # then it lists the account
        yield Need("cloudformation:ListStacks")
    name, tags = given.get("StackName", SOME), requested(tag_map(given.get("Tags")))
    arn = name if name.startswith("arn:") else place.arn("cloudformation", f"stack/{name}/{SOME}")
    context = tags | tagged(facts.get("tags", {}))
    if role := given.get("RoleARN"):
        context["cloudformation:RoleArn"] = role
        yield passing(role, "cloudformation")
    if tags:
        yield Need("cloudformation:TagResource", arn, context)
    yield Need(action, arn, context)


@rule("cloudformation", "DescribeEvents")
def _operation_events(action, given, facts, place):
    yield from _stack(action, given, facts, place)
    if "ChangeSetName" in given:
        yield Need(action, given["ChangeSetName"])


@rule("autoscaling", "DetachInstances")
@rule("autoscaling", "SetDesiredCapacity SetInstanceProtection SuspendProcesses ResumeProcesses AttachTrafficSources")
@rule("autoscaling", "CompleteLifecycleAction RecordLifecycleActionHeartbeat PutLifecycleHook DeleteLifecycleHook")
def _group(action, given, facts, place):
    yield Need(action, place.group(given["AutoScalingGroupName"]), _group_context(facts))


@rule("autoscaling", "UpdateAutoScalingGroup")
def _update_group(action, given, facts, place):
    if given.keys() & {"LaunchTemplate", "MixedInstancesPolicy"}:
        raise Unknown(f"{action} with a launch template needs the rights of a launch, for which there is no rule")
    return _group(action, given, facts, place)


@rule("autoscaling", "CreateOrUpdateTags DeleteTags")
def _group_tags(action, given, facts, place):
    for tag in given["Tags"]:
        yield Need(action, place.group(tag["ResourceId"]), requested(tag_map(given["Tags"])) | _group_context(facts))


@rule("autoscaling", "TerminateInstanceInAutoScalingGroup")
def _terminate(action, given, facts, place):
    # For an instance that is gone there is no group to ask about.
    if tags := facts["tags"][given["InstanceId"]]:
        yield Need(action, place.group(tags.get("aws:autoscaling:groupName", "none")), _group_context(facts))


@rule("autoscaling", "LaunchInstances")
def _launch(action, given, facts, place):
    yield from _group(action, given, facts, place)
    yield Need("ec2:DescribeLaunchTemplateVersions")
    for kind in ("fleet", "instance", "launch-template", "subnet"):
        yield Need("ec2:CreateFleet", place.arn("ec2", f"{kind}/{SOME}"))
    if data := facts.get("launch"):  # else the group has lost its template, and the call fails before any launch
        yield from place.launch(data, facts["roles"].get(data.get("IamInstanceProfile", {}).get("Arn")))
        yield from place.launch_as_caller(data)


@rule("ec2", "CreateTags DeleteTags GetConsoleOutput DeleteNetworkInterface DeleteVolume")
@rule("ec2", "DeleteSecurityGroup RevokeSecurityGroupIngress")
def _ec2_resources(action, given, facts, place):
    for name, tags in facts["tags"].items():
        arn = place.arn("ec2", f"{_EC2_KINDS[name.partition('-')[0]]}/{name}")
        yield Need(action, arn, tagged(tags) | requested(tag_map(given.get("Tag"))))


@rule("eks", "DescribeCluster UpdateClusterVersion DescribeUpdate CreateAddon ListAddons ListInsights ListNodegroups")
def _cluster(action, given, facts, place):
    cluster = given["path"].split("/")[2]
    yield Need(action, place.arn("eks", f"cluster/{cluster}"))
    yield from _addon_roles(cluster, given, place)


@rule("eks", "DescribeNodegroup UpdateNodegroupConfig DescribeAddon UpdateAddon")
def _in_a_cluster(action, given, facts, place):
    _, _, cluster, _, name, *_ = given["path"].split("/")
    yield Need(
        action, place.arn("eks", f"{'addon' if action.endswith('Addon') else 'nodegroup'}/{cluster}/{name}/{SOME}")
    )
    yield from _addon_roles(cluster, given, place)


def _addon_roles(cluster, given, place):
    if role := given.get("serviceAccountRoleArn"):
        yield passing(role, "eks")
    for association in given.get("podIdentityAssociations", []):
        yield from (passing(association["roleArn"], "pods.eks"), Need("iam:GetRole", association["roleArn"]))
        yield Need("eks:CreatePodIdentityAssociation", place.arn("eks", f"cluster/{cluster}"))
        for verb in ("Update", "Delete"):
            yield Need(
                f"eks:{verb}PodIdentityAssociation", place.arn("eks", f"podidentityassociation/{cluster}/{SOME}")
            )


@rule("eks", "DescribePodIdentityAssociation")
def _association(action, given, facts, place):
    _, _, cluster, _, name = given["path"].split("/")
    yield Need(action, place.arn("eks", f"podidentityassociation/{cluster}/{name}"))


@rule("eks", "DescribeAccessEntry ListAssociatedAccessPolicies AssociateAccessPolicy DisassociateAccessPolicy")
def _access_entry(action, given, facts, place):
    cluster, role = re.fullmatch(
        "/clusters/([^/]+)/access-entries/(.+?)(?:/access-policies.*)?", given["path"]
    ).groups()
    yield Need(action, place.access_entry(cluster, role))


@rule("elasticloadbalancing", "RegisterTargets DeregisterTargets DeleteTargetGroup DeleteLoadBalancer")
@rule("elasticloadbalancing", "RegisterInstancesWithLoadBalancer DeregisterInstancesFromLoadBalancer")
def _targets(action, given, facts, place):
    classic = place.arn("elasticloadbalancing", f"loadbalancer/{given.get('LoadBalancerName')}")
    yield Need(action, given.get("TargetGroupArn") or given.get("LoadBalancerArn", classic))


@rule("cloudwatch", "DescribeAlarms")
def _alarms(action, given, facts, place):
    yield Need(action, place.arn("cloudwatch", f"alarm:{SOME}"))  # users name any alarm


@rule("servicequotas", "GetServiceQuota")
def _quota(action, given, facts, place):
    yield Need(action, place.arn("servicequotas", f"{given['ServiceCode']}/{given['QuotaCode']}"))


@rule("ssm", "GetParameter")
def _parameter(action, given, facts, place):
    name = given["Name"]
    # AWS's public parameters belong to no account.
    owner = Place(place.partition, place.region, "") if name.startswith("/aws/service/") else place
    yield Need(action, name if name.startswith("arn:") else owner.arn("ssm", f"parameter/{name.lstrip('/')}"))
    if given.get("WithDecryption"):
        yield _through("ssm", "kms:Decrypt", place)


@rule("ssm", "SendCommand")
def _command(action, given, facts, place):
    yield Need(action, Place(place.partition, place.region, "").arn("ssm", f"document/{given['DocumentName']}"))
    for name, tags in facts["tags"].items():
        context = {f"ssm:resourceTag/{key}": value for key, value in tags.items()}
        yield Need(action, place.arn("ec2", f"instance/{name}"), context)


@rule("secretsmanager", "GetSecretValue")
def _secret(action, given, facts, place):
    name = given["SecretId"]
    yield Need(action, name if name.startswith("arn:") else place.arn("secretsmanager", f"secret:{name}-AbCdEf"))
    yield _through("secretsmanager", "kms:Decrypt", place)


@rule("kms", "GenerateMac DescribeKey GetKeyPolicy ListGrants")
def _key(action, given, facts, place):
    name = given["KeyId"]
    yield Need(
        action, name if name.startswith("arn:") else place.arn("kms", f"key/{name}"), tagged(facts.get("tags", {}))
    )


@rule("s3", "PutObject DeleteObject")
def _object(action, given, facts, place):
    yield Need(action, place.arn("s3", given["path"][1:]))
    if "KeyId" in given:
        yield _through("s3", "kms:GenerateDataKey", place, facts["tags"])


@rule("s3", "DeleteObjects")
def _objects(action, given, facts, place):
    yield Need("s3:DeleteObject", place.arn("s3", f"{given['path'].strip('/')}/{SOME}"))


@rule("s3", "ListObjectsV2 ListObjects")
def _bucket(action, given, facts, place):
    yield Need("s3:ListBucket", place.arn("s3", given["path"].strip("/")))


@rule("iam", "GetRole ListInstanceProfilesForRole")
def _role(action, given, facts, place):
    yield Need(action, facts["roles"].get(given["RoleName"]) or place.arn("iam", f"role/{given['RoleName']}"))


@rule("iam", "GetInstanceProfile")
def _profile(action, given, facts, place):
    yield Need(action, place.arn("iam", f"instance-profile/{given['InstanceProfileName']}"))


@rule("iam", "SimulatePrincipalPolicy GetPolicy GetOpenIDConnectProvider")
def _named_by_arn(action, given, facts, place):
    yield Need(action, given.get("PolicySourceArn") or given.get("PolicyArn") or given["OpenIDConnectProviderArn"])


def _group_context(facts):
    return tagged(facts.get("groupTags", {}))


def _through(service, action, place, tags=None):
    context = {"kms:ViaService": f"{service}.{place.region}.amazonaws.com"} | tagged(tags or {})
    return Need(action, place.arn("kms", f"key/{SOME}"), context)
