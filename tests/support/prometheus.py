"""A real Prometheus on loopback, behind basic auth."""

import subprocess
from contextlib import contextmanager, suppress

import requests
import yaml

from kubepace.sandbox import tools
from tests.support.loopback import dead_address
from tests.support.waiting import wait_for

PACKAGE = "prometheus >=2.34,<3"
USERNAME, PASSWORD = "kubepace", "open-sesame-4711"
_PASSWORD_BCRYPT = "$2b$04$wE9vE9Wm22Gyn0a0LBz5ZeZ.vVkXCAKZWyIqUQLywqRJNI6ijKUJ2"


def scrape_cadvisor(api, kubelet):
    tls = {
        "ca_file": api.settings.ssl_ca_cert,
        "cert_file": api.settings.cert_file,
        "key_file": api.settings.key_file,
    }
    return {
        "job_name": "cadvisor",
        "scheme": "https",
        "metrics_path": "/metrics/cadvisor",
        "tls_config": tls,
        "static_configs": [{"targets": [kubelet.address]}],
    }


def scrape_pods(cluster):
    """Every pod that declares a port."""
    labels = {"namespace": "namespace", "pod_name": "pod", "pod_controller_name": "job_name"}
    port = "__meta_kubernetes_pod_container_port_number"
    return {
        "job_name": "pods",
        "kubernetes_sd_configs": [{"role": "pod", "kubeconfig_file": str(cluster.kubeconfig)}],
        "relabel_configs": [
            {"source_labels": [port], "regex": ".+", "action": "keep"},
            *(
                {"source_labels": [f"__meta_kubernetes_{source}"], "target_label": label}
                for source, label in labels.items()
            ),
        ],
    }


@contextmanager
def prometheus(folder, *scrapes, sections=None):
    """Yields the settings of a connection to it. `sections` go into its configuration."""
    program = tools.install(PACKAGE) / "bin" / "prometheus"
    config = {"global": {"scrape_interval": "3s"}, "scrape_configs": list(scrapes)}
    (folder / "prometheus.yaml").write_text(yaml.safe_dump(config | (sections or {})))
    users = {"basic_auth_users": {USERNAME: _PASSWORD_BCRYPT}}
    (folder / "web.yaml").write_text(yaml.safe_dump(users))
    (folder / "password").write_text(f"{PASSWORD}\n")
    with dead_address(listening=False) as address:
        url = f"http://{address}"
    flags = ["--config.file=prometheus.yaml", "--web.config.file=web.yaml"]
    command, log = [program, *flags, f"--web.listen-address={address}"], folder / "prometheus.log"
    with log.open("w") as out, subprocess.Popen(command, cwd=folder, stderr=out) as process:
        try:
            wait_for(lambda: _is_ready(url), "Prometheus", explain=log.read_text)
            login = {"username": USERNAME, "passwordFile": str(folder / "password")}
            yield {"type": "prometheus", "url": url, "basicAuth": login}
        finally:
            process.kill()


def _is_ready(url):
    with requests.Session() as session, suppress(requests.ConnectionError):
        session.trust_env = False
        return session.get(f"{url}/-/ready", auth=(USERNAME, PASSWORD), timeout=10).ok
    return False
