"""A sandbox in a process of its own, driven from outside as a user would."""

import json
import os
import subprocess
import sys
import uuid
from contextlib import contextmanager
from functools import cached_property

import boto3
import botocore.session
import urllib3
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config

from tests.support.kube import Kube, is_ready
from tests.support.waiting import until

CLUSTER = "/v1/clusters/demo"
POOLS = f"{CLUSTER}/nodepools"
ENDED = ("SUCCEEDED", "FAILED", "CANCELLED")
QUICK = {"health": {"soak": 0}}
ELASTIC = {"enabled": True, "minSize": 1, "maxSize": 10}


@contextmanager
def running_box(directory, *flags, **parameters):
    """The flags are the sandbox's; the keywords are parameters of template.yaml."""
    info_file = directory / "info.json"
    command = [sys.executable, "-m", "poolkeeper_sandbox", "--info", str(info_file), *flags]
    if "--empty" not in flags:
        # The background pass would add its calls to those that tests count.
        parameters = {"ObserveSchedule": "rate(30 days)"} | parameters
    command += [f"--parameter={name}={value}" for name, value in parameters.items()]
    said = directory / "stderr.txt"
    with said.open("w") as log, subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log) as process:
        try:
            until(lambda: info_file.exists() or process.poll() is not None, "the sandbox", seconds=600)
            assert process.poll() is None, said.read_text()
            box = Box(json.loads(info_file.read_text()))
            try:
                yield box
            finally:
                box.kube.close()
        finally:
            process.terminate()


