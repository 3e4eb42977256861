"""The command lines of etcd, the API server, the controllers and the scheduler."""

from pathlib import Path

from kubepace.sandbox import network
from kubepace.sandbox.pki import Authority

_ETCD_URL = "http://127.0.0.1:2379"


def commands(programs: Path, folder: Path, authority: Authority) -> dict[str, list[str]]:
    """Issue the control plane's credentials and the administrator's, and say how to start it."""
    ca = authority.own
    admin = authority.issue("admin", "system:masters")
    tokens = authority.issue("service-accounts")
    serving = authority.issue(
        "kube-apiserver",
        names=["kubernetes", "kubernetes.default", "kubernetes.default.svc", "localhost"],
        addresses=[network.CONTROL_PLANE_ADDRESS, network.KUBERNETES_SERVICE_ADDRESS, "127.0.0.1"],
    )
    authority.write_kubeconfig(folder / "kubeconfig", network.API_SERVER_URL, admin)
    client: dict[str, object] = {
        "kubeconfig": folder / "kubeconfig",
        "leader-elect": "false",
        "secure-port": 0,
    }
    flags: dict[str, dict[str, object]] = {
        "etcd": {
            "data-dir": folder / "etcd",
            "listen-client-urls": _ETCD_URL,
            "advertise-client-urls": _ETCD_URL,
            "unsafe-no-fsync": "true",
            # This etcd is too old to be asked for progress, so it must volunteer it.
            "experimental-watch-progress-notify-interval": "2s",
        },
        "kube-apiserver": {
            "etcd-servers": _ETCD_URL,
            "advertise-address": network.CONTROL_PLANE_ADDRESS,
            "secure-port": 443,
            "service-cluster-ip-range": network.SERVICE_RANGE,
            "tls-cert-file": serving.certificate,
            "tls-private-key-file": serving.key,
            "client-ca-file": ca.certificate,
            "authorization-mode": "Node,RBAC",
            "enable-admission-plugins": "NodeRestriction",
            "allow-privileged": "true",
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-account-key-file": tokens.certificate,
            "service-account-signing-key-file": tokens.key,
            "kubelet-certificate-authority": ca.certificate,
            "kubelet-client-certificate": admin.certificate,
            "kubelet-client-key": admin.key,
            "kubelet-preferred-address-types": "InternalIP",
        },
        "kube-controller-manager": {
            **client,
            "root-ca-file": ca.certificate,
            "service-account-private-key-file": tokens.key,
            # Its default is a folder of the host's, which it would create.
            "flex-volume-plugin-dir": folder / "volume-plugins",
        },
        "kube-scheduler": client,
    }
    lines = {
        name: [str(programs / name), *(f"--{flag}={value}" for flag, value in values.items())]
        for name, values in flags.items()
    }
    # etcd 3.4 starts on Arm only when told that this is meant.
    lines["etcd"][:0] = ["env", "ETCD_UNSUPPORTED_ARCH=arm64"]
    return lines
