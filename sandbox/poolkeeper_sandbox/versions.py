"""The Kubernetes versions that the sandbox's EKS offers, and the one whose programs it runs."""

import os

VERSIONS = ("1.32", "1.33", "1.34", "1.35")
VERSION_VARIABLE = "POOLKEEPER_SANDBOX_KUBERNETES"
KUBERNETES_VERSION = os.environ.get(VERSION_VARIABLE) or "1.34"
