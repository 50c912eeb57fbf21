"""What nodeadm gives a kubelet of 1.34 before a pool's own settings, as far as it bears on ours.

The source is nodeadm/internal/kubelet/config.go in awslabs/amazon-eks-ami.
"""

DEFAULTS = {
    "cgroupDriver": "systemd",
    "cgroupRoot": "/",
    "clusterDNS": ["10.100.0.10"],
    "clusterDomain": "cluster.local",
    "evictionHard": {"memory.available": "100Mi", "nodefs.available": "10%", "nodefs.inodesFree": "5%"},
    "featureGates": {"RotateKubeletServerCertificate": True},
    "hairpinMode": "hairpin-veth",
    "kubeReserved": {"cpu": "70m", "ephemeral-storage": "1Gi", "memory": "574Mi"},
    "kubeReservedCgroup": "/runtime",
    "maxPods": 29,
    "protectKernelDefaults": True,
    "serializeImagePulls": False,
    "serverTLSBootstrap": True,
    "shutdownGracePeriod": "2m30s",
    "shutdownGracePeriodCriticalPods": "30s",
    "systemReservedCgroup": "/system",
}
