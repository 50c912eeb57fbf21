import json
import os
from pathlib import Path

import pytest
import yaml

from poolkeeper.domain.document.document import ClusterDocument
from poolkeeper.domain.parsing import parse
from poolkeeper.domain.resolve.field_rules import check_fields
from poolkeeper.domain.resolve.kind_rules import check_kind

DATA = os.environ.get("POOLKEEPER_TEST_DATA")  # before a fixture clears the environment
HEAD = "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmetadata: {name: prod, region: eu-west-1, version: 1.30}\n"
ROLE = "arn:aws:iam::111122223333:role/app"


def converted(run, text, flags=""):
    ran = run(f"convert - -o json {flags}", HEAD + text)
    assert ran.code == 0, ran.err
    return checked(ran.out), ran.err


def checked(text):
    for name, pool in parse(ClusterDocument, json.loads(text)).node_pools.items():
        assert [*check_fields(pool), *check_kind(pool.kind, "al2023", name, pool, 0)] == []
    return json.loads(text)


def test_eksctls_defaults_are_made_explicit(run, server):
    document, _ = converted(run, "nodeGroups: [{name: web}]")
    assert document == {
        "name": "prod",
        "region": "eu-west-1",
        "version": "1.30",
        "controlPlane": {"vpc": {"cidr": "192.168.0.0/16", "natGateways": "single"}},
        "addons": {"metrics-server": "default"},
        "nodePools": {
            "web": {
                "kind": "self-managed",
                "instanceType": "m5.large",
                "capacityType": "on-demand",
                "size": 2,
                "imageFamily": "al2023",
                "labels": {"alpha.eksctl.io/cluster-name": "prod", "alpha.eksctl.io/nodegroup-name": "web"},
                "volumeSize": 80,
                "volumeType": "gp3",
                "volumeEncryption": {"enabled": False},
                "privateNetworking": False,
                "metadataHopLimit": 2,
            }
        },
    }
    assert yaml.safe_load(run("convert -", HEAD + "nodeGroups: [{name: web}]").out) == document
    assert "controlPlane" not in converted(run, "nodeGroups: [{name: web}]", "--existing")[0]


@pytest.mark.parametrize(
    ("fields", "expected", "named"),
    [
        (
            "desiredCapacity: 3, maxSize: 5",
            {"size": 3, "autoscaling": {"enabled": True, "minSize": 3, "maxSize": 5}},
            "",
        ),
        ("desiredCapacity: 0", {"size": 0, "autoscaling": {"enabled": True, "minSize": 0, "maxSize": 1}}, ""),
        ("minSize: 4", {"size": 4, "autoscaling": None}, ""),
        (
            "taints: {a: 'b:NoSchedule', c: NoExecute}",
            {"taints": [{"key": "a", "value": "b", "effect": "NoSchedule"}, {"key": "c", "effect": "NoExecute"}]},
            "",
        ),
        (
            "instancesDistribution: {instanceTypes: [c5.large, m5.large], maxPrice: 0.017, "
            "onDemandPercentageAboveBaseCapacity: 0}",
            {"instanceTypes": ["c5.large", "m5.large"], "capacityType": "spot", "spotPrice": "0.017"},
            "",
        ),
        (
            "instancesDistribution: {onDemandPercentageAboveBaseCapacity: 50}",
            {"capacityType": "on-demand"},
            "onDemandPercentageAboveBaseCapacity: a pool is all",
        ),
        (
            "amiFamily: AmazonLinux2, ami: ami-0123456789abcdef0",
            {"imageFamily": "al2023", "image": None},
            "ami: left out",
        ),
        (
            "amiFamily: WindowsServer2022FullContainer, ami: auto-ssm",
            {"imageFamily": "windows2022-full", "image": None},
            "enableWindowsIpam",
        ),
        (
            "amiFamily: Bottlerocket, bottlerocket: {enableAdminContainer: true, "
            "settings: {kubernetes: {max-pods: 9}}}",
            {"maxPods": 9, "bottlerocketSettings": {"host-containers": {"admin": {"enabled": True}}}},
            "",
        ),
        (
            "kubeletExtraConfig: {kubeReserved: {cpu: 1}, evictionHard: {memory.available: 200Mi}, "
            "kubeReservedCgroup: /k}",
            {"kubelet": {"kubeReserved": {"cpu": "1"}, "evictionHard": {"memory.available": "200Mi"}}},
            "kubeletExtraConfig.kubeReservedCgroup: left out",
        ),
        (
            "volumeIOPS: 4000, volumeThroughput: 125, additionalVolumes: [{volumeName: /dev/xvdf, snapshotID: snap-1}]",
            {
                "volumeIops": 4000,
                "volumeThroughput": None,
                "additionalVolumes": [{"deviceName": "/dev/xvdf", "size": 80, "type": "gp3"}],
            },
            "additionalVolumes[0].snapshotID: left out",
        ),
        (
            "privateNetworking: yes, ssh: {allow: true, publicKeyName: ops}",
            {"keyName": "ops", "ingress": ["tcp:192.168.0.0/16:22"]},
            "port 22 is open",
        ),
        ("ssh: {allow: true}", {"keyName": None, "ingress": None}, "ssh.allow: left out"),
        (
            "iam: {withAddonPolicies: {cloudWatch: true, albIngress: true, ebs: false}}",
            {"nodePolicyArns": ["arn:aws:iam::aws:policy/CloudWatchAgentServerPolicy"]},
            "albIngress: left out",
        ),
        (
            f"disablePodIMDS: true, iam: {{instanceRoleARN: '{ROLE}'}}",
            {"nodeRoleArn": ROLE, "metadataHopLimit": None},
            "AllowedNodeRoles",
        ),
        (
            "instanceName: web, tags: {a: 007, b: no, k8s.io/cluster-autoscaler/enabled: 'true'}",
            {"tags": {"a": "007", "b": "no", "Name": "web"}},
            "tags.k8s.io/cluster-autoscaler/enabled: left out",
        ),
        (
            "preBootstrapCommands: ['echo ${values.a}', 'sed -i x /etc/eks/bootstrap.sh']",
            {"preBootstrapCommands": ["echo $${values.a}"]},
            "which AL2023 lacks",
        ),
        ("instanceType: t3.small, instanceTypes: [c5.large]", {"instanceType": "c5.large"}, "instanceType: left out"),
        ("volumeType: io1", {"volumeIops": 100}, ""),
        ("volumeType: gp2, volumeIOPS: 300", {"volumeIops": None}, "volumeIOPS: left out"),
        ("tags: {'aws:x': a, b: c}", {"tags": {"b": "c"}}, "as converted: nodePools.web.tags.aws:x: left out"),
        (
            "amiFamily: Bottlerocket, bottlerocket: {settings: {kubernetes: {kube-reserved: {cpu: 1}}}}",
            {"imageFamily": "bottlerocket"},
            "kube-reserved: edit this in the document: is set from kubelet.kubeReserved",
        ),
        ("somethingNew: {a: b}", {}, "stdin: line 4: nodeGroups[0].somethingNew: left out"),
    ],
)
def test_a_node_groups_field_is_converted_or_named(run, fields, expected, named):
    document, said = converted(run, f"nodeGroups: [{{name: web, {fields}}}]", "--existing")
    assert {name: document["nodePools"]["web"].get(name) for name in expected} == expected
    assert named in said if named else ["SSM sessions" in line for line in said.splitlines()] == [True]


