"""Argo CD's real application controller and repo server, which sync from a local Git repository.

They run beside the sandbox, in its network. conda-forge's `argocd` is every part of Argo CD.
"""

import json
import os
import secrets
from contextlib import ExitStack, contextmanager

import yaml

from kubepace.sandbox.commands import run
from kubepace.sandbox.daemon import Daemon
from kubepace.sandbox.tools import install
from tests.support.api import Api
from tests.support.helm import ROOT, helm, kustomize
from tests.support.waiting import wait_for

NAMESPACE = "argocd"
HEALTH = ROOT / "examples/gitops/argocd/health.yaml"
REFRESH = "argocd.argoproj.io/refresh"
REDIS = "--redis=127.0.0.1:6379"
PARTS = {
    "argocd-repo-server": ["--address=127.0.0.1", "--metrics-address=127.0.0.1", "--disable-tls"],
    "argocd-application-controller": [
        f"--namespace={NAMESPACE}",
        "--repo-server=127.0.0.1:8081",
        "--repo-server-plaintext",
        "--persist-resource-health",
        # A periodic refresh would hide a health that had gone stale.
        "--app-resync=3600",
    ],
}


def argocd():
    return install("argocd-cli 3.*") / "bin/argocd"


def state(status):
    return status["sync"]["status"], status["health"]["status"]


class ArgoCd:
    def __init__(self, cluster, folder):
        self.cluster, self.folder, self.api = cluster, folder, Api(cluster.kubeconfig)
        self.repository, self.daemons = folder / "repository", []
        run("git", "init", "--initial-branch=main", self.repository)

    def commit(self):
        """Commits every file of the repository, and returns the revision."""
        git = ("git", "-C", self.repository, "-c", "user.name=T", "-c", "user.email=t@example.org")
        run(*git, "add", "--all")
        run(*git, "commit", "--no-gpg-sign", "--message=Change the manifests")
        return run(*git, "rev-parse", "HEAD").stdout.strip()

    def create(self, application):
        application["spec"]["source"]["repoURL"] = self.repository.as_uri()
        self.api.call("POST", "applications", NAMESPACE, json=application)

    def patch(self, name, change):
        headers = {"Content-Type": "application/merge-patch+json"}
        self.api.call("PATCH", "applications", NAMESPACE, name, json=change, headers=headers)

    def status(self, name):
        for daemon in self.daemons:
            daemon.check_alive()
        return self.api.call("GET", "applications", NAMESPACE, name).get("status", {})

    def wait(self, name, test, what, timeout=240):
        """Returns the first status of an Application that passes `test`."""

        def probe():
            status = self.status(name)
            return "operationState" in status and test(status) and status

        return wait_for(probe, f"{name}: {what}", timeout, lambda: self.explain(name), every=1)

    def explain(self, name):
        log = (self.folder / "argocd-application-controller.log").read_text()
        return f"{yaml.safe_dump(self.status(name))}\n{log[-2000:]}"

    def refresh(self, name):
        """Has Argo CD compare anew, as a Git host's web hook would. Returns the status after it."""
        self.patch(name, {"metadata": {"annotations": {REFRESH: "normal"}}})

        def refreshed():
            found = self.api.call("GET", "applications", NAMESPACE, name)
            return REFRESH not in found["metadata"].get("annotations", {}) and found["status"]

        return wait_for(refreshed, f"{name}: a refresh", 240, lambda: self.explain(name), every=1)

    def settle(self, name):
        """Waits for Synced and Healthy. It refreshes, since a CRD's health alone causes none."""

        def settled():
            status = self.refresh(name)
            is_idle = status.get("operationState", {}).get("phase") == "Succeeded"
            return is_idle and state(status) == ("Synced", "Healthy")

        wait_for(settled, f"{name}: its sync", 400, lambda: self.explain(name), every=10)

    def push(self, name):
        """Commits, and returns the automated sync that follows."""
        revision = self.commit()
        self.refresh(name)
        return self._ended(name, lambda operation: operation["sync"].get("revision") == revision)

    def sync(self, name, *options):
        """Syncs by hand, with these options in place of the Application's, and returns the sync."""
        user = {"username": secrets.token_hex(4)}
        operation = {"initiatedBy": user, "sync": {"syncOptions": options}}
        # Argo CD's API clears the last sync too. Otherwise this one would inherit its retries.
        self.patch(name, {"operation": operation, "status": {"operationState": None}})
        return self._ended(name, lambda operation: user.items() <= operation["initiatedBy"].items())

    def _ended(self, name, is_meant):
        def has_ended(status):
            sync = status["operationState"]
            return is_meant(sync["operation"]) and sync["phase"] != "Running"

        return self.wait(name, has_ended, "the end of a sync")["operationState"]


@contextmanager
def argo_cd(cluster, folder):
    """Argo CD with its default settings and the shipped health checks."""
    _configure(cluster)
    argo, redis = ArgoCd(cluster, folder), install("redis-server") / "bin/redis-server"
    path = os.pathsep.join([str(helm(3).parent), str(kustomize().parent), os.environ["PATH"]])
    folders = ("HOME", "TMPDIR", "ARGOCD_SSH_DATA_PATH", "ARGOCD_TLS_DATA_PATH")
    env = ["env", "--ignore-environment", f"PATH={path}", f"KUBECONFIG={cluster.kubeconfig}"]
    env += [f"{name}={folder}" for name in folders]
    env += [f"ARGOCD_PLUGINSOCKFILEPATH={folder / 'plugins'}", "ARGOCD_GPG_ENABLED=false"]
    env += ["ARGOCD_FAKE_IN_CLUSTER=true"]
    (folder / "plugins").mkdir()
    commands = {"redis": [redis, "--bind", "127.0.0.1", "--save", ""]}
    for name, flags in PARTS.items():
        commands[name] = [*env, f"ARGOCD_BINARY_NAME={name}", argocd(), REDIS, *flags]
    with ExitStack() as cleanup:
        for name, command in commands.items():
            with cluster.network():
                argo.daemons.append(Daemon(command, folder / f"{name}.log"))
            cleanup.callback(argo.daemons[-1].kill)
        yield argo


def _configure(cluster):
    def create(api_version, kind, name, **body):
        labels = {"app.kubernetes.io/part-of": "argocd"}
        head = {"apiVersion": api_version, "kind": kind}
        text = json.dumps(head | {"metadata": {"name": name, "labels": labels}} | body)
        cluster.kubectl("create", "--namespace", NAMESPACE, "--filename=-", input=text)

    # The package has no CRDs, and the controller needs no schema.
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1alpha1", "served": True, "storage": True}
    spec = {"group": "argoproj.io", "scope": "Namespaced"}
    spec["versions"] = [version | {"schema": {"openAPIV3Schema": anything}}]
    for kind, plural in [("Application", "applications"), ("AppProject", "appprojects")]:
        named = spec | {"names": {"kind": kind, "plural": plural}}
        name = f"{plural}.argoproj.io"
        create("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=named)
    cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")

    create("v1", "Namespace", NAMESPACE)
    create("v1", "Secret", "argocd-secret", stringData={"server.secretkey": secrets.token_hex()})
    create("v1", "ConfigMap", "argocd-cm")
    cluster.kubectl("patch", "-n", NAMESPACE, "configmap/argocd-cm", "--patch-file", HEALTH)
    project = {"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}]}
    project["clusterResourceWhitelist"] = [{"group": "*", "kind": "*"}]
    create("argoproj.io/v1alpha1", "AppProject", "default", spec=project)
