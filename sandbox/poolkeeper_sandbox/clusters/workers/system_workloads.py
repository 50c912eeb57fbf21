"""The system workloads of a typical cluster, with the budgets, annotations and tolerations that their charts give."""

from dataclasses import dataclass, field

from poolkeeper_sandbox.clusters.plane.api import KubeApi, Object
from poolkeeper_sandbox.clusters.workers.addons import daemon_set
from poolkeeper_sandbox.clusters.workers.pod_status import READY_AFTER

_APPS = "/apis/apps/v1/namespaces/kube-system"
_BUDGETS = "/apis/policy/v1/namespaces/kube-system/poddisruptionbudgets"
_EXISTS = (409,)
_NEVER = "1e9"
_CRITICAL_ONLY = {"key": "CriticalAddonsOnly", "operator": "Exists"}


@dataclass(frozen=True)
class SystemDeployment:
    name: str
    cpu: str
    memory: str
    replicas: int = 2
    has_budget: bool = True
    most_unavailable: int | str = "25%"
    scratch: str | None = None
    tolerations: tuple[Object, ...] = (_CRITICAL_ONLY,)
    annotations: dict[str, str] = field(default_factory=dict)

    def install(self, api: KubeApi, works: bool = True, replicas: int | None = None) -> None:
        """Or updates it. One that lacks the credentials it needs never becomes Ready."""
        labels = {"app.kubernetes.io/name": self.name}
        apart = {"labelSelector": {"matchLabels": labels}, "topologyKey": "kubernetes.io/hostname"}
        requests = {"cpu": self.cpu, "memory": self.memory}
        pod = {
            "containers": [{"name": "main", "image": f"eks.invalid/{self.name}", "resources": {"requests": requests}}],
            "priorityClassName": "system-cluster-critical",
            "nodeSelector": {"kubernetes.io/os": "linux"},
            "tolerations": list(self.tolerations),
            "volumes": [{"name": self.scratch, "emptyDir": {}}] if self.scratch else [],
            "affinity": {
                "podAntiAffinity": {
                    "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": apart}]
                }
            },
        }
        annotations = self.annotations | {READY_AFTER: "0" if works else _NEVER}
        spec = {
            "replicas": replicas or self.replicas,
            "selector": {"matchLabels": labels},
            "strategy": {"rollingUpdate": {"maxUnavailable": self.most_unavailable}},
            "template": {"metadata": {"labels": labels, "annotations": annotations}, "spec": pod},
        }
        if not api.create(f"{_APPS}/deployments", {"metadata": {"name": self.name}, "spec": spec}, _EXISTS):
            api.patch(f"{_APPS}/deployments/{self.name}", {"spec": spec})
        if self.has_budget:
            budget = {"maxUnavailable": 1, "selector": {"matchLabels": labels}}
            api.create(_BUDGETS, {"metadata": {"name": self.name}, "spec": budget}, _EXISTS)

    def is_available(self, api: KubeApi) -> bool:
        found = api.get(f"{_APPS}/deployments/{self.name}")
        return bool(found["status"].get("availableReplicas", 0) >= found["spec"]["replicas"])

    def remove(self, api: KubeApi) -> None:
        api.delete(f"{_APPS}/deployments/{self.name}")
        api.delete(f"{_BUDGETS}/{self.name}")


_FOR_FIVE_MINUTES = {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
_ON_CONTROL_PLANES = {"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}
# By add-on.
DEPLOYMENTS = {
    "coredns": SystemDeployment(
        "coredns", "100m", "70Mi", most_unavailable=1, tolerations=(_CRITICAL_ONLY, _ON_CONTROL_PLANES)
    ),
    "aws-ebs-csi-driver": SystemDeployment(
        "ebs-csi-controller",
        "60m",
        "240Mi",
        most_unavailable=1,
        scratch="socket-dir",
        tolerations=(_CRITICAL_ONLY, _FOR_FIVE_MINUTES),
    ),
    "metrics-server": SystemDeployment("metrics-server", "100m", "200Mi", most_unavailable=0, scratch="tmp"),
}
DAEMON_SETS = {"aws-ebs-csi-driver": "ebs-csi-node", "eks-pod-identity-agent": "eks-pod-identity-agent"}
_FROM_CHARTS = (
    SystemDeployment(
        "cluster-autoscaler",
        "100m",
        "600Mi",
        replicas=1,
        tolerations=(),
        annotations={"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"},
    ),
    SystemDeployment("aws-load-balancer-controller", "0", "0", has_budget=False, tolerations=()),
)


def install_daemon_set(api: KubeApi, name: str) -> None:
    api.create(f"{_APPS}/daemonsets", daemon_set(name, "30m"), _EXISTS)


def install_typical(api: KubeApi) -> None:
    """Beside the VPC CNI and kube-proxy, which every cluster has. The two controllers run, and do nothing."""
    for deployment in (*DEPLOYMENTS.values(), *_FROM_CHARTS):
        deployment.install(api)
    for name in DAEMON_SETS.values():
        install_daemon_set(api, name)