@pytest.mark.parametrize(
    ("iam", "flags", "named"),
    [
        ("withOIDC: true", "", "withOIDC: left out"),
        ("serviceAccounts: [{metadata: {name: a}, roleOnly: true}]", "", "roleOnly: left out"),
        ("serviceAccounts: [{metadata: {name: a}}]", "--existing", "serviceAccounts[0]: gets a new role"),
        (
            f"serviceAccounts: [{{metadata: {{name: a, annotations: {{eks.amazonaws.com/role-arn: '{ROLE}'}}}}}}]",
            "",
            "role-arn: left out",
        ),
        (
            "serviceAccounts: [{metadata: {name: a}}], "
            "podIdentityAssociations: [{namespace: default, serviceAccountName: a}]",
            "",
            "takes the place of the earlier entry for default/a",
        ),
    ],
)
def test_what_changes_for_a_service_account_is_named(run, iam, flags, named):
    assert named in converted(run, f"nodeGroups: [{{name: web}}]\niam: {{{iam}}}", flags)[1]


def test_a_template_that_was_not_filled_in_is_named_as_one(run):
    ran = run("convert -", HEAD.replace("prod", "'${CLUSTER}'"))
    assert (ran.code, "envsubst" in ran.err) == (0, True)


def test_a_users_own_network_and_service_accounts_carry_over(run):
    document, said = converted(
        run,
        f"""
vpc:
  id: vpc-1
  subnets:
    private: {{eu-west-1a: {{id: subnet-0000000a}}}}
    public: {{eu-west-1a: {{id: subnet-0000000b}}}}
cloudWatch: {{clusterLogging: {{enableTypes: [audit], logRetentionInDays: 7}}}}
addons: [{{name: vpc-cni, version: 1.20.4-eksbuild.2}}, {{name: coredns, version: latest}}]
managedNodeGroups: [{{name: web, spot: true, privateNetworking: true, subnets: [eu-west-1a]}}]
iam:
  serviceAccounts: [{{metadata: {{name: dns}}, wellKnownPolicies: {{externalDNS: true}}, roleName: dns}}]
  podIdentityAssociations: [{{namespace: shop, serviceAccountName: app, roleARN: "{ROLE}"}}]
""",
    )
    assert document["controlPlane"] == {"subnetIds": ["subnet-0000000a", "subnet-0000000b"], "logging": ["audit"]}
    assert document["addons"] == {"metrics-server": "default", "vpc-cni": "v1.20.4-eksbuild.2", "coredns": "default"}
    assert (
        document["nodePools"]["web"].items()
        >= {"kind": "managed", "capacityType": "spot", "subnetIds": ["subnet-0000000a"]}.items()
    )
    dns, app = document["serviceAccounts"]
    assert dns["policy"]["Statement"][0]["Action"] == ["route53:ChangeResourceRecordSets"]
    assert app == {"name": "app", "namespace": "shop", "type": "pod-identity", "roleArn": ROLE}
    assert [name in said for name in ("logRetentionInDays", "addons[1].version", "roleName")] == [True] * 3


