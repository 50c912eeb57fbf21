"""`poolkeeper demo`: a sandbox, and a tour of it."""

import json
import shlex
import shutil
import sys
import time
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import boto3
from botocore.awsrequest import AWSRequest

from poolkeeper_client.cli import exits
from poolkeeper_client.cli.terminal import show, tell
from poolkeeper_client.client import Client
from poolkeeper_client.demo.shop import App, DemoFailed, Kubectl, Shop
from poolkeeper_client.demo.tour import CLUSTER, POOL, Tour
from poolkeeper_client.errors import PoolkeeperError
from poolkeeper_client.transport import http_session
from poolkeeper_sandbox.app import LOG_DIR_VARIABLE, Sandbox, interrupt_on_signals
from poolkeeper_sandbox.errors import SandboxError


def run() -> int:
    started = time.monotonic()
    interrupt_on_signals()
    show("Starting a sandbox: the real template on a local AWS, and a real Kubernetes control plane", "bold cyan")
    try:
        with ExitStack() as running:
            info = running.enter_context(Sandbox(on_progress=lambda line: tell(f"  {line}"))).info
            session = boto3.Session(info["accessKeyId"], info["secretAccessKey"], region_name=info["region"])
            client = running.enter_context(Client(info["apiUrl"], session=session))
            kubectl = Kubectl(info["kubectl"], info["clusters"][CLUSTER]["kubeconfig"])
            apps = Shop(kubectl, POOL), App(kubectl, POOL, "till", replicas=1)
            Tour(client, *apps, partial(_make_image, info["controlUrl"])).take()
    except SandboxError as error:
        for line in str(error).splitlines():
            tell(line, "red")
        return exits.FAILED
    except (DemoFailed, PoolkeeperError) as error:
        tell(f"The demo failed: {error}", "red")
        tell(f"To keep the sandbox's logs, set {LOG_DIR_VARIABLE} to a folder and run it again.")
        return exits.FAILED
    except KeyboardInterrupt:
        tell("Interrupted. The sandbox has stopped.")
        return exits.INTERRUPTED
    show()
    show(f"Every step ended as it should, in {time.monotonic() - started:.0f} s.", "bold green")
    # After `make demo` the command is not on the path.
    program = "poolkeeper" if shutil.which("poolkeeper") else str(Path(sys.executable).with_name("poolkeeper"))
    show(f"To try it yourself, run: {shlex.quote(program)} sandbox")
    return exits.DONE


def _make_image(control_url: str, behaviour: str) -> str:
    body, headers = json.dumps({"behaviour": behaviour}), {"Content-Type": "application/json"}
    with closing(http_session(control_url, read_timeout=30)) as http:
        reply = http.send(AWSRequest("POST", f"{control_url}/images", headers, body).prepare())
    if reply.status_code != 200:
        raise DemoFailed(f"the sandbox made no {behaviour} image: {reply.content.decode(errors='replace')}")
    return str(json.loads(reply.content)["imageId"])
