"""The right to patch pods and the policy that confines it, as a real API server enforces them."""

import json
import subprocess
import uuid
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import urllib3
from botocore.exceptions import ClientError

from poolkeeper.domain.clock import Clock
from poolkeeper.domain.errors import OperationFailed
from poolkeeper.domain.inventory.workloads import Detachment, Owner, Pod
from poolkeeper.domain.names import KUBERNETES_GROUP
from poolkeeper.domain.operation.cluster import Registration
from poolkeeper.kube import pod_policy, rbac
from poolkeeper.kube.api import MERGE_PATCH, KubeApi
from poolkeeper.kube.detaching import DETACHED, HASH, RECORD, STRATEGIC_MERGE, detach_patch, restore_patch
from poolkeeper.services.clusters.access import secure_access
from poolkeeper.stacks.workloads import DOCUMENT_GROUP
from poolkeeper_sandbox.versions import KUBERNETES_VERSION
from tests.support.box import CLUSTER
from tests.support.kube import is_ready, path_of
from tests.support.waiting import until

REGION = {"region": "us-east-1"}
RBAC = "/apis/rbac.authorization.k8s.io/v1"
ADMISSION = "/apis/admissionregistration.k8s.io/v1"
POLICY = f"{ADMISSION}/validatingadmissionpolicies/{pod_policy.NAME}"
POLICY_BINDING = f"{ADMISSION}/validatingadmissionpolicybindings/{pod_policy.NAME}"
ROLE = f"{RBAC}/clusterroles/{pod_policy.NAME}"
ROLE_BINDING = f"{RBAC}/clusterrolebindings/{pod_policy.NAME}"
OPTIONAL_PARTS = [POLICY, POLICY_BINDING, ROLE, ROLE_BINDING]
SHIPPED = "templates/cluster-role.yaml"


def signed_in(box, group=KUBERNETES_GROUP, unserved=None):
    """The API as a member of one group sees it."""

    def transport(method, path, body, content_type, token):
        if unserved and path.startswith(unserved):
            return 404, b"404 page not found"
        headers = {"Content-Type": content_type, "Impersonate-User": "tester", "Impersonate-Group": group}
        reply = urllib3.request(method, box.kube.url + path, body=body, headers=headers, timeout=60)
        return reply.status, reply.data

    return KubeApi(transport, lambda: "")


@pytest.fixture
def ours(box):
    return signed_in(box)


@pytest.fixture
def admin(box):
    return signed_in(box, "system:masters")


@pytest.fixture
def registered_again(box):
    yield
    box.do("PUT", CLUSTER, REGION | {"successorFirst": True})


class Moved:
    """The only pod of a new Deployment, with the patches that an operation would send for it."""

    def __init__(self, box, app, **pod):
        box.kube.deploy(app, 1, "web", **pod)
        [found] = box.kube.pods(app)
        meta, deployment = found["metadata"], box.kube.call("GET", path_of("deployments", app))["metadata"]
        [owner] = meta["ownerReferences"]
        self.box, self.app, self.name, self.path = box, app, meta["name"], path_of("pods", meta["name"])
        self.pod = Pod("default", meta["name"], meta["uid"])
        owners = Owner("ReplicaSet", owner["name"], owner["uid"]), Owner("Deployment", app, deployment["uid"])
        self.record = Detachment(meta["labels"][HASH], "operation", *owners, 1)

    def patch(self, api, patch, content_type=STRATEGIC_MERGE):
        return api.call("PATCH", self.path, patch, content_type=content_type, expect=[403])

    def detach(self, api, **changes):
        return self.patch(api, detach_patch(self.pod, replace(self.record, **changes)))

    def restore(self, api, **changes):
        return self.patch(api, restore_patch(self.pod, replace(self.record, **changes)))

    def evict(self, api):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": self.name}}
        return api.call("POST", f"{self.path}/eviction", eviction, expect=[429]).status

    def owners(self):
        return [owner["kind"] for owner in self.box.kube.call("GET", self.path)["metadata"]["ownerReferences"]]

    def successors(self):
        return [pod for pod in self.box.kube.pods(self.app) if pod["metadata"]["name"] != self.name]


def cordon(box, cordoned):
    """While the only node is cordoned, a successor cannot become Ready."""
    [node] = box.kube.nodes("web")
    box.kube.patch_node(node["metadata"]["name"], {"spec": {"unschedulable": cordoned}})


def present(admin):
    return [path for path in OPTIONAL_PARTS if admin.call("GET", path, expect=[404]).status == 200]


