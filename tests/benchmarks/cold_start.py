"""The API functions' cold starts from the built artefacts, in instructions, beside boto3 alone."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from poolkeeper.services.settings import Settings
from tests.benchmarks.rig import TEMPLATE
from tests.support.artifacts import BUILD, LAYER, PYTHON, isolated_python, native_wheels

CLIENTS = "import boto3; session = boto3.Session(); session.client('dynamodb'); session.client('stepfunctions')"
LIBRARIES = f"""{CLIENTS}
import aws_lambda_powertools.event_handler, pydantic
pydantic.create_model('One', field=int)
"""
# No request that reads or writes the table can do without the models of its records.
RECORDS = f"import gc; gc.disable()\n{LIBRARIES}import poolkeeper.store.store"
# The same two clients, and one request through the resolver that calls nothing.
OURS = """
import json, types, handler
from poolkeeper.runtime.wiring import wiring
wiring().store; wiring()._own.get('stepfunctions')
names = 'function_name', 'memory_limit_in_mb', 'invoked_function_arn', 'aws_request_id'
reply = handler.handler(json.loads({event!r}), types.SimpleNamespace(**dict.fromkeys(names, '1')))
assert reply['statusCode'] == 422, reply
"""
ENVIRONMENT = {name.upper(): "1" for name, field in Settings.model_fields.items() if field.is_required()} | {
    "PYDANTIC_DISABLE_PLUGINS": TEMPLATE["Globals"]["Function"]["Environment"]["Variables"]["PYDANTIC_DISABLE_PLUGINS"],
    "AWS_REGION": "us-east-1",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_ACCESS_KEY_ID": "unused",
    "AWS_SECRET_ACCESS_KEY": "unused",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
}


def instructions(code, *folders):
    """Lambda freezes a process and never winds it down, so the interpreter's exit is not counted."""
    code += "\nimport os; os._exit(0)"
    counter = [shutil.which("valgrind"), "--tool=cachegrind", "--cache-sim=no", f"--cachegrind-out-file={os.devnull}"]
    ran = subprocess.run([*counter, *isolated_python(code, *folders)], env=ENVIRONMENT, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return int(re.search(r"I\s+refs:\s+([\d,]+)", ran.stderr)[1].replace(",", ""))


def run():
    yield f"layer: {sum(path.stat().st_size for path in LAYER.rglob('*') if path.is_file()) / 1e6:.0f} MB unzipped"
    if not shutil.which("valgrind"):
        yield "not counted: install valgrind"
        return
    # Lambda's standard library has bytecode. Compiling it would add to both sides, and flatter the ratio.
    subprocess.run([PYTHON, "-m", "compileall", "-qq", "-x", "site-packages", PYTHON.parents[1] / "lib/python3.13"])
    with tempfile.TemporaryDirectory() as folder:
        wheels = native_wheels(Path(folder))
        peer = instructions(CLIENTS, LAYER)
        yield f"boto3 and two clients: {peer / 1e6:,.0f} million"
        floor = instructions(LIBRARIES, wheels, LAYER)
        yield f"with pydantic and Powertools too: {floor / 1e6:,.0f} million, {floor / peer:.2f} times"
        least = instructions(RECORDS, wheels, LAYER)
        yield f"with the models of the table's records too: {least / 1e6:,.0f} million, {least / peer:.2f} times"
        for function, sample in (("ApiReadFunction", "api_read"), ("ApiWriteFunction", "api_write")):
            event = json.loads(Path(f"events/{sample}.json").read_text())
            event["multiValueQueryStringParameters"] = {"unknown": ["1"]}
            ours = instructions(OURS.format(event=json.dumps(event)), BUILD / function, wheels, LAYER)
            yield f"{function}: {ours / 1e6:,.0f} million, {ours / peer:.2f} times (goal 1.7)"
