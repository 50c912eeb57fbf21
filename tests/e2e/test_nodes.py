"""Ingress rules and files."""

import base64
import hashlib
import json
import uuid
from pathlib import Path

from tests.support.box import CLUSTER, POOLS, QUICK
from tests.support.waiting import until

SMALL = {"size": 1, "instanceType": "m5.large"}


def instance_of(box, pool):
    [node] = box.get(f"{POOLS}/{pool}/nodes")["nodes"]
    return box.instances()[node["instanceId"]]


def test_only_the_first_ingress_rule_rolls_and_the_group_goes_with_the_pool(box):
    def rules():
        [group] = box.aws("ec2").describe_security_groups(Filters=ours)["SecurityGroups"]
        assert group["GroupId"] in [found["GroupId"] for found in instance_of(box, "web")["SecurityGroups"]]
        return {
            (rule["IpProtocol"], source.get("CidrIp") or source["CidrIpv6"], rule["FromPort"], rule["ToPort"])
            for rule in group["IpPermissions"]
            for source in rule["IpRanges"] + rule["Ipv6Ranges"]
        }

    ours = [{"Name": "tag:poolkeeper.io/pool", "Values": ["web"]}]
    web = box.create("web", 1)
    first = box.machines()
    box.do("PATCH", web, {"ingress": ["10.0.0.0/8:80-90"], "options": QUICK})
    second = box.machines()
    assert (rules(), first.keys() & second.keys()) == ({("tcp", "10.0.0.0/8", 80, 90)}, set())
    box.do("PATCH", web, {"ingress": ["udp:2001:db8::/32:53"]})
    assert (rules(), box.machines()) == ({("udp", "2001:db8::/32", 53, 53)}, second)
    box.do("PATCH", web, {"ingress": []})
    assert (rules(), box.machines()) == (set(), second)

    # Two interfaces hold the group. Only the one that the CNI made for a node is provably the pool's.
    ec2, instance = box.aws("ec2"), instance_of(box, "web")
    [group] = ec2.describe_security_groups(Filters=ours)["SecurityGroups"]
    made = (ec2.create_network_interface(SubnetId=instance["SubnetId"], Groups=[group["GroupId"]]) for _ in range(2))
    leaked, foreign = (each["NetworkInterface"]["NetworkInterfaceId"] for each in made)
    ec2.create_tags(Resources=[leaked], Tags=[{"Key": "node.k8s.amazonaws.com/instance_id", "Value": "i-0123"}])
    assert "dependent object" in box.do("DELETE", web, expect="FAILED")["statusMessage"]
    left = ec2.describe_network_interfaces(Filters=[{"Name": "group-id", "Values": [group["GroupId"]]}])
    assert [each["NetworkInterfaceId"] for each in left["NetworkInterfaces"]] == [foreign]
    ec2.delete_network_interface(NetworkInterfaceId=foreign)
    box.do("DELETE", web)
    assert ec2.describe_security_groups(Filters=ours)["SecurityGroups"] == []


def everything_kept(box):
    """All that someone without the pool's role could read."""
    stacks, workflows, ec2 = box.aws("cloudformation"), box.aws("stepfunctions"), box.aws("ec2")
    kept = list(box.aws("dynamodb").get_paginator("scan").paginate(TableName=box.outputs["TableName"]))
    kept += [stacks.get_template(StackName=stack["StackId"]) for stack in box.pool_stacks()]
    for instance in box.instances():
        user_data = ec2.describe_instance_attribute(InstanceId=instance, Attribute="userData")["UserData"]["Value"]
        kept.append(base64.b64decode(user_data))
    for operation in box.get(f"{CLUSTER}/operations?limit=3")["operations"]:
        history = workflows.get_paginator("get_execution_history").paginate(executionArn=operation["executionArn"])
        kept += [operation, box.events(f"{CLUSTER}/operations/{operation['id']}"), *history]
    kept += [log.read_text(errors="replace") for log in Path(box.info["logDir"]).glob("*.log")]
    return str([*kept, box.get(POOLS)])


