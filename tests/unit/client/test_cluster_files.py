"""A cluster's file as people write it, through `plan --offline`."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

from poolkeeper_client.cli.cluster_files import DocumentFlags
from poolkeeper_client.cli.values import escaped

SHOP = """\
name: shop-${values.stage}
version: 1.30
values: {stage: dev, size: 2, types: [m5.large, m5a.large], team: 007}
x-base: &base
  instanceTypes: ${values.types}
  labels: {country: no, team: "${values.team}"}
nodePools:
  web:
    <<: *base
    size: "${values.size}"
    preBootstrapCommands: ["echo ${HOME} $${values.size}"]
    files: [{path: /etc/app.conf, content: "1.10", permissions: 0644}]
"""


@pytest.fixture
def offline(run, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("POOLKEEPER_API_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)

    def check(text, flags="", code=0, name="c.yaml"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        ran = run(f"plan --offline -f {name} -o json {flags}")
        assert ran.code == code, ran.err
        return ran.err if code else json.loads(ran.out)

    return check


@pytest.mark.parametrize("saved", [SHOP.encode("utf-8-sig"), SHOP.replace("\n", "\r\n").encode("utf-16")])
def test_values_anchors_and_text_come_out_as_they_were_meant(offline, saved):
    web = {
        "instanceTypes": ["m5.large", "m5a.large"],
        "labels": {"country": "no", "team": "007"},
        "size": 2,
        "preBootstrapCommands": ["echo ${HOME} ${values.size}"],
        "files": [{"path": "/etc/app.conf", "content": "1.10", "permissions": "0644"}],
    }
    assert offline(saved) == {"name": "shop-dev", "version": "1.30", "nodePools": {"web": web}}


def test_set_outranks_a_values_file_which_outranks_the_document(offline, tmp_path):
    (tmp_path / "prod.yaml").write_text("stage: prod\nsize: 5\n")
    found = offline(SHOP, "--values prod.yaml --set size=9")
    assert (found["name"], found["nodePools"]["web"]["size"]) == ("shop-prod", 9)
    assert "neither defines nor uses the value sise" in offline(SHOP, "--set sise=9", code=2)
    assert "line 10: ${values.size}: size must be a whole number" in offline(SHOP, "--set size=many", code=2)


def test_the_manual_s_example_reads_as_it_says(offline):
    example = re.search(
        "```yaml\n(.*?)```", (Path(__file__).parents[3] / "docs/guides/documents.md").read_text(), re.DOTALL
    )[1]
    web = {"instanceType": "m5.large", "labels": {"stage": "dev"}, "size": 3}
    assert offline(example, "--set size=3") == {"name": "shop-dev", "version": "1.34", "nodePools": {"web": web}}


def test_json_keeps_its_zeros_and_its_lines(offline):
    text = '{\n\t"name": "shop",\n\t"version": 1.30,\n'
    text += '\t"nodePools": {"a": {"labels": {"v": 1.10}, "tags": {"e": "\\u00e9\\"]"}%s}}\n}'
    found = offline(text % "", name="c.json")
    assert (found["version"], found["nodePools"]["a"]) == ("1.30", {"labels": {"v": "1.10"}, "tags": {"e": 'é"]'}})
    assert "c.json: line 5: nodePools.a.sise" in offline(text % ',\n"sise": 1', code=2, name="c.json")
    assert "c.json: line 5: the key 'tags' appears twice" in offline(text % ',\n"tags": {}', code=2, name="c.json")


def test_every_violation_has_its_file_and_line(offline):
    text = """name: shop
version: 1.3
nodePools:
  web:
    sise: 1
    labels:
      node-role.kubernetes.io/worker: ""
    taints:
      - key: a
    autoscaling: {enabled: true, minSize: 3, maxSize: 2}
  batch: {kind: karpenter, size: 1}