POLICY = "arn:aws:iam::111122223333:policy/ebs"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (f'serviceAccountRoleARN: "{ROLE}"', {"roleArn": ROLE}),
        ("useDefaultPodIdentityAssociations: true", {"rights": "recommended"}),
        (
            f'attachPolicyARNs: ["{POLICY}"]',
            {"podIdentity": [{"serviceAccount": "ebs-csi-controller-sa", "policyArns": [POLICY]}]},
        ),
        (
            f'podIdentityAssociations: [{{namespace: kube-system, serviceAccountName: a, roleARN: "{ROLE}"}}]',
            {"podIdentity": [{"serviceAccount": "a", "roleArn": ROLE}]},
        ),
        ("configurationValues: '{\t\"replicaCount\": 3}'", {"configuration": {"replicaCount": 3}}),
        ("configurationValues: '{\"burst\": 1e3}'", {"configuration": {"burst": 1000}}),
        ('configurationValues: "corefile: |\\n  a\\tb"', {"configuration": {"corefile": "a\tb"}}),
        ("configurationValues: \"env:\\n  WARM: '1'\"", {"configuration": {"env": {"WARM": "1"}}}),
    ],
)
def test_an_addons_rights_and_configuration_are_carried_over(run, fields, expected):
    document, said = converted(run, f"nodeGroups: [{{name: a}}]\naddons: [{{name: aws-ebs-csi-driver, {fields}}}]")
    assert (document["addons"]["aws-ebs-csi-driver"], "addons" in said) == ({"version": "default"} | expected, False)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("name: prod", "it is not an eksctl file"),
        ("kind: ClusterConfig", "metadata.name: is required"),
        (HEAD + "nodeGroups: {name: a}", "line 4: nodeGroups: must be a list"),
        (HEAD + "nodeGroups: [{name: a, minSize: many}]", "nodeGroups[0].minSize: must be a whole number"),
        (HEAD + "nodeGroups: [{name: a, minSize: 3, maxSize: 2}]", "3 is outside minSize 3 and maxSize 2"),
        (
            HEAD + "nodeGroups: [{name: a}]\nmanagedNodeGroups: [{name: a}]",
            "line 5: managedNodeGroups[0].name: another",
        ),
        (HEAD + "nodeGroups: [{name: a, taints: [{key: a}]}]", "taints[0]: needs a key, and an effect"),
    ],
)
def test_a_file_that_eksctl_would_refuse_is_refused_with_its_line(run, text, complaint):
    ran = run("convert -", text)
    assert (ran.code, ran.out, complaint in ran.err) == (2, "", True), ran.err


@pytest.mark.skipif(not DATA, reason="needs eksctl's examples; see docs/internals/development.md")
def test_each_of_eksctls_own_examples_becomes_a_valid_document_with_all_its_groups(run):
    examples = sorted(Path(DATA, "eksctl-examples").glob("*.yaml"))
    assert examples
    for example in examples:
        config, ran = yaml.safe_load(example.read_text()), run(f"convert {example} -o json")
        groups = config.get("nodeGroups", []) + config.get("managedNodeGroups", [])
        assert list(checked(ran.out)["nodePools"]) == [group["name"] for group in groups], example


@pytest.mark.parametrize(
    ("group", "fields", "words"),
    [
        ("ami: ami-0123456789, overrideBootstrapCommand: /etc/eks/bootstrap.sh a", {"image": None}, "is not AL2023"),
        ("ami: ami-0123456789", {"image": "ami-0123456789"}, "amiFamily is missing"),
        ("instanceType: c5n.18xlarge, efaEnabled: true", {"availabilityZones": ["eu-west-1a"]}, "EFA's device plugin"),
        ("efaEnabled: true, availabilityZones: [eu-west-1b]", {"availabilityZones": ["eu-west-1b"]}, "placement group"),
        ("instanceType: g4dn.xlarge", {}, "NVIDIA's device plugin"),
        ("instanceTypes: [p6-b200.48xlarge]", {}, "NVIDIA's device plugin"),
        ("instanceType: inf2.xlarge", {}, "Neuron's device plugin"),
        ("amiFamily: WindowsServer2022CoreContainer", {}, "enableWindowsIpam"),
    ],
)
def test_what_eksctl_does_unasked_is_done_or_named(run, group, fields, words):
    document, notes = converted(run, f"availabilityZones: [eu-west-1a, eu-west-1b]\nnodeGroups: [{{name: a, {group}}}]")
    assert {name: document["nodePools"]["a"].get(name) for name in fields} == fields
    assert words in notes


@pytest.mark.parametrize("group", ["instanceType: g4ad.xlarge", "instanceType: g5.xlarge, amiFamily: Bottlerocket"])
def test_no_plugin_is_asked_for_where_eksctl_installs_none(run, group):
    assert "plugin" not in converted(run, f"nodeGroups: [{{name: a, {group}}}]")[1]
