"""Starts the sandbox's parts and connects them."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path
from threading import Thread
from typing import Any

from poolkeeper_sandbox.clusters import Clusters
from poolkeeper_sandbox.clusters.eks.endpoint_access import install_endpoint_access
from poolkeeper_sandbox.compute import Compute
from poolkeeper_sandbox.control import Control
from poolkeeper_sandbox.registration import register_cluster
from poolkeeper_sandbox.serverless.account import ACCOUNT, REGION, SECOND_ACCOUNT, STACK_NAME
from poolkeeper_sandbox.serverless.cloud import Cloud
from poolkeeper_sandbox.serverless.deployment.application import find_application, load_application
from poolkeeper_sandbox.serverless.functions.processes import Processes
from poolkeeper_sandbox.serverless.launchers import Launchers
from poolkeeper_sandbox.serverless.loopback import LoopbackServer

_DEMO = "demo"
_TUNING = {
    "AllowedAccounts": SECOND_ACCOUNT,
    "NodePollSeconds": "1",
    "BootPollSeconds": "1",
    "StackPollSeconds": "3",
    "ChangeSetPollSeconds": "1",
    "RetrySeconds": "1",
    "AbortGraceSeconds": "2",
    "SweepAgeSeconds": "3",
    "ObserveSchedule": "rate(2 minutes)",
    "ObserveSeconds": "10",
}


def _start_demo_cluster(clusters: Clusters) -> Future[Path]:
    """On a daemon thread, so that Ctrl-C does not have to wait for a download."""
    kubeconfig: Future[Path] = Future()

    def start() -> None:
        try:
            clusters.start()
            kubeconfig.set_result(clusters.add_cluster(_DEMO, ACCOUNT, REGION))
        except Exception as error:
            kubeconfig.set_exception(error)

    Thread(target=start, name="start-demo", daemon=True).start()
    return kubeconfig


def assemble(
    running: ExitStack,
    processes: Processes,
    work_dir: Path,
    log_dir: Path,
    parameters: dict[str, str] | None,
    progress: Callable[[str], None],
) -> dict[str, Any]:
    """Returns the info; closing `running` stops whatever has been started. Without parameters nothing is deployed."""
    cloud = Cloud(processes, log_dir)
    compute = Compute(cloud.events.emit)
    compute.judge_launches_by(Launchers())
    clusters = Clusters(compute, work_dir)
    install_endpoint_access()
    for part in (clusters, compute, cloud):
        running.callback(part.stop)
    (artifacts := work_dir / "artifacts").mkdir()
    for type_name, provider in cloud.stack_providers(artifacts).items():
        compute.register_resource_type(type_name, provider)
    compute.redirect_outputs(*cloud.api_addresses)
    compute.start()
    progress("Starting Kubernetes")
    demo = _start_demo_cluster(clusters)

    if parameters is not None:
        progress("Deploying template.yaml")
        stack = cloud.deploy(load_application(find_application(), _TUNING, parameters))
        cloud.load_functions()
        demo.result()
        compute.record_stack(
            ACCOUNT, REGION, STACK_NAME, stack.template, stack.parameters, stack.outputs, stack.physical_ids
        )
        progress(f"Registering cluster {_DEMO}")
        register_cluster(cloud.api_url, cloud.keys, _DEMO)
    kubeconfig = demo.result()
    cloud.calls.reset()
    with_faults = cloud.faults, cloud.schedules, cloud.idleness, compute, clusters
    control = Control(cloud.calls, with_faults, compute, clusters, cloud.endpoint_url)
    control_server = LoopbackServer(control.answer)
    running.callback(control_server.stop)
    return {
        **({} if parameters is None else {"apiUrl": cloud.api_url}),
        "awsEndpoint": cloud.endpoint_url,
        "controlUrl": control_server.url,
        "region": REGION,
        "accessKeyId": cloud.keys.access_key_id,
        "secretAccessKey": cloud.keys.secret_access_key,
        "stackName": STACK_NAME,
        "kubectl": str(clusters.kubectl),
        "clusters": {_DEMO: {"kubeconfig": str(kubeconfig)}},
        "logDir": str(log_dir),
    }