"""
    places = {tuple(line.strip().split(": ")[:3]) for line in offline(text, code=2).splitlines()[1:]}
    assert places == {
        ("c.yaml", "line 2", "version"),
        ("c.yaml", "line 5", "nodePools.web.sise"),
        ("c.yaml", "line 7", "nodePools.web.labels.node-role.kubernetes.io/worker"),
        ("c.yaml", "line 9", "nodePools.web.taints[0].effect"),
        ("c.yaml", "line 10", "nodePools.web.autoscaling.maxSize"),
        ("c.yaml", "line 11", "nodePools.batch.size"),
    }


LONG = f"name: a\nx-a: &a {'x' * 100_000}\nnodePools:\n  w: {{preBootstrapCommands: [{'*a,' * 100}]}}\n"
MERGES = "x-0: &a0 {}\n" + "".join(f"x-{n}: &a{n} {{<<: [*a{n - 1}, *a{n - 1}]}}\n" for n in range(1, 40)) + "<<: *a39"
FAULTS = {
    "line 1: there is no value stag; the nearest is stage": "name: ${values.stag}\nvalues: {stage: a}",
    "line 1: the value stage has no default": "name: ${values.stage}\nvalues:\n  stage:\n",
    "cannot be a part of a text": "name: a-${values.list}\nvalues: {list: [a]}",
    "cannot refer to another value": "name: ${values.a}\nvalues:\n  a: ${values.a}\n",
    "lacks its closing brace": "name: ${values.a\n",
    "put a ${values.NAME} in quotes": "name: a\nnodePools: {a: {size: ${values.n}}}",
    "line 3: cluster a has a document already": "name: a\n---\nname: a\n",
    "Put all of a cluster into one": "name: a\n---\nnodePools: {}\n",
    "poolkeeper convert": "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\n",
    "Begin with the cluster's document": "apiVersion: v1\nkind: Namespace\n",
    "line 2: the control character": "name: a\nversion: \x07\n",
    "line 3: name: is required": "# a cluster\n\nversion: 1.34\n",
    "line 3: controlPlane.serviceCidr": "name: a\ncontrolPlane:\n  serviceCidr: 10.0.0.0/16\n",
    "line 3: manifests[0]: needs its metadata.name": "name: a\n---\napiVersion: v1\nkind: Namespace\n",
    "4 MiB of text": LONG,
    "with its aliases written out": MERGES,
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_faulty_file_is_refused_with_the_cause(offline, message):
    said = offline(FAULTS[message], code=2)
    assert message in said and "c.yaml: line" in said


def test_one_of_several_clusters_is_chosen_by_name(offline):
    assert offline("---\nname: a\n---\nname: b\n...\n", "--cluster b") == {"name": "b"}
    assert "has no cluster c, only a, b" in offline("name: a\n---\nname: b\n", "--cluster c", code=2)


def test_kubernetes_objects_may_follow_and_have_the_types_that_kubernetes_wants(tmp_path):
    (file := tmp_path / "c.yaml").write_text("""name: shop
---
apiVersion: v1
kind: ConfigMap
metadata: {name: 2024, labels: {app.kubernetes.io/version: 1.5, live: true}}
data: {port: 8080, cluster: "${values.n}"}
---
apiVersion: v1
kind: Pod
spec:
  hostNetwork: true
  volumes: [{secret: {defaultMode: 0644}}]
  containers: [{args: [1], env: [{name: N, value: 3}], ports: [{containerPort: 80}], resources: {limits: {cpu: 0.5}}}]
""")
    [source] = DocumentFlags(file, ["n=7"]).read()
    settings, pod = source.document["manifests"]
    assert settings["metadata"] == {"name": "2024", "labels": {"app.kubernetes.io/version": "1.5", "live": "true"}}
    assert settings["data"] == {"port": "8080", "cluster": "7"}
    container = {"args": ["1"], "env": [{"name": "N", "value": "3"}], "ports": [{"containerPort": 80}]}
    assert pod["spec"] == {
        "hostNetwork": True,
        "volumes": [{"secret": {"defaultMode": 0o644}}],
        "containers": [container | {"resources": {"limits": {"cpu": 0.5}}}],
    }
    assert source.where("manifests[1]").endswith("line 8")


def test_what_is_printed_reads_back_the_same_and_holds_no_secret(run, offline):
    tags = {"a": "1.30", "b": "no", "c": "0o7", "d": "Zoë", "e": "null", "f": " x"}
    commands = ["echo ${values.x} $${values.y} ${ values.z }\n\ttwo lines \n", "a\nb\n"]
    document = {"name": "shop", "nodePools": {"007": {"tags": tags, "preBootstrapCommands": commands}}}
    printed = run("plan --offline -f -", stdin=json.dumps(escaped(document))).out
    assert offline(printed) == document
    secret = "name: a\nnodePools: {a: {files: [{path: /k, content: hunter2, encrypted: true}]}}"
    ran = run("plan --offline -f -", stdin=secret)
    assert (ran.code, "hunter2" in ran.out + ran.err, "/k is left out" in ran.err) == (0, False, True)


def test_the_schema_takes_a_file_as_an_editor_reads_it_and_finds_a_misspelt_field(run):
    schema = json.loads(run("schema").out)
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    assert list(validator.iter_errors(yaml.safe_load(SHOP))) == []
    for wrong in (SHOP.replace("labels:", "lables:"), SHOP.replace('"${values.size}"', "many")):
        assert not validator.is_valid(yaml.safe_load(wrong))
