"""The listing of the SavingsReports that a window touches, with a clear cause when it fails."""

from collections.abc import AsyncIterator, Callable
from http import HTTPStatus

from kubepace.api.base import Json
from kubepace.common.errors import TerminalError, TransientError
from kubepace.kube.client import SAVINGS_REPORTS, ApiError, KubeClient
from kubepace.status.savings.window import Window

# For a longer window, one list of everything costs the API server less than one for each week.
MAX_WEEKS_LISTED_SINGLY = 15
# A report is far larger than most objects, and a page is decoded in one piece.
REPORTS_PER_PAGE = 50

ReportLister = Callable[[Window, str | None], AsyncIterator[list[Json]]]
"""`list_reports`, for a client that is already chosen."""


async def list_reports(
    kube: KubeClient, window: Window, namespace: str | None
) -> AsyncIterator[list[Json]]:
    """Yield the reports of one namespace or of all, in pages of at most 16 MiB."""
    selectors = [f"spec.weekOf={monday}" for monday in window.mondays()]
    path = SAVINGS_REPORTS.path(namespace)
    try:
        for selector in selectors if len(selectors) <= MAX_WEEKS_LISTED_SINGLY else [""]:
            async for page in kube.pages(path, {"fieldSelector": selector}, most=REPORTS_PER_PAGE):
                yield page["items"]
    except ApiError as error:
        cause = _cause(error, namespace)
        raise TerminalError("Unreadable", f"Cannot read SavingsReports: {cause}") from error
    except TransientError as error:
        raise TransientError(f"Cannot read SavingsReports: {error}") from error
    except (KeyError, TypeError, AttributeError) as error:
        why = "Cannot read SavingsReports: the answer is not that of a Kubernetes API server"
        raise TransientError(why) from error


def _cause(error: ApiError, namespace: str | None) -> str:
    if error.code == HTTPStatus.NOT_FOUND:
        return "the CRD is not installed. Run `kubepace crds | kubectl apply -f -`"
    if error.code == HTTPStatus.FORBIDDEN:
        scope = f"the namespace {namespace}" if namespace else "all namespaces"
        return f"the right to list savingsreports.kubepace.io in {scope} is missing"
    if error.code == HTTPStatus.UNAUTHORIZED:
        return "the cluster refused the credentials"
    return str(error)
