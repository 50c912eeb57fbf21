"""Runs the real kubelet as far as the end of its validation.

Its kubeconfig does not exist, so it ends before it opens a port or a connection. It never runs as root.
"""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

_NOBODY = 65534
_HEAD = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
# These hold even if a later kubelet should get further.
_LOOPBACK_ONLY = ["--address=127.0.0.1", "--healthz-port=0", "--read-only-port=0", "--node-ip=127.0.0.1"]


class Refused(Exception):
    """The kubelet would not start. The message is its output."""


def validate(program, defaults, drop_in, flags):
    """Returns the configuration that the kubelet would run with. It merges the three itself, as on a node."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "config.d").mkdir()
        (folder / "config.json").write_text(json.dumps(_HEAD | defaults))
        (folder / "config.d/pool.conf").write_text(json.dumps(_HEAD | drop_in))
        user = {}
        if os.geteuid() == 0:
            user = {"user": _NOBODY, "group": _NOBODY, "extra_groups": []}
            for path in (folder, *folder.rglob("*")):
                os.chown(path, _NOBODY, _NOBODY)
        places = {"config": "config.json", "config-dir": "config.d", "kubeconfig": "absent", "root-dir": "root"}
        places |= {"cert-dir": "certificates", "volume-plugin-dir": "plugins"}
        command = [program, *flags, *(f"--{flag}={folder / path}" for flag, path in places.items()), *_LOOPBACK_ONLY]
        # With a certificate named, it spends no time on making one. It would read it only to serve.
        command += ["--tls-cert-file=absent", "--tls-private-key-file=absent", "--hostname-override=node", "--v=5"]
        ended = subprocess.run(
            command, cwd=folder, env={"TMPDIR": name}, capture_output=True, text=True, timeout=120, **user
        )
    output = ended.stderr
    if f"invalid kubeconfig: stat {folder}/absent" not in output:
        raise Refused("\n".join(line for line in output.splitlines() if not line.startswith(("I", "Flag ")))[-2000:])
    assert "kubelet needs to run as uid `0`" in output
    logged = json.loads(re.search(r'"KubeletConfiguration" configuration=<\n(.*?)\n >', output, re.DOTALL)[1])
    # It logs the names of its Go fields, which start with capitals.
    return {re.sub("^(CPU|.)", lambda start: start[0].lower(), field): value for field, value in logged.items()}
