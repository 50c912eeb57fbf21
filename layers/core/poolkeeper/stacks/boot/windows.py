"""Windows' user data: PowerShell that ends in the image's bootstrap script."""

import base64

from poolkeeper.domain.pool.files import SALT_LINE_BYTES
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.stacks.boot.kubelet import cluster_dns, config_flags, kubelet_config, registration_flags
from poolkeeper.stacks.foundation import ClusterFoundation

# The two SIDs are SYSTEM and Administrators. A new role's rights take a while to reach S3, hence the attempts.
_FETCH = """\
function Get-PoolFile($Source, $Skip, $Path) {{
  $ErrorActionPreference = 'Stop'
  $bucket, $key = $Source.Substring(5).Split('/', 2)
  $download = [IO.Path]::GetTempFileName()
  try {{
    foreach ($attempt in 1..8) {{
      try {{ Read-S3Object -Region '{region}' -BucketName $bucket -Key $key -File $download | Out-Null; break }}
      catch {{ Write-Output "$_"; Start-Sleep (2 * $attempt) }}
    }}
    if ((Get-FileHash $download).Hash -ne $key.Split('/')[-1]) {{ throw "poolkeeper: $Path could not be fetched" }}
    $bytes = [IO.File]::ReadAllBytes($download)
    New-Item -ItemType File -Force -Path $Path | Out-Null
    if ($Skip) {{
      icacls $Path /inheritance:r /grant:r '*S-1-5-18:F' '*S-1-5-32-544:F' | Out-Null
      if ($LASTEXITCODE) {{ throw "poolkeeper: $Path could not be protected" }}
    }}
    $file = [IO.File]::OpenWrite($Path)
    $file.Write($bytes, $Skip, $bytes.Length - $Skip)
    $file.Close()
  }} catch {{ Write-Output "$_"; exit 1 }} finally {{ Remove-Item $download }}
}}"""


def user_data(spec: PoolSpec, foundation: ClusterFoundation) -> str:
    cluster = foundation.control_plane
    arguments = {
        "EKSClusterName": cluster.name,
        "APIServerEndpoint": cluster.endpoint,
        "Base64ClusterCA": cluster.certificate_authority,
        "ServiceCIDR": cluster.service_cidr,
        "DNSClusterIP": cluster_dns(spec, cluster),
        "KubeletExtraArgs": " ".join(registration_flags(spec) + config_flags(kubelet_config(spec))),
    }
    script = r'& "$env:ProgramFiles\Amazon\EKS\Start-EKSBootstrap.ps1"'
    call = " ".join([script, *(f"-{name} {_quoted(value)}" for name, value in arguments.items())])
    return "\n".join(["<powershell>", *preparation(spec, foundation), call, "</powershell>", ""])


def preparation(spec: PoolSpec, foundation: ClusterFoundation) -> list[str]:
    lines = _FETCH.format(region=foundation.region).splitlines() if spec.files else []
    for file in spec.files or []:
        assert foundation.files
        source = f"s3://{foundation.files.bucket}/{file.key(spec.name)}"
        lines.append(f"Get-PoolFile '{source}' {SALT_LINE_BYTES if file.encrypted else 0} {_quoted(file.path)}")
    for command in spec.pre_bootstrap_commands or []:
        # Encoded, so that no text can end the <powershell> block; in its own process, so that `exit` ends only it.
        encoded = base64.b64encode(command.encode("utf-16-le")).decode()
        lines.append(f"powershell.exe -NoProfile -NonInteractive -EncodedCommand {encoded}")
        lines.append("if ($LASTEXITCODE) { exit 1 }")
    return lines


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