def test_an_encrypted_file_is_found_only_in_its_encrypted_object(box):
    def objects():
        keys = (found["Key"] for found in s3.list_objects_v2(Bucket=bucket).get("Contents", []))
        return sorted(key for key in keys if not key.startswith("logs/"))  # other tests' archives outlive their pools

    s3, marker = box.aws("s3"), uuid.uuid4().hex
    [stack] = box.aws("cloudformation").describe_stacks(StackName=box.get(CLUSTER)["stackId"])["Stacks"]
    outputs = {output["OutputKey"]: output["OutputValue"] for output in stack["Outputs"]}
    bucket, secret = outputs["FilesBucket"], f"{marker}\n" * 1000
    plain, sealed = (
        {"path": "/etc/app.conf", "content": "plain"},
        {"path": "/etc/key", "content": secret, "encrypted": True},
    )
    body, web = SMALL | {"name": "web", "files": [plain, sealed]}, f"{POOLS}/web"

    status, planned = box.api("POST", f"{POOLS}?dryRun=true", body)
    assert (status, objects()) == (200, []), planned
    status, accepted = box.api("POST", f"{POOLS}?plan={planned['plan']['id']}", body, key=marker[::-1])
    assert status == 202, accepted
    box.wait(f"{CLUSTER}/operations/{accepted['operation']['id']}")
    _, reused = box.api(
        "POST",
        f"{POOLS}?plan={planned['plan']['id']}",
        body | {"files": [plain, sealed | {"content": "other"}]},
        key=marker[::-1],
    )
    assert reused["code"] == "IdempotencyKeyReused"
    pool, machines = box.get(web), box.machines()
    stored = s3.get_object(Bucket=bucket, Key=f"encrypted/web/{pool['files'][1]['digest']}")
    assert (stored["SSEKMSKeyId"], stored["Body"].read()[65:].decode()) == (outputs["FilesKeyArn"], secret)
    assert instance_of(box, "web")["IamInstanceProfile"]["Arn"] != outputs["InstanceProfileArn"]
    assert (pool["files"][0]["content"], box.plan(web, pool)["changes"]) == ("plain", [])

    # The console takes the same content only by reference, and equal content rolls nothing.
    arn = box.aws("secretsmanager").create_secret(Name=f"poolkeeper/demo/{marker[:8]}", SecretString=secret)["ARN"]
    workflows, machine = box.aws("stepfunctions"), box.outputs["UpdateNodePoolStateMachineArn"]
    ended = []
    for file in (sealed | {"content": "typed in"}, {"path": "/etc/key", "contentFrom": arn}):
        command = json.dumps({"cluster": "demo", "nodePool": "web", "body": {"files": [plain, file]}})
        run = {"executionArn": workflows.start_execution(stateMachineArn=machine, input=command)["executionArn"]}
        until(lambda run=run: workflows.describe_execution(**run)["status"] != "RUNNING", "the execution", seconds=240)
        ended.append(workflows.describe_execution(**run))
    assert [execution["status"] for execution in ended] == ["FAILED", "SUCCEEDED"]
    assert ("name it by contentFrom" in ended[0]["cause"], box.machines()) == (True, machines)

    kept = everything_kept(box) + str([planned, accepted, reused])
    assert pool["files"][1]["digest"] in kept
    assert marker not in kept
    assert hashlib.sha256(secret.encode()).hexdigest()[:16] not in kept

    name = f"/poolkeeper/demo/{marker[:8]}"
    box.aws("ssm").put_parameter(Name=name, Value="rotated", Type="SecureString")
    arn = box.aws("ssm").get_parameter(Name=name)["Parameter"]["ARN"]
    box.do("PATCH", web, {"files": [{"path": "/etc/key", "contentFrom": arn}], "options": QUICK})
    [key] = objects()
    assert s3.get_object(Bucket=bucket, Key=key)["Body"].read()[65:] == b"rotated"
    assert not box.machines().keys() & machines.keys()
    box.do("DELETE", web)
    assert objects() == []