def rbac_check(box):
    return next(each for each in box.api("POST", f"{CLUSTER}/check")[1]["checks"] if each["name"] == "rbac")


def kubectl(box, *words):
    command = [box.info["kubectl"], f"--kubeconfig={box.info['clusters']['demo']['kubeconfig']}", "--cache-dir="]
    subprocess.run([*command, *words], check=True, capture_output=True)


def test_these_tests_run_on_the_version_that_eks_reports(box):
    served = box.kube.call("GET", "/version")["gitVersion"]
    assert served.startswith(f"v{box.get(CLUSTER)['version']}.")
    assert not box.is_sandbox or served.startswith(f"v{KUBERNETES_VERSION}.")


@pytest.mark.usefixtures("registered_again")
def test_a_cluster_declines_the_right_until_it_asks_for_it_again(box, ours, admin):
    assert (present(admin), box.get(CLUSTER)["successorFirst"]) == (OPTIONAL_PARTS, True)
    plans = [box.api("PUT", f"{CLUSTER}?dryRun=true", REGION | {"successorFirst": each})[1] for each in (True, False)]
    assert plans[0]["plan"]["id"] != plans[1]["plan"]["id"]

    box.do("PUT", CLUSTER, REGION | {"successorFirst": False})
    assert (present(admin), rbac.may_patch_pods(ours), rbac.missing_rights(ours)) == ([], False, [])
    until(lambda: rbac_check(box)["status"] == "passed", "the policy to be unloaded")

    again = box.start("PUT", CLUSTER, REGION)
    box.wait(again)
    assert (present(admin), box.get(CLUSTER)["successorFirst"], box.events(again, "AdminBorrowed")) == ([], False, [])

    assert box.api("POST", f"{CLUSTER}/plan", {"name": "demo", "successorFirst": False})[1]["plan"]["tasks"] == []
    box.do("POST", f"{CLUSTER}/apply", {"name": "demo", "successorFirst": True})
    assert (present(admin), box.get(CLUSTER)["successorFirst"]) == (OPTIONAL_PARTS, True)
    assert (rbac.may_patch_pods(ours), pod_policy.state(ours)) == (True, "enforced")


@pytest.mark.usefixtures("registered_again")
def test_the_check_fails_on_the_right_without_its_policy_and_registering_mends_it(box, ours):
    box.kube.call("DELETE", POLICY_BINDING)
    found = until(lambda: (each := rbac_check(box))["status"] == "failed" and each, "the policy to be unloaded")
    assert "does not confine it" in found["message"] and "cluster register demo" in found["remedy"]
    box.do("PUT", CLUSTER, REGION)
    assert rbac_check(box)["status"] == "passed"

    policy = json.dumps(box.kube.call("GET", POLICY)).replace("at revision ", "at revision 0")
    box.kube.call("PUT", POLICY, json.loads(policy))
    until(lambda: "another release" in rbac_check(box)["message"], "the other policy to be loaded")
    box.do("PUT", CLUSTER, REGION)
    assert pod_policy.state(ours) == "enforced"


@pytest.mark.usefixtures("registered_again")
def test_registering_again_brings_an_earlier_releases_role_up_to_date(box, ours, admin):
    earlier = [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["get", "list", "patch"]}]
    box.kube.call("PATCH", f"{RBAC}/clusterroles/poolkeeper", {"rules": earlier})
    for path in reversed(OPTIONAL_PARTS):
        box.kube.call("DELETE", path)
    until(lambda: "patch nodes/status" in rbac.missing_rights(ours), "the rights to go")

    assert box.do("PUT", CLUSTER, REGION)["statusMessage"] == "Done"
    assert (rbac.missing_rights(ours), present(admin), rbac_check(box)["status"]) == ([], OPTIONAL_PARTS, "passed")


@pytest.mark.usefixtures("registered_again")
def test_the_policy_stays_while_someone_elses_binding_gives_us_the_right(box, ours):
    subjects = [{"kind": "Group", "name": KUBERNETES_GROUP}]
    binding = {"metadata": {"name": "theirs"}, "roleRef": {"kind": "ClusterRole", "name": "edit"}, "subjects": subjects}
    box.kube.call("POST", f"{RBAC}/clusterrolebindings", binding)
    try:
        failed = box.do("PUT", CLUSTER, REGION | {"successorFirst": False}, "FAILED")
        assert ("not Poolkeeper's" in failed["statusMessage"], pod_policy.state(ours)) == (True, "enforced")
    finally:
        box.kube.call("DELETE", f"{RBAC}/clusterrolebindings/theirs")


