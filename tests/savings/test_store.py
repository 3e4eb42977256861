"""The writes of a SavingsReport that another writer changes or deletes meanwhile."""

from unittest.mock import AsyncMock

import pytest

from kubepace.api.settings import Settings
from kubepace.kube.client import ApiError
from kubepace.savings.store import TRIES, ReportId, ReportStore

REPORT = ReportId("etl", "2027-01-04")
FOUND = {"metadata": {"name": "week-2027-01-04"}, "status": {"runs": 1}}


async def count_a_run(status):
    status.runs += 1


async def test_a_report_that_is_deleted_before_its_write_is_made_again():
    kube = AsyncMock()
    kube.find.side_effect = [FOUND, FOUND, None]
    kube.replace.side_effect = [ApiError(409, "it has changed"), ApiError(404, "not found")]
    await ReportStore(kube, Settings()).update(REPORT, count_a_run)
    assert kube.create.await_args.args[1]["status"]["runs"] == 1


@pytest.mark.parametrize(("code", "tries"), [(409, TRIES), (404, 1), (403, 1)])
async def test_only_a_conflict_is_retried_when_a_report_is_created(code, tries):
    kube = AsyncMock()
    kube.find.return_value = None
    kube.create.side_effect = ApiError(code, "refused")
    with pytest.raises(ApiError):
        await ReportStore(kube, Settings()).update(REPORT, count_a_run)
    assert kube.create.await_count == tries
