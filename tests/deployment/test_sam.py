"""The SAM CLI, with samconfig.toml, against a sandbox in which nothing is deployed yet."""

import io
import json
import re
import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest

from tests.support.box import CLUSTER, POOLS, running_box
from tests.support.kube import is_ready
from tests.support.waiting import until
from tests.unit.docs.test_deploying_guide import kept_on_uninstall, section

SAM = Path(".tools/sam/bin/sam").resolve()
BRISK = ["NodePollSeconds=1", "ChangeSetPollSeconds=1"]
CHANGED = ["RetentionDays=30", "NotificationEmail=platform@example.com", "RoleTags=team=platform,env=test"]
MARK = "This is the second release"


@pytest.fixture
def account(tmp_path):
    with running_box(tmp_path, "--empty") as box:
        yield box


@pytest.fixture
def sam(account, tmp_path):
    # Its own folder, with a fresh date so that it does not go looking for a newer version of itself.
    home = tmp_path / "sam"
    home.mkdir()
    (home / "metadata.json").write_text(json.dumps({"lastVersionCheck": time.time(), "telemetryEnabled": False}))
    environment = account.environment | {"AWS_ENDPOINT_URL": account.info["awsEndpoint"]}
    environment |= {"__SAM_CLI_APP_DIR": str(home), "SAM_CLI_TELEMETRY": "0"}

    def run(*arguments, answer=""):
        command = [SAM, *arguments, "--region", account.info["region"]]
        ran = subprocess.run(command, env=environment, input=answer, capture_output=True, text=True, timeout=900)
        assert ran.returncode == 0, ran.stdout[-6000:] + ran.stderr[-3000:]

    return run


def second_release(build, folder):
    """A copy of the build whose layer differs, and says so in each function's log."""
    shutil.copytree("statemachines", folder / "statemachines")
    shutil.copy("samconfig.toml", folder)
    copy = shutil.copytree(build, folder / ".aws-sam/build")
    with (copy / "CoreLayer/python/poolkeeper/__init__.py").open("a") as package:
        package.write(f"print({MARK!r})\n")
    return ["--template-file", copy / "template.yaml", "--config-file", folder / "samconfig.toml"]


def follow_the_guide(box):
    lines = re.findall(r"^poolkeeper (.+)$", section("Register and create"), re.MULTILINE)
    for line in lines:
        arguments = line.replace("prod", "demo").replace("eu-west-1", box.info["region"]).split()
        command = [sys.executable, "-m", "poolkeeper_client", *arguments]
        ran = subprocess.run(command, env=box.environment, capture_output=True, text=True, timeout=600)
        assert ran.returncode == 0, ran.stdout + ran.stderr


def stack_resources(box, stack):
    pages = box.aws("cloudformation").get_paginator("list_stack_resources").paginate(StackName=stack)
    return {found["LogicalResourceId"]: found for found in pages.search("StackResourceSummaries[]")}


def uploaded_files(box):
    s3 = box.aws("s3")
    for bucket in (found["Name"] for found in s3.list_buckets()["Buckets"]):
        for key in (found["Key"] for found in s3.list_objects_v2(Bucket=bucket).get("Contents", [])):
            content = io.BytesIO(s3.get_object(Bucket=bucket, Key=key)["Body"].read())
            if zipfile.is_zipfile(content):
                yield from zipfile.ZipFile(content).namelist()