class Box:
    is_sandbox = True

    def __init__(self, info):
        self.info = info
        self.kube = Kube(info["kubectl"], info["clusters"]["demo"]["kubeconfig"])
        self._keys = info["accessKeyId"], info["secretAccessKey"]
        no_profile = botocore.session.Session({"profile": (None, None, None, None)})
        self._session = boto3.Session(*self._keys, region_name=info["region"], botocore_session=no_profile)
        self._clients = {}

    @property
    def environment(self):
        return {name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | {
            "POOLKEEPER_API_URL": self.info.get("apiUrl", ""),
            "AWS_ACCESS_KEY_ID": self._keys[0],
            "AWS_SECRET_ACCESS_KEY": self._keys[1],
            "AWS_DEFAULT_REGION": self.info["region"],
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def aws(self, service):
        if service not in self._clients:
            endpoint = self.info["awsEndpoint"]
            self._clients[service] = self._session.client(service, endpoint_url=endpoint, config=Config(proxies={}))
        return self._clients[service]

    @cached_property
    def outputs(self):
        [stack] = self.aws("cloudformation").describe_stacks(StackName=self.info["stackName"])["Stacks"]
        return {output["OutputKey"]: output["OutputValue"] for output in stack["Outputs"]}

    def control(self, method, path, body=None):
        reply = urllib3.request(method, self.info["controlUrl"] + path, json=body, timeout=120, retries=False)
        assert reply.status < 300, reply.data
        return reply.json() if reply.data else None

    def fault(self, kind, **fields):
        self.control("POST", "/faults", {"kind": kind, **fields})

    def image(self, behaviour="good", **fields):
        return self.control("POST", "/images", {"behaviour": behaviour, **fields})["imageId"]

    def send(self, method, path, body=None, key=None):
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Content-Type": "application/json", **({"Idempotency-Key": key} if key else {})}
        request = AWSRequest(method, self.info["apiUrl"] + path, headers, data)
        SigV4Auth(
            self._session.get_credentials().get_frozen_credentials(), "execute-api", self.info["region"]
        ).add_auth(request)
        return urllib3.request(method, request.url, body=data, headers=dict(request.headers), timeout=60, retries=False)

    def api(self, method, path, body=None, key=None):
        """Status and body, after the retries that any client makes."""

        def answered():
            reply = self.send(method, path, body, key)
            return reply.status not in (429, 502, 503, 504) and reply

        reply = until(answered, f"an answer to {method} {path}")
        return reply.status, reply.json() if reply.data else None

    def get(self, path):
        status, reply = self.api("GET", path)
        assert status == 200, reply
        return reply

    def start(self, method, path, body=None):
        """Returns the operation's path."""
        status, reply = self.api(method, path, body, key=str(uuid.uuid4()))
        assert status == 202, reply
        return f"/v1/clusters/{reply['operation']['cluster']}/operations/{reply['operation']['id']}"

    def wait(self, operation, expect="SUCCEEDED", seconds=240):
        def at_rest():
            found = self.get(operation)
            return found["status"] in (*ENDED, "PAUSED") and found

        found = until(at_rest, f"{operation} to come to rest", seconds, lasting=True)
        assert found["status"] == expect, f"{found['status']}: {found['statusMessage']}"
        return found

    def do(self, method, path, body=None, expect="SUCCEEDED"):
        return self.wait(self.start(method, path, body), expect)

    def create(self, name, size, **fields):
        """Returns the pool's path."""
        self.do("POST", POOLS, {"name": name, "size": size, "instanceType": "m5.large", **fields})
        return f"{POOLS}/{name}"

    def plan(self, pool, body):
        status, reply = self.api("POST", f"{pool}/plan", body)
        assert status == 200, reply
        return reply["plan"]

    def events(self, operation, kind=None):
        events, query = [], ""
        while True:
            page = self.get(f"{operation}/events{query}")
            events += [event for event in page["events"] if kind in (None, event["type"])]
            if "nextToken" not in page:
                return events
            query = f"?nextToken={page['nextToken']}"

    def instances(self, *filters):
        alive = [{"Name": "instance-state-name", "Values": ["pending", "running"]}]
        pages = self.aws("ec2").get_paginator("describe_instances").paginate(Filters=[*alive, *filters])
        return {instance["InstanceId"]: instance for instance in pages.search("Reservations[].Instances[]")}

    def machines(self):
        """The image of each running instance."""
        return {name: instance["ImageId"] for name, instance in self.instances().items()}

    def group(self, pool):
        names = [self.get(pool)["autoScalingGroupName"]]
        return self.aws("autoscaling").describe_auto_scaling_groups(AutoScalingGroupNames=names)["AutoScalingGroups"][0]

    def pool_stacks(self):
        stacks = self.aws("cloudformation").get_paginator("describe_stacks").paginate().search("Stacks[]")
        return [stack for stack in stacks if any(tag["Key"] == "poolkeeper.io/pool" for tag in stack.get("Tags", []))]

    def assert_tidy(self, pool, size):
        """The pool has this many Ready nodes, and nothing is left of any operation."""
        found, group = self.get(pool), self.group(pool)
        assert (found["status"], found["size"], found.get("operationId")) == ("READY", size, None)
        assert (group["MinSize"], group["MaxSize"]) == (
            found["autoscaling"]["minSize"],
            found["autoscaling"]["maxSize"],
        )
        assert [process["ProcessName"] for process in group["SuspendedProcesses"]] == ["AZRebalance"]
        live = [member for member in group["Instances"] if not member["LifecycleState"].startswith("Terminat")]
        assert [member["ProtectedFromScaleIn"] for member in live] == [False] * size
        until(
            lambda: [is_ready(node) for node in self.kube.nodes(found["name"])] == [True] * size, f"{size} Ready nodes"
        )
        for node in self.kube.nodes(found["name"]):
            meta = node["metadata"]
            keys = [*meta.get("annotations", {}), *meta["labels"], *(t["key"] for t in node["spec"].get("taints", []))]
            ours = [key for key in keys if any(word in key for word in ("poolkeeper", "scale-down", "exclude-from"))]
            assert (ours, node["spec"].get("unschedulable")) == (["poolkeeper.io/pool"], None)

    def reset(self):
        """Takes away whatever a test left, so that the next one finds cluster demo empty."""
        self.control("DELETE", "/faults")
        self.empty_cluster()

    def empty_cluster(self):
        self.kube.clear()

        def emptied():
            pools = self.get(POOLS)["nodePools"]
            for pool in pools:
                if "operationId" not in pool:
                    self.api("DELETE", f"{POOLS}/{pool['name']}?force=true&drainTimeout=0&maxBatchSize=100")
                elif (operation := self.get(f"{CLUSTER}/operations/{pool['operationId']}"))["status"] == "PAUSED":
                    self.api("POST", f"{CLUSTER}/operations/{operation['id']}/cancel")
            return not pools

        until(emptied, "the pools to go", seconds=240, lasting=True)
