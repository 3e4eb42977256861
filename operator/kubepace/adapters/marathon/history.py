"""Follows a Marathon app from one view to the next: its task, and the size that task really has."""

from dataclasses import dataclass, field, replace

from kubepace.adapters.marathon.client import App, Task

KEPT_REPLACED = 8
# A request whose answer was lost has taken effect by then, or never will.
ANSWER_SECONDS = 15.0


@dataclass(frozen=True, slots=True, kw_only=True)
class History:
    name: str = ""
    held: float | None = None
    """The `cpus` of the last deployment that ended. Set when the app is first seen."""
    held_since: float = 0.0
    spec_hash: str | None = None
    resizes: int = 0
    first_seen_at: float = 0.0
    missing_since: float | None = None
    locked_since: float | None = None
    began_at: float | None = None
    """When its first task started."""
    task: str | None = None
    task_began_at: float | None = None
    agent: str | None = None
    idle_since: float | None = None
    """Since when it has had no running task."""
    ask_taken: float | None = None
    """The last `status.launchedAt` that has been noted."""
    asked_at: float | None = None
    """Since when a change of ours may be under way."""
    replaced: tuple[str, ...] = ()
    """Tasks that a deployment kills. Before Mesos 1.5, one that exits with 0 shows as finished."""
    vanished: str | None = None
    """A task that went away unasked, and may have finished."""
    too_big: float | None = None
    """A size that no agent had room for."""
    too_big_at: float = 0.0
    was_unfinished: bool = False
    """Its progress has been seen below 1, so a 1 is not left over from an earlier run."""
    bank: dict[str, float] = field(default_factory=dict)


def note_ask(history: History, launched_at: float | None, now: float) -> History:
    """The task may be killed before any view shows why, so it is written off at once."""
    if launched_at is None or launched_at == history.ask_taken:
        return history
    replaced = _with(history.replaced, [history.task] if history.task else [])
    return replace(
        history, ask_taken=launched_at, asked_at=now, replaced=replaced, locked_since=None
    )


def note_rollback(history: History, app: App) -> History:
    newcomers = [task.id for task in app.tasks if task.id != history.task]
    return replace(history, replaced=_with(history.replaced, newcomers))


def _with(tasks: tuple[str, ...], more: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*tasks, *more)))[-KEPT_REPLACED:]


def _settled(history: History, app: App, at: float) -> History:
    if app.deployments:
        outdated = [task.id for task in app.tasks if not _is_current(task, app)]
        return replace(history, replaced=_with(history.replaced, outdated))
    is_confirmed = history.held_since > (history.asked_at or 0.0)
    if history.asked_at and not is_confirmed and at - history.asked_at < ANSWER_SECONDS:
        return history
    survivors = {task.id for task in app.tasks if task.is_running}
    return replace(
        history, asked_at=None, replaced=tuple(t for t in history.replaced if t not in survivors)
    )


def note_view(history: History, app: App, at: float, *, keeps_work: bool) -> History:
    return _settled(_follow_task(history, app, at, keeps_work=keeps_work), app, at)


def _follow_task(history: History, app: App, at: float, *, keeps_work: bool) -> History:
    if history.held is None:
        history = replace(history, held=app.cpus, held_since=at, first_seen_at=at)
    newest = max(
        filter(_is_running, app.tasks), key=lambda task: task.started_at or 0.0, default=None
    )
    history = replace(
        history,
        missing_since=None,
        locked_since=(history.locked_since or at) if app.deployments else None,
        idle_since=None if newest else history.idle_since or at,
    )
    if history.task not in (None, *history.replaced, *(task.id for task in app.tasks)):
        history = replace(history, vanished=history.task)
    is_resizing = app.cpus != history.held
    if is_resizing and not app.deployments and newest and _is_current(newest, app):
        history = replace(history, held=app.cpus, held_since=at, resizes=history.resizes + 1)
    elif is_resizing and history.task:
        # Until its deployment has ended, a new task may yet be rolled back.
        return history
    if newest is None or newest.id == history.task:
        return history
    began_at = min(newest.started_at or at, at)
    return replace(
        history,
        began_at=history.began_at or began_at,
        task=newest.id,
        task_began_at=began_at,
        agent=newest.slave_id,
        bank=history.bank if keeps_work else {},
    )


def _is_running(task: Task) -> bool:
    return task.is_running


def _is_current(task: Task, app: App) -> bool:
    """A deployment that was cancelled leaves the old task under the new definition."""
    changed_at = app.version_info.last_config_change_at
    return changed_at is None or task.version is None or task.version >= changed_at