def test_it_is_installed_upgraded_removed_and_installed_again_and_its_pool_never_notices(build, account, sam, tmp_path):
    box, stacks = account, account.aws("cloudformation")
    sam("deploy", "--parameter-overrides", *BRISK, answer="y\n")
    box.info["apiUrl"] = box.outputs["ApiUrl"]
    assert box.info["apiUrl"].startswith("http://127.0.0.1:")
    assert "python/poolkeeper/__pycache__/__init__.cpython-313.pyc" in uploaded_files(box)
    follow_the_guide(box)
    web = f"{POOLS}/web"
    shop, machines = box.kube.serve("shop", 2, 1, "web"), box.machines()
    first = stack_resources(box, "poolkeeper")

    sam("deploy", *second_release(build, tmp_path / "next"), "--parameter-overrides", *CHANGED, answer="y\n")
    second = stack_resources(box, "poolkeeper")
    to_keep = kept_on_uninstall() & first.keys()  # some exist only with a parameter
    for name in to_keep:
        assert second[name]["PhysicalResourceId"] == first[name]["PhysicalResourceId"]
    [stack] = stacks.describe_stacks(StackName="poolkeeper")["Stacks"]
    values = {found["ParameterKey"]: found["ParameterValue"] for found in stack["Parameters"]}
    assert (stack["StackStatus"], values["NodePollSeconds"]) == ("UPDATE_COMPLETE", "1")
    assert {f"{name}={value}" for name, value in values.items()} >= set(CHANGED)
    assert box.plan(web, {"image": box.get(web)["image"]})["nodesToReplace"] == 0
    box.do("PATCH", web, {"tags": {"release": "2"}})
    for function in ("ApiWriteFunction", "StackFunction"):
        assert MARK in Path(box.info["logDir"], f"{function}.log").read_text()
    assert box.machines() == machines
    box.assert_tidy(web, 2)

    pool, group = box.get(web), box.group(web)
    sam("delete", "--no-prompts")
    events = stacks.get_paginator("describe_stack_events").paginate(StackName=stack["StackId"]).search("StackEvents[]")
    kept = {event["LogicalResourceId"] for event in events if event["ResourceStatus"] == "DELETE_SKIPPED"}
    assert kept == to_keep
    assert stacks.describe_stacks(StackName=stack["StackId"])["Stacks"][0]["StackStatus"] == "DELETE_COMPLETE"
    assert box.send("GET", web).status == 403
    assert box.aws("dynamodb").scan(TableName=box.outputs["TableName"])["Count"] > 0
    assert box.aws("cloudwatch").describe_alarms()["MetricAlarms"] == []
    assert (box.machines(), shop.fewest) == (machines, 2)

    # Cluster Autoscaler finds the group by its tags and sets its size; the new node needs its role and access entry.
    scaling, name = box.aws("autoscaling"), group["AutoScalingGroupName"]
    [left] = scaling.describe_auto_scaling_groups(AutoScalingGroupNames=[name])["AutoScalingGroups"]
    assert left == group and "k8s.io/cluster-autoscaler/enabled" in [tag["Key"] for tag in left["Tags"]]
    scaling.set_desired_capacity(AutoScalingGroupName=name, DesiredCapacity=3)
    until(lambda: sum(map(is_ready, box.kube.nodes("web"))) == 3, "a third node")

    # Another installation takes the table over, and with it the pool.
    stream = box.aws("dynamodb").describe_table(TableName=box.outputs["TableName"])["Table"]["LatestStreamArn"]
    sam("deploy", "--parameter-overrides", *BRISK, f"ExistingTableStreamArn={stream}", answer="y\n")
    del box.outputs
    box.info["apiUrl"], machines = box.outputs["ApiUrl"], box.machines()
    box.do("PUT", CLUSTER, {"region": box.info["region"]})
    box.do("PATCH", web, {"tags": {"installation": "2"}})
    assert box.machines() == machines
    box.assert_tidy(web, 3)
    sam("delete", "--no-prompts")

    # The pool's stack can still be deleted by hand, through the role that it remembers.
    role = first["StackRole"]["PhysicalResourceId"]
    assert box.aws("iam").list_role_policies(RoleName=role)["PolicyNames"]
    stacks.update_termination_protection(StackName=pool["stackId"], EnableTerminationProtection=False)
    stacks.delete_stack(StackName=pool["stackId"])
    until(lambda: box.machines() == {}, "the nodes to go")
