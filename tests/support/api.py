"""A plain client for the test cluster. Polling with kubectl would take the CPU that pods need."""

import requests
from kubernetes import client, config

PATHS = {
    "deadlinejobs": "apis/kubepace.io/v1alpha1",
    "pacingpolicies": "apis/kubepace.io/v1alpha1",
    "workflowhistories": "apis/kubepace.io/v1alpha1",
    "savingsreports": "apis/kubepace.io/v1alpha1",
    "workhistories": "apis/kubepace.io/v1alpha1",
    "bandwidthpools": "apis/kubepace.io/v1alpha1",
    "bandwidthreports": "apis/kubepace.io/v1alpha1",
    "loadscalers": "apis/kubepace.io/v1alpha1",
    "powerpools": "apis/kubepace.io/v1alpha1",
    "powernodes": "apis/kubepace.io/v1alpha1",
    "capacityrequests": "apis/kubepace.io/v1alpha1",
    "applications": "apis/argoproj.io/v1alpha1",
    "daemonsets": "apis/apps/v1",
    "poddisruptionbudgets": "apis/policy/v1",
    "deployments": "apis/apps/v1",
    "statefulsets": "apis/apps/v1",
    "replicasets": "apis/apps/v1",
    "horizontalpodautoscalers": "apis/autoscaling/v2",
    "jobs": "apis/batch/v1",
    "cronjobs": "apis/batch/v1",
    "leases": "apis/coordination.k8s.io/v1",
    "subjectaccessreviews": "apis/authorization.k8s.io/v1",
    "mutatingwebhookconfigurations": "apis/admissionregistration.k8s.io/v1",
}


class Api:
    def __init__(self, kubeconfig):
        self.settings = client.Configuration()
        config.load_kube_config(str(kubeconfig), client_configuration=self.settings)
        self._session = requests.Session()
        self._session.trust_env = False
        self._session.verify = self.settings.ssl_ca_cert
        self._session.cert = self.settings.cert_file, self.settings.key_file

    def request(self, method, plural, namespace=None, name=None, **options):
        parts = [self.settings.host, PATHS.get(plural, "api/v1")]
        parts += ["namespaces", namespace] if namespace else []
        parts += [plural, name] if name else [plural]
        return self._session.request(method, "/".join(parts), timeout=30, **options)

    def call(self, method, plural, namespace=None, name=None, **options):
        reply = self.request(method, plural, namespace, name, **options)
        assert reply.ok, reply.text
        return reply.json()
