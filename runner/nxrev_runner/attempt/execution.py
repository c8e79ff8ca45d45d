"""One attempt: its checks, its folder and its result."""

import asyncio
import logging
import shutil
from collections.abc import Iterable, Iterator
from contextlib import AsyncExitStack, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import NoReturn

from nxrev_core.errors import ConditionChangedError, UsageError
from nxrev_core.records.attempt import (
    Attempt,
    Cause,
    Ending,
    ModelSettings,
    Result,
    TaskConditions,
    Trigger,
)
from nxrev_core.records.condition import Condition
from nxrev_core.records.control import ScriptedTurn
from nxrev_core.records.setup import Setup
from nxrev_core.rules.conditions import condition_of, condition_with, differences, digest, statement
from nxrev_core.rules.meter import RULES_VERSION
from nxrev_core.rules.outcome import derive_result
from nxrev_core.storage import store
from nxrev_core.storage.folder import AGENT, AttemptFolder, new_attempt_id
from nxrev_core.taskspec.answer import AnswerKey
from nxrev_core.text import one_line
from nxrev_runner.agents import choose_agent
from nxrev_runner.agents.tools import Toolset
from nxrev_runner.attempt.ending import AttemptState
from nxrev_runner.attempt.prompt import render_prompt, template_of
from nxrev_runner.attempt.services import Harness
from nxrev_runner.attempt.supervisor import Supervisor
from nxrev_runner.decompilers import choose_decompiler
from nxrev_runner.errors import describe
from nxrev_runner.interrupt import Interrupt
from nxrev_tasks.library import Prepared, is_own

_log = logging.getLogger(__name__)


class StoredResult(Result):
    """The content of `result.json`, and the attempt's folder."""

    path: Path


@dataclass(frozen=True)
class Plan:
    setup: Setup
    prepared: Prepared
    script: tuple[ScriptedTurn, ...] | None = None
    sweep: str | None = None
    repeat: int = 1
    cost_slice: float | None = None  # its share of a sweep's cap, where attempts share no proxy
    earlier: Condition | None = None  # of the attempts that this one will be pooled with
    sweep_started_at: datetime | None = None

    @property
    def model(self) -> ModelSettings:
        return self.setup.model

    @property
    def key(self) -> AnswerKey | None:
        return None if self.setup.ungraded else self.prepared.answer

    @property
    def handout(self) -> dict[str, Path]:
        return {} if self.setup.closed_book else self.prepared.files


class Observer:
    """Is told how a run is going, and must not block. This base class ignores all of it."""

    def say(self, line: str) -> None:
        """A step of the set-up."""

    def started(self, attempt: Attempt) -> None:
        """Every check has passed."""

    def watch(self, state: AttemptState) -> None:
        """The state of the attempt, several times a second."""

    def kept(self, result: StoredResult) -> None:
        """An attempt of an earlier invocation of the same sweep."""

    def finished(self, result: StoredResult) -> None:
        """Called also when a signal ended the attempt, before that signal is passed on."""


async def run_attempt(
    harness: Harness, plan: Plan, interrupt: Interrupt, observer: Observer
) -> StoredResult:
    """Raises only for a wrong set-up. Once the agent has started, other trouble is a result."""
    agent, decompiler = choose_agent(plan.setup.agent), choose_decompiler(plan.setup)
    tools = Toolset(decompiler.tools, plan.setup.closed_book, bool(plan.prepared.task.floors))
    with ExitStack() as held:
        async with AsyncExitStack() as sandbox:
            async with interrupt.cancelling():
                output_limit = plan.setup.limits.max_output_tokens
                checking = asyncio.create_task(harness.check_model(plan.model, output_limit))
                try:
                    box = await sandbox.enter_async_context(harness.box(plan.handout, decompiler))
                    if plan.key:
                        await harness.try_checker(plan.key)
                    model = await checking
                finally:
                    checking.cancel()
                    await asyncio.gather(checking, return_exceptions=True)
            parts = {agent.name: agent.version, "decompiler": box.decompiler_version}
            attempt = _record(harness, plan, model, harness.versions | parts, box.decompiler_tools)
            if plan.earlier and (changes := differences(plan.earlier, condition_of(attempt))):
                raise ConditionChangedError("; ".join(changes))
            folder = held.enter_context(new_folder(harness.runs, attempt))
            _log.info("%s: on %s, with %s", attempt.id, attempt.backend, attempt.versions)
            observer.started(attempt)
            if model.reasoning_off:
                _warn_once_of_no_reasoning(one_line(model.name))
            supervisor = Supervisor(
                harness, attempt, agent, tools, folder, interrupt, observer.watch, plan.cost_slice
            )
            ending = await supervisor.run(
                box, plan.key.model_dump() if plan.key else None, plan.script
            )
            _log.info("%s: ended by %s, status %s", attempt.id, ending.trigger, ending.exit_code)
            try:
                await sandbox.aclose()
            except Exception as error:
                ending = _blame_harness(ending, f"the box did not close: {describe(error)}")
        result = await asyncio.to_thread(_conclude, folder, attempt, ending)
    if result.model_barred and result.cause is Cause.HARNESS and plan.sweep is None:
        _refuse_set_up(result, folder)
    stored = StoredResult(**dict(result), path=folder.path)
    observer.finished(stored)
    return stored


