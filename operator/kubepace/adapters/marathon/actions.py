"""Changes a Marathon app. Each change is made from a fresh look."""

from kubepace.adapters.connections import Reply
from kubepace.adapters.errors import NotSentError, OutsideError
from kubepace.adapters.frameworks.access import OWNER
from kubepace.adapters.marathon.client import REFUSALS, App, Marathon
from kubepace.api.base import Json
from kubepace.api.deadlinejob.mesos import MarathonSpec
from kubepace.policy.deadlinejob.workload import Cause, Obstacle, Resize


def is_owned(app: App, owner: str) -> bool:
    return app.labels.get(OWNER) == owner


async def launch(
    marathon: Marathon, definition: Json, name: str, owner: str, cpu: float | None
) -> Obstacle | None:
    labels = (definition.get("labels") or {}) | {OWNER: owner}
    app = {"instances": 1} | definition | {"id": f"/{name}", "labels": labels}
    reply = await marathon.create(app | ({"cpus": cpu} if cpu else {}))
    if reply.status == 409:
        # Whose it is, the next look will show.
        raise OutsideError(f"Marathon has an app {name} already, or has locked that name")
    if reply.status in REFUSALS:
        return Obstacle("JobRefused", f"Marathon refuses app {name}: {reply.message}")
    return None


async def resize(marathon: Marathon, action: Resize) -> Obstacle | None:
    run = action.run
    app = (await marathon.find(run.name)).app
    if app is None or app.cpus != run.requested:
        raise NotSentError(f"app {run.name} has changed since it was last seen")
    # With no task yet there is nothing to roll back to, so the deployment is only cancelled.
    roll_back = run.obstacle is not None and run.obstacle.reason == Cause.NODE_FULL
    for deployment in app.deployments if run.obstacle else ():
        await marathon.undo(deployment, roll_back=roll_back)
    if roll_back:
        return None
    # A task that has ended may have finished, and a resize would only run the app again.
    if run.started_at and not any(task.is_running for task in app.tasks):
        raise NotSentError(f"app {run.name} has no running task")
    reply = await marathon.patch(run.name, {"cpus": action.cpu})
    if reply.status == 409:
        return Obstacle(Cause.APP_LOCKED, "another deployment has locked the app", run.held)
    if reply.status in REFUSALS:
        return Obstacle(Cause.RESIZE_REFUSED, f"Marathon answered {reply.status}: {reply.message}")
    return None


async def end(
    marathon: Marathon,
    spec: MarathonSpec,
    name: str,
    owner: str,
    *,
    delete: bool,
    unlock: bool,
) -> None:
    """Keeps Marathon from running the app again."""
    app = (await marathon.find(name)).app
    if app is None or (spec.definition is not None and not is_owned(app, owner)):
        return
    if app.instances == 0 and not delete:
        return
    # A deployment of our own must not keep the app locked.
    if unlock:
        for deployment in app.deployments:
            await marathon.undo(deployment, roll_back=False)
    _require_accepted(
        name, await (marathon.delete(name) if delete else marathon.patch(name, {"instances": 0}))
    )


def _require_accepted(name: str, reply: Reply) -> None:
    if reply.status in REFUSALS:
        raise NotSentError(f"Marathon does not let app {name} be ended yet: {reply.message}")