def access_step(api, successor_first=True, may_borrow=False, clock=None):
    """Runs the step in this process, because the sandbox does not enforce the IAM policy that forbids borrowing."""
    operation = Registration.model_construct(began=True)
    run = Mock(operation=operation, now=0)
    run.cluster = SimpleNamespace(eks_name="demo", identity=Mock(), owes_admin=False, successor_first=successor_first)
    run.context.kube.return_value.api, run.context.clock = api, clock or Clock()
    if may_borrow:
        operation.borrowed_admin = True
    else:
        run.aws.eks.lend_admin.side_effect = ClientError({"Error": {"Code": "AccessDeniedException"}}, "Associate")
    assert secure_access(run).next == "done"
    assert not operation.borrowed_admin
    return operation.shortfall


@pytest.mark.usefixtures("registered_again")
def test_without_admin_only_a_right_that_we_should_not_hold_fails_a_registration(box, ours, admin):
    assert access_step(ours) is None
    with pytest.raises(OperationFailed, match=r"although successorFirst is false.*kubectl delete"):
        access_step(ours, successor_first=False)

    box.kube.call("DELETE", POLICY)
    until(lambda: pod_policy.state(ours) == "absent", "the policy to be unloaded")
    with pytest.raises(OperationFailed, match=r"does not confine it.*kubectl apply"):
        access_step(ours)

    kubectl(box, "delete", "-f", SHIPPED, "--ignore-not-found")
    until(lambda: rbac.missing_rights(ours), "the rights to go")
    with pytest.raises(OperationFailed, match="ClusterRole is missing"):
        access_step(ours)

    kubectl(box, "apply", "-f", SHIPPED, "-l", f"!{pod_policy.OPTIONAL}")
    until(lambda: not rbac.missing_rights(ours), "the rights")
    assert (present(admin), access_step(ours, successor_first=False)) == ([], None)
    assert "one replica is down" in (note := access_step(ours)) and f"kubectl apply -f {SHIPPED}" in note
    assert "serves no ValidatingAdmissionPolicy" in access_step(signed_in(box, unserved=ADMISSION))
    assert rbac_check(box)["status"] == "warning"

    kubectl(box, "apply", "-f", SHIPPED)
    until(lambda: pod_policy.state(ours) == "enforced", "the policy to be loaded")
    assert access_step(ours) is None


@pytest.mark.usefixtures("registered_again")
def test_the_right_is_not_granted_unless_the_policy_is_seen_to_refuse_us(box, ours, admin):
    # The policy binds only our group, so to this caller it never seems to be enforced.
    hurried = Mock(now=Mock(side_effect=range(0, 1000, 7)))
    assert "does not enforce" in access_step(admin, may_borrow=True, clock=hurried)
    assert present(admin) == [POLICY, POLICY_BINDING]

    without_policies = signed_in(box, "system:masters", unserved=ADMISSION)
    assert "serves no ValidatingAdmissionPolicy" in access_step(without_policies, may_borrow=True)
    assert not rbac.may_patch_pods(ours)


