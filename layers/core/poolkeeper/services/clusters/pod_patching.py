"""How the optional right to patch pods stands in a cluster. Registration and `cluster check` share the verdict."""

from poolkeeper.domain.cluster.checks import Verdict, failed, passed, warning
from poolkeeper.domain.names import KUBERNETES_GROUP
from poolkeeper.kube import pod_policy, rbac
from poolkeeper.kube.api import KubeApi

APPLY = "kubectl apply -f templates/cluster-role.yaml"
APPLY_REQUIRED = f"{APPLY} -l '!{pod_policy.OPTIONAL}'"
REVOKE = f"kubectl delete clusterrolebinding {pod_policy.NAME}"
LOSS = "pods are evicted before their successors start, and a Deployment with one replica is down while it moves"

# No rights that we could borrow would mend this.
UNSERVED = warning(
    f"the cluster serves no ValidatingAdmissionPolicy v1, so Poolkeeper takes no right to patch pods: {LOSS}",
    "Upgrade it to Kubernetes 1.30 or later, and register it again",
)
UNENFORCED = warning(
    f"the API server does not enforce policy {pod_policy.NAME}, so Poolkeeper takes no right to patch pods: {LOSS}",
    f"Look at `kubectl describe validatingadmissionpolicy {pod_policy.NAME}`, and register the cluster again",
)


def judge_pod_patching(api: KubeApi, wanted: bool) -> Verdict:
    """It fails if we hold more than we should, and warns if we hold less."""
    may_patch, policy = rbac.may_patch_pods(api), pod_policy.state(api)
    if may_patch and not wanted:
        return failed(f"group {KUBERNETES_GROUP} may patch pods, although successorFirst is false", f"Run `{REVOKE}`")
    if may_patch and policy == "absent":
        return failed(
            f"group {KUBERNETES_GROUP} may patch pods, and policy {pod_policy.NAME} does not confine it",
            f"Run `{APPLY}`, or take the right away with `{REVOKE}`",
        )
    if not wanted:
        if policy == "absent":
            return passed("it may not patch pods, as successorFirst is false")
        return warning(
            f"policy {pod_policy.NAME} is still installed, although successorFirst is false",
            f"Run `kubectl delete -f templates/cluster-role.yaml -l {pod_policy.OPTIONAL} --ignore-not-found`",
        )
    if not may_patch:
        if not pod_policy.is_served(api):
            return UNSERVED
        return warning(f"group {KUBERNETES_GROUP} may not patch pods, so {LOSS}", f"Run `{APPLY}`")
    if policy == "outdated":
        return warning(f"policy {pod_policy.NAME} is of another release, and may refuse our patches", f"Run `{APPLY}`")
    return passed("a policy confines its patches of pods")
