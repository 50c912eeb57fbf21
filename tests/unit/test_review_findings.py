"""Adoptions and prunes that lose something unrefused, or are refused for nothing. Each of these fails today."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from poolkeeper.domain.adoption.first_roll import not_carried_over
from poolkeeper.kube.contents import why_not_empty
from tests.support.samples import resolved, spec
from tests.unit.test_adoption import LAUNCHING, derived_from

LINUX = b"""#!/bin/bash
set -e
B64_CLUSTER_CA=Y2E=
API_SERVER_URL=https://example.invalid
/etc/eks/bootstrap.sh demo --b64-cluster-ca $B64_CLUSTER_CA --apiserver-endpoint $API_SERVER_URL \\
  --ip-family ipv4 --service-ipv4-cidr 10.100.0.0/16
"""
WINDOWS = rb"""<powershell>
[string]$EKSBootstrapScriptFile = "$env:ProgramFiles\Amazon\EKS\Start-EKSBootstrap.ps1"
& $EKSBootstrapScriptFile -EKSClusterName demo -Base64ClusterCA Y2E= 3>&1 4>&1 5>&1 6>&1
$LastError = if ($?) { 0 } else { $Error[0].Exception.HResult }
</powershell>
"""


def lost(derived, **asked):
    before = resolved(derived.body, adopted=True).spec
    return [loss.what for loss in not_carried_over(derived, before, spec(before, image="ami-2", **asked), asked)]


@pytest.mark.parametrize("text", [LINUX, WINDOWS], ids=["linux", "windows"])
def test_user_data_that_only_joins_as_the_terraform_module_does_loses_nothing(text):
    assert derived_from(text).left_out == []


def test_a_new_label_does_not_stand_for_taints_that_could_not_be_read():
    text = b'#!/bin/bash\nARGS="--register-with-taints=gpu=1:NoSchedule"\n'
    derived = derived_from(text + b'/etc/eks/bootstrap.sh demo --kubelet-extra-args "$ARGS"')
    assert lost(derived)
    assert lost(derived, labels={"team": "shop"})


def test_the_remedy_for_a_mix_of_spot_and_on_demand_lifts_its_refusal():
    derived = derived_from(b"", replace(LAUNCHING, on_demand_percent=50))
    assert lost(derived, capacityType="on-demand") == []


def test_a_pod_limit_that_is_worked_out_at_boot_is_named():
    text = b'#!/bin/bash\nMAX=20\n/etc/eks/bootstrap.sh demo --kubelet-extra-args "--max-pods=$MAX"'
    derived = derived_from(text)
    assert derived.left_out or derived.body.get("maxPods") == 20


def namespace_holding(version, kind, **metadata):
    """The group prefers v1, as the Gateway API's and the Prometheus operator's do while some kinds are only alpha."""
    versions = [{"groupVersion": f"example.com/{name}"} for name in ("v1", "v1alpha1")]
    root = f"/apis/example.com/{version}"
    bodies = {
        "/apis": {"groups": [{"name": "example.com", "preferredVersion": versions[0], "versions": versions}]},
        root: {"resources": [{"name": "things", "kind": kind, "namespaced": True, "verbs": ["list", "delete"]}]},
    }
    held = {f"{root}/namespaces/shop/things": [{"metadata": {"name": "theirs", "namespace": "shop", **metadata}}]}
    api = SimpleNamespace(
        call=lambda _, path, **__: SimpleNamespace(body=bodies.get(path, {})), items=lambda path, _: held.get(path, [])
    )
    return why_not_empty(api, {"kind": "Namespace", "metadata": {"name": "shop"}}, lambda _: False, 0)


def test_a_namespace_stays_for_an_object_that_only_a_version_other_than_the_preferred_serves():
    assert namespace_holding("v1", "Route")
    assert namespace_holding("v1alpha1", "Route")


def test_a_namespace_stays_for_an_object_whose_owner_is_outside_it():
    owner = {"apiVersion": "other.example.com/v1", "kind": "ClusterPolicy", "name": "theirs", "uid": "1"}
    assert namespace_holding("v1", "Database", ownerReferences=[owner])
