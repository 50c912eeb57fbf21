"""A cluster as the tests drive it: instances are handed to it directly, and AWS is plain moto."""

import base64
import itertools
import json
import time
from collections import defaultdict
from dataclasses import replace
from email.mime.application import MIMEApplication
from email.mime.multipart import MIMEMultipart
from types import SimpleNamespace
from urllib.parse import urlsplit

import boto3
from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials

from poolkeeper_sandbox.clusters.plane.api import KubeApi
from poolkeeper_sandbox.compute import Compute
from poolkeeper_sandbox.machine import Machine
from poolkeeper_sandbox.versions import KUBERNETES_VERSION

ACCOUNT, REGION, CLUSTER = "123456789012", "us-east-1", "rig"
ADMIN_POLICY = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"
PODS = "/api/v1/namespaces/default/pods"

_serial = itertools.count(1)


def unique(stem):
    return f"{stem}-{next(_serial)}"


def until(probe, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, f"not within {seconds} s"
        time.sleep(0.05)
    return found


def condition(item, kind="Ready"):
    return next((each for each in item["status"].get("conditions", []) if each["type"] == kind), {})


def is_ready(item):
    return item is not None and condition(item).get("status") == "True"


def multipart(*specs):
    message = MIMEMultipart()
    for spec in specs:
        document = {"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec}
        message.attach(MIMEApplication(json.dumps(document), "node.eks.aws"))
    return message.as_bytes()


def eks_token(credentials, cluster=CLUSTER, host=f"sts.{REGION}.amazonaws.com", expires=60, region=REGION):
    url = f"https://{host}/?Action=GetCallerIdentity&Version=2011-06-15"
    request = AWSRequest("GET", url, {"x-k8s-aws-id": cluster} if cluster else {})
    SigV4QueryAuth(credentials, "sts", region, expires).add_auth(request)
    return "k8s-aws-v1." + base64.urlsafe_b64encode(request.url.encode()).decode().rstrip("=")


class FakeCompute:
    def __init__(self):
        self.console = defaultdict(str)
        self.providers = {}
        self.services = Compute(lambda *event: None).services

    def add_network(self, account, region):
        return SimpleNamespace(
            vpc_id="vpc-1", private_subnet_ids=["subnet-1"], public_subnet_ids=["subnet-2"], security_group_id="sg-1"
        )

    def watch_instances(self, on_running, on_terminated):
        self.run, self.terminate = on_running, on_terminated

    def write_console(self, instance_id, line):
        self.console[instance_id] += f"{line}\n"

    def register_resource_type(self, type_name, provider):
        self.providers[type_name] = provider


class Aws:
    def __init__(self, url):
        self._session, self._url = boto3.Session("fake", "fake", region_name=REGION), url
        self.eks, self.iam, self.sts = (self.client(name) for name in ("eks", "iam", "sts"))

    def client(self, service):
        return self._session.client(service, endpoint_url=self._url, config=Config(proxies={}))

    def role(self, name=None):
        created = self.iam.create_role(RoleName=name or unique("role"), Path="/team/", AssumeRolePolicyDocument="{}")
        return created["Role"]["Arn"]

    def assume(self, role_arn):
        keys = self.sts.assume_role(RoleArn=role_arn, RoleSessionName="tester")["Credentials"]
        return Credentials(keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"])

    def plain_cluster(self, **options):
        name = unique("plain")
        self.eks.create_cluster(name=name, roleArn=self.role(), resourcesVpcConfig={}, **options)
        return name


class Rig:
    def __init__(self, clusters, compute, aws, kubeconfig, name=CLUSTER):
        self.clusters, self.compute, self.aws, self.kubeconfig = clusters, compute, aws, kubeconfig
        self.described = aws.eks.describe_cluster(name=name)["cluster"]
        self.authority = base64.b64decode(self.described["certificateAuthority"]["data"])
        admin = json.loads(kubeconfig.read_text())
        port = urlsplit(admin["clusters"][0]["cluster"]["server"]).port
        self.kube = KubeApi(port, self.authority, admin["users"][0]["user"]["token"])
        self.node_role = self.admitted_role(type="EC2_LINUX")
        self.launched = []

    def admitted_role(self, **entry):
        role = self.aws.role()
        self.aws.eks.create_access_entry(clusterName=self.described["name"], principalArn=role, **entry)
        return role

    def signed_in(self, token):
        return KubeApi(urlsplit(self.described["endpoint"]).port, self.authority, token)

    def user_data(self, *flags, **overrides):
        cluster = {
            "name": self.described["name"],
            "apiServerEndpoint": self.described["endpoint"],
            "certificateAuthority": self.described["certificateAuthority"]["data"],
            "cidr": self.described["kubernetesNetworkConfig"]["serviceIpv4Cidr"],
        }
        return multipart({"cluster": cluster | overrides, "kubelet": {"flags": flags}})

    def launch(self, *flags, **overrides):
        number = next(_serial)
        address = f"10.0.{number // 250}.{number % 250 + 1}"
        standard = Machine(
            instance_id=f"i-{number:017x}",
            account=ACCOUNT,
            region=REGION,
            zone="us-east-1a",
            private_dns_name=f"ip-{address.replace('.', '-')}.ec2.internal",
            private_ip=address,
            instance_type="m5.large",
            architecture="x86_64",
            vcpus=2,
            memory_mib=8192,
            gpus=0,
            max_pods=29,
            image_id="ami-1",
            image_architecture="x86_64",
            image_behaviour="good",
            image_kubernetes_version=KUBERNETES_VERSION,
            user_data=self.user_data(*flags),
            role_arn=self.node_role,
        )
        machine = replace(standard, **overrides)
        self.launched.append(machine)
        self.compute.run(machine)
        return machine

    def ready_node(self, *flags, **overrides):
        machine = self.launch(*flags, **overrides)
        until(lambda: is_ready(self.node(machine)))
        return machine

    def items(self, path, **fields):
        selector = ",".join(f"{name.replace('_', '.')}={value}" for name, value in fields.items())
        return self.kube.get(f"{path}?fieldSelector={selector}")["items"]

    def find(self, path, name):
        return next(iter(self.items(path, metadata_name=name)), None)

    def node(self, machine):
        return self.find("/api/v1/nodes", machine.private_dns_name)

    def pods_on(self, machine):
        return self.items("/api/v1/pods", spec_nodeName=machine.private_dns_name)

    def pod(self, name):
        return self.find(PODS, name)

    def start_pod(self, machine, annotations=None, **spec):
        name = unique("pod")
        self.kube.create(
            PODS, {"metadata": {"name": name, "annotations": annotations}, "spec": pod_on(machine, **spec)}
        )
        return name

    def ready_pod(self, machine, annotations=None, **spec):
        name = self.start_pod(machine, annotations, **spec)
        until(lambda: is_ready(self.pod(name)))
        return name

    def history(self, path):
        """The objects of a collection in every state that they take from now on."""
        version = self.kube.get(f"{path}?resourceVersion=0")["metadata"]["resourceVersion"]
        return (event["object"] for event in self.kube.watch(path, version) if event["type"] != "BOOKMARK")


def pod_on(machine, **spec):
    selector = {"kubernetes.io/hostname": machine.private_dns_name} if machine else {}
    return {"containers": [{"name": "app", "image": "example.invalid/app"}], "nodeSelector": selector, **spec}