class TestOnOneNode:
    @pytest.fixture(scope="class")
    @classmethod
    def with_pool(cls, shared_box):
        try:
            shared_box.create("web", 1)
            yield shared_box
        finally:
            shared_box.reset()

    @pytest.fixture
    def box(self, with_pool):
        yield with_pool
        with_pool.kube.clear()
        cordon(with_pool, False)

    @pytest.fixture
    def app(self):
        """A name of the test's own, because the pods of the last test may still be going."""
        return f"shop-{uuid.uuid4().hex[:8]}"

    def test_a_detached_pod_gets_a_successor_and_a_restored_one_is_adopted_again(self, box, app, ours):
        moved = Moved(box, app)
        before = box.kube.call("GET", moved.path)["metadata"]
        cordon(box, True)

        assert moved.detach(ours).status == 200
        until(lambda: moved.successors() and moved.owners() == ["Deployment"], "a successor")
        # A step may run twice, and a later operation may take the pod over.
        assert [moved.detach(ours).status, moved.detach(ours, operation="later").status] == [200, 200]

        assert [moved.restore(ours).status, moved.restore(ours).status] == [200, 200]
        until(lambda: not moved.successors(), "the ReplicaSet to drop the successor")
        after = box.kube.call("GET", moved.path)
        assert is_ready(after)
        for field in ("labels", "annotations", "ownerReferences"):
            assert after["metadata"].get(field) == before.get(field)
        assert box.kube.call("GET", path_of("deployments", app))["metadata"]["generation"] == 1

    @pytest.mark.parametrize("limit", [{"minAvailable": "100%"}, {"maxUnavailable": 0}, {"minAvailable": 1}], ids=str)
    def test_a_shut_budget_lets_the_detached_pod_go_only_once_its_successor_is_ready(self, box, app, ours, limit):
        moved = Moved(box, app)
        box.kube.create("poddisruptionbudgets", app, {**limit, "selector": {"matchLabels": {"app": app}}})

        def budget():
            return box.kube.call("GET", path_of("poddisruptionbudgets", app))["status"]

        def budget_has_seen_the_successor():
            events = box.kube.call("GET", "/api/v1/namespaces/default/events?fieldSelector=reason%3DFailedScheduling")
            unscheduled = {event["involvedObject"]["uid"] for event in events["items"]}
            assert moved.evict(ours) == 429
            return (
                unscheduled & {pod["metadata"]["uid"] for pod in moved.successors()} and budget()["desiredHealthy"] == 1
            )

        until(lambda: budget()["currentHealthy"] == 1, "the budget")
        watch = box.kube.watch_pods(app)
        cordon(box, True)
        assert moved.evict(ours) == 429

        assert moved.detach(ours).status == 200
        until(budget_has_seen_the_successor, "a Pending successor")
        assert moved.evict(ours) == 429

        cordon(box, False)
        until(lambda: moved.evict(ours) == 201, "the eviction")
        until(lambda: len(box.kube.pods(app)) == 1, "the old pod to go")
        assert (watch.fewest, watch.most) == (1, 2)

    def test_every_other_change_to_a_pod_is_refused_to_us_and_to_nobody_else(self, box, app, ours, admin):
        moved = Moved(box, app, annotations={"note": "kept"})
        stranger = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "other", "uid": "1"}
        image = {"spec": {"containers": [{"name": "main", "image": "example.invalid/other"}]}}
        forbidden = [
            ("spec", image),
            ("spec", {"spec": {"activeDeadlineSeconds": 1}}),
            ("spec", detach_patch(moved.pod, moved.record) | image),
            ("finalizers", {"metadata": {"finalizers": ["example.com/hold"]}}),
            ("generateName", {"metadata": {"generateName": "other-"}}),
            *(("a label", {"metadata": {"labels": each}}) for each in ({"app": "x"}, {"app": None}, {"new": ""})),
            *(
                ("an annotation", {"metadata": {"annotations": each}})
                for each in ({"note": "x"}, {"note": None}, {"a": ""})
            ),
            ("an owner", {"metadata": {"ownerReferences": [stranger | {"kind": "StatefulSet"}]}}),
            ("an owner", {"metadata": {"ownerReferences": [stranger | {"apiVersion": "example.com/v1"}]}}),
            ("an owner", {"metadata": {"ownerReferences": [stranger | {"blockOwnerDeletion": True}]}}),
            *((HASH, {"metadata": {"labels": {HASH: value}}}) for value in ("other", "", None)),
            (HASH, {"metadata": {"labels": {HASH: DETACHED}, "annotations": {RECORD: None}}}),
            (HASH, detach_patch(moved.pod, replace(moved.record, template_hash="other"))),
            (HASH, detach_patch(moved.pod, replace(moved.record, template_hash=f"{moved.record.template_hash}x"))),
            (HASH, restore_patch(moved.pod, replace(moved.record, template_hash="other"))),
        ]

        def assert_refused(words, reply):
            assert (reply.status, "Poolkeeper may not" in reply.message, words in reply.message) == (403, True, True), (
                reply
            )

        for words, patch in forbidden:
            assert_refused(words, moved.patch(ours, patch))
        assert_refused("an owner", moved.patch(ours, {"metadata": {"ownerReferences": None}}, MERGE_PATCH))

        assert moved.detach(ours).status == 200
        until(lambda: moved.owners() == ["Deployment"], "the ReplicaSet to release the pod")
        for words, patch in forbidden:
            assert_refused(words, moved.patch(ours, patch))
        assert_refused(
            "an owner", moved.patch(ours, {"metadata": {"ownerReferences": [stranger | {"controller": True}]}})
        )

        box.kube.create("pods", "bare", {"containers": [{"name": "main", "image": "example.invalid/app"}]})
        bare = path_of("pods", "bare")
        patch = detach_patch(Pod("default", "bare"), moved.record)
        assert_refused(HASH, ours.call("PATCH", bare, patch, content_type=STRATEGIC_MERGE, expect=[403]))

        assert DOCUMENT_GROUP != KUBERNETES_GROUP
        assert moved.patch(admin, image | {"metadata": {"labels": {"new": "label"}}}).status == 200
        assert (moved.evict(ours), ours.call("DELETE", bare).status) == (201, 200)
