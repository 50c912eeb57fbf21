"""What a node runs to pack its logs and post them to S3. Nothing in it comes from a request."""

import shlex
from collections.abc import Mapping

from poolkeeper.domain.logs.collection import Platform

_JOURNAL = "journalctl --no-pager --output=short-iso --lines=100000"
_TAIL = "tail -c 20000000"
_LINUX = {
    # Ubuntu's kubelet is a snap.
    "kubelet.log": f"{_JOURNAL} -u kubelet -u snap.kubelet-eks.daemon",
    "containerd.log": f"{_JOURNAL} -u containerd",
    "kernel.log": f"{_JOURNAL} --dmesg",
    "bootstrap.log": f"{_JOURNAL} -u nodeadm-config -u nodeadm-run -u cloud-final",
    "cloud-init.log": f"{_TAIL} /var/log/cloud-init-output.log",
    "cni-ipamd.log": f"{_TAIL} /var/log/aws-routed-eni/ipamd.log",
    "cni-plugin.log": f"{_TAIL} /var/log/aws-routed-eni/plugin.log",
}
_EVENTS = "Get-EventLog -Newest 20000 -LogName {} | Format-List TimeGenerated,EntryType,Source,Message"
_WINDOWS = {
    "kubelet.log": _EVENTS.format("EKS -Source kubelet"),
    "containerd.log": _EVENTS.format("Application -Source containerd"),
    "kernel.log": _EVENTS.format("System"),
    "bootstrap.log": 'Get-Content -Tail 100000 "$env:ProgramData/Amazon/EC2Launch/log/agent.log"',
    "cni.log": 'Get-Content -Tail 100000 "$env:ProgramData/Amazon/EKS/logs/*"',
}
# The agent sets this variable, and S3 names the object after the file.
_ARCHIVE = "$AWS_SSM_INSTANCE_ID.tar.gz"
_CURL_FLAGS = "--fail --silent --show-error --connect-timeout 10 --retry 2"


def log_script(platform: Platform, url: str, form: Mapping[str, str]) -> list[str]:
    if platform == "windows":
        return _powershell(url, form)
    fields = " ".join(f"--form-string {shlex.quote(f'{name}={value}')}" for name, value in form.items())
    return [
        "set -e",
        'work=$(mktemp -d) && cd "$work"',
        *(_logdog() if platform == "bottlerocket" else _journals()),
        f'curl {_CURL_FLAGS} {fields} -F "file=@{_ARCHIVE}" {shlex.quote(url)}',
    ]


def _journals() -> list[str]:
    return [
        "trap 'rm -rf \"$work\"' EXIT",
        "mkdir logs",
        # A log that is missing must not cost the others; its file says why.
        *(f"{command} > logs/{name} 2>&1 || true" for name, command in _LINUX.items()),
        f'tar -czf "{_ARCHIVE}" -C logs .',
    ]


def _logdog() -> list[str]:
    """The agent's container cannot read the host's journal. The admin container can, and is left as it was found."""
    admin = "host-containers.admin.enabled"
    return [
        f"was=$(apiclient get settings.{admin} | grep -Eo 'true|false')",
        f'trap \'rm -rf "$work"; [ "$was" = true ] || apiclient set {admin}=false\' EXIT',
        f'[ "$was" = true ] || apiclient set {admin}=true',
        "for _ in $(seq 30); do apiclient exec admin true 2>/dev/null && break; sleep 3; done",
        "apiclient exec admin sheltie logdog > /dev/null",
        f'cp /.bottlerocket/support/bottlerocket-logs.tar.gz "{_ARCHIVE}"',
    ]


def _powershell(url: str, form: Mapping[str, str]) -> list[str]:
    def quote(text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    archive = _ARCHIVE.replace("$", "$env:")
    fields = " ".join(f"--form-string {quote(f'{name}={value}')}" for name, value in form.items())
    return [
        "$work = New-Item -ItemType Directory -Path (Join-Path $env:TEMP (New-Guid))",
        "Set-Location $work",
        "New-Item -ItemType Directory logs | Out-Null",
        *(f"{command} | Out-File logs/{name} -Encoding utf8 -Width 4096" for name, command in _WINDOWS.items()),
        f'tar.exe -czf "{archive}" -C logs .',
        f'curl.exe {_CURL_FLAGS} {fields} -F "file=@{archive}" {quote(url)}',
        "$code = $LASTEXITCODE",
        "Set-Location $env:TEMP",
        "Remove-Item -Recurse -Force $work",
        "exit $code",
    ]