def condition_for(
    setup: Setup,
    model: ModelSettings,
    versions: dict[str, str],
    decompiler_tools: Iterable[str] = (),
) -> Condition:
    """`model` has what its server says of it, and the rest is what the box says of itself."""
    return condition_with(
        model,
        versions,
        agent=choose_agent(setup.agent).name,
        decompiler=choose_decompiler(setup).name,
        decompiler_tools=tuple(sorted(decompiler_tools)),
        closed_book=setup.closed_book,
        ungraded=setup.ungraded,
        prompt=digest(template_of(setup)),
        limits=setup.limits,
    )


@cache
def _warn_once_of_no_reasoning(model: str) -> None:
    _log.warning("%s does not reason by default; give --reasoning-effort to turn that on", model)


def _refuse_set_up(result: Result, folder: AttemptFolder) -> NoReturn:
    """For a wrong set-up that only a call could show. The record of a paid call is kept."""
    if not result.calls.counted:
        shutil.rmtree(folder.path, ignore_errors=True)
        for parent in folder.path.parents[:2]:
            _remove_if_empty(parent)
    raise UsageError(result.message)


def _record(
    harness: Harness,
    plan: Plan,
    model: ModelSettings,
    versions: dict[str, str],
    decompiler_tools: Iterable[str],
) -> Attempt:
    now, task = datetime.now(UTC), plan.prepared.task
    setup = plan.setup
    return Attempt(
        id=new_attempt_id(now),
        started_at=now,
        sweep=plan.sweep,
        sweep_started_at=plan.sweep_started_at,
        variant=setup.variant,
        repeat=plan.repeat,
        model=model.model_copy(update={"deny_data_collection": True}) if task.private else model,
        task=TaskConditions(
            id=task.id,
            title=task.title,
            files=plan.prepared.hashes,
            flag_format=task.flag_format,
            statement=statement(task.title, task.description, task.flag_format),
            key_status=plan.prepared.key_status,
            private=task.private,
            may_run=task.may_run,
            from_folder=is_own(task),
            suite=task.suite,
            checkpoints=task.checkpoints,
            origin=task.origin,
            counterpart=task.counterpart,
            floors=task.floors,
        ),
        limits=task.limits_from(setup.limits),
        prompt=render_prompt(task, plan.prepared.files, setup),
        backend=harness.backend,
        versions=versions,
        rules_version=RULES_VERSION,
        condition=condition_for(setup, model, versions, decompiler_tools),
    )


@contextmanager
def new_folder(runs: Path, attempt: Attempt) -> Iterator[AttemptFolder]:
    """With its `attempt.json`, and locked for as long as the attempt runs."""
    folder = AttemptFolder.of(runs, attempt)
    with ExitStack() as held:
        try:
            folder.path.mkdir(parents=True)
            held.callback(_remove_if_empty, folder.path)
            held.enter_context(folder.lock())
            folder.write_attempt(attempt)
        except OSError as error:
            raise UsageError(
                f"cannot write to {folder.path.parent}: {error.strerror}; choose another --runs"
            ) from None
        yield folder


def _remove_if_empty(path: Path) -> None:
    with suppress(OSError):
        path.rmdir()


def _conclude(folder: AttemptFolder, attempt: Attempt, ending: Ending) -> Result:
    try:
        store.append(folder.path / AGENT, ending, sync=True)
        return folder.close()
    except Exception as error:
        # No `result.json`, so a later run tries again to close the record.
        message = f"the result could not be stored: {describe(error)}"
    ending = _blame_harness(ending, message)
    try:
        calls, submissions = list(folder.calls()), list(folder.submissions())
        result = derive_result(attempt, calls, submissions, ending, parts=list(folder.parts()))
    except store.DamagedFileError:
        result = derive_result(attempt, [], [], ending)
    return result.model_copy(update={"message": message})


def _blame_harness(ending: Ending, message: str) -> Ending:
    if ending.trigger is Trigger.HARNESS:
        return ending
    return ending.model_copy(update={"trigger": Trigger.HARNESS, "message": message})
