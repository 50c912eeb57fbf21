"""What a new cluster holds before anyone has used it."""

from poolkeeper_sandbox.clusters.plane.api import KubeApi, Object
from poolkeeper_sandbox.clusters.workers.ebs import DRIVER

DAEMON_SET_CPU = {"aws-node": "50m", "kube-proxy": "100m"}


def install_addons(api: KubeApi) -> None:
    for name, cpu in DAEMON_SET_CPU.items():
        api.create("/apis/apps/v1/namespaces/kube-system/daemonsets", daemon_set(name, cpu))
    api.create("/apis/storage.k8s.io/v1/csidrivers", {"metadata": {"name": DRIVER}, "spec": {"attachRequired": True}})
    default_class = {
        "metadata": {"name": "gp3", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": DRIVER,
        "parameters": {"type": "gp3"},
        "volumeBindingMode": "WaitForFirstConsumer",
    }
    api.create("/apis/storage.k8s.io/v1/storageclasses", default_class)


def daemon_set(name: str, cpu: str) -> Object:
    labels = {"k8s-app": name}
    pod = {
        "containers": [{"name": name, "image": f"eks.invalid/{name}", "resources": {"requests": {"cpu": cpu}}}],
        "hostNetwork": True,
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "priorityClassName": "system-node-critical",
        "tolerations": [{"operator": "Exists"}],
    }
    return {
        "metadata": {"name": name, "labels": labels},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    }
