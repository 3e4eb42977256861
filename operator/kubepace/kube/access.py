"""The question whether somebody has an RBAC permission, which the API server answers."""

from dataclasses import asdict, dataclass

from kubepace.api.base import Json
from kubepace.kube.client import KubeClient, Resource

ACCOUNT_PREFIX = "system:serviceaccount:"
_ACCOUNTS = "system:serviceaccounts"
_REVIEWS = Resource("authorization.k8s.io/v1", "subjectaccessreviews")
_OWN_REVIEWS = Resource("authorization.k8s.io/v1", "selfsubjectaccessreviews")


@dataclass(frozen=True, slots=True)
class Permission:
    """One verb on one resource, as a SubjectAccessReview asks for it."""

    verb: str
    group: str
    resource: str
    """The plural name, with any subresource after a slash."""
    namespace: str = ""
    name: str = ""


async def has_permission(
    kube: KubeClient, permission: Permission, account: str | None = None
) -> bool:
    """Ask for the ServiceAccount `namespace/name`, or else for the client's own user.

    Anybody may ask for themselves. To ask for an account takes the right to create reviews.
    """
    resource, _, subresource = permission.resource.partition("/")
    attributes = asdict(permission) | {"resource": resource, "subresource": subresource}
    spec: Json = {"resourceAttributes": attributes}
    if account:
        namespace, _, name = account.partition("/")
        spec["user"] = f"{ACCOUNT_PREFIX}{namespace}:{name}"
        spec["groups"] = [_ACCOUNTS, f"{_ACCOUNTS}:{namespace}", "system:authenticated"]
    review = await kube.create((_REVIEWS if account else _OWN_REVIEWS).path(), {"spec": spec})
    return bool(review["status"]["allowed"])
