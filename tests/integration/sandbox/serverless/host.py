"""Runs the serverless services alone until stdin closes: host.py APPLICATION LOG_DIR [NAME=VALUE ...].

In a process of its own, because they correct moto for the whole process.
"""

import json
import logging
import sys
from pathlib import Path
from types import SimpleNamespace

from poolkeeper_sandbox.control import Control
from poolkeeper_sandbox.errors import SandboxError
from poolkeeper_sandbox.serverless import gateway
from poolkeeper_sandbox.serverless.functions.processes import Processes
from poolkeeper_sandbox.serverless.isolation import isolated_environment
from poolkeeper_sandbox.serverless.loopback import LoopbackServer
from poolkeeper_sandbox.serverless.workflows import execution


def main(application, log_dir, parameters):
    processes = Processes(log_dir)
    from poolkeeper_sandbox.serverless.cloud import Cloud
    from poolkeeper_sandbox.serverless.deployment.application import load_application

    # Limits that would take long to reach.
    gateway.INTEGRATION_SECONDS = 3
    execution.HISTORY_EVENTS = 500
    cloud = Cloud(processes, log_dir)
    try:
        stack = cloud.deploy(load_application(application, {"PauseSeconds": "60", "Absent": "1"}, parameters))
        cloud.load_functions()
        clusters = SimpleNamespace(add_cluster=Path)
        control = Control(
            cloud.calls, [cloud.faults], SimpleNamespace(add_image="ami-{}-{}".format), clusters, cloud.endpoint_url
        )
        info = {"awsEndpoint": cloud.endpoint_url, "controlUrl": LoopbackServer(control.answer).url}
        keys = [cloud.keys.access_key_id, cloud.keys.secret_access_key]
        print(json.dumps(info | {"keys": keys, "outputs": stack.outputs}), flush=True)
        sys.stdin.read()
    except SandboxError as error:
        print(json.dumps({"error": str(error)}), flush=True)
    finally:
        cloud.stop()
        processes.stop()


if __name__ == "__main__":
    logging.basicConfig(filename=Path(sys.argv[2], "sandbox.log"))
    with isolated_environment():
        main(Path(sys.argv[1]), Path(sys.argv[2]), dict(pair.split("=") for pair in sys.argv[3:]))
