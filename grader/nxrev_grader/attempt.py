"""One attempt's submissions: checked, logged, told to the proxy, and only then answered."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from nxrev_core.errors import HarnessError
from nxrev_core.records.attempt import Submission, Verdict
from nxrev_core.records.control import Registration, Verdicts
from nxrev_core.records.limits import Limits
from nxrev_core.storage import store
from nxrev_core.taskspec.answer import MAX_ANSWER_CHARACTERS, AnswerKey
from nxrev_grader.checking import check


class Response(NamedTuple):
    text: str
    is_error: bool = False


CLOSED = Response("No further submission is taken: this attempt is over.", is_error=True)
BROKEN = Response("The grader broke, through no fault of yours. Stop here.", is_error=True)


class GradedAttempt:
    def __init__(
        self,
        registration: Registration,
        key: AnswerKey,
        log: Path,
        tell_proxy: Callable[[Verdicts], Awaitable[None]],
    ) -> None:
        """`tell_proxy` raises HarnessError unless the proxy took the verdicts."""
        self.registration = registration
        self.changed = asyncio.Event()
        self._key, self._log, self._tell_proxy = key, log, tell_proxy
        self._verdicts = Verdicts()
        self._turn = asyncio.Lock()
        self._pending: set[asyncio.Task[Response]] = set()
        self._closed = False

    def status(self) -> Verdicts:
        return self._verdicts

    async def close(self) -> None:
        self._closed = True
        if self._pending:
            await asyncio.wait(self._pending)

    async def submit(self, flag: object) -> Response:
        if self._closed or self._verdicts.finished:
            return CLOSED
        if not isinstance(flag, str):
            return _malformed("Give the answer as a string, in the argument `flag`.")
        answer = flag.strip()
        if not answer:
            return _malformed("The flag is empty.")
        if len(answer) > MAX_ANSWER_CHARACTERS:
            return _malformed(f"The flag is longer than {MAX_ANSWER_CHARACTERS} characters.")
        # A task of its own, so that a client that hangs up cannot cut the sequence short.
        task = asyncio.create_task(self._grade(answer))
        self._pending.add(task)
        task.add_done_callback(self._pending.discard)
        return await asyncio.shield(task)

    async def _grade(self, answer: str) -> Response:
        limits = self.registration.limits
        async with self._turn:
            if self._verdicts.finished:
                return CLOSED
            verdict, error = await self._record(answer)
            rejected = self._verdicts.rejected + (verdict is Verdict.REJECTED)
            finished = verdict is not Verdict.REJECTED or rejected >= limits.max_submissions
            verdicts = Verdicts(rejected=rejected, finished=finished, error=error)
            try:
                await self._tell_proxy(verdicts)
            except HarnessError as failure:
                if not self._closed:  # by then the proxy may rightly have let go
                    verdicts = Verdicts(
                        rejected=rejected, finished=True, error=error or str(failure)
                    )
            # Published last: the runner ends the attempt as soon as it reads `finished`.
            self._verdicts = verdicts
            self.changed.set()
            return _response(verdict, verdicts, limits)

    async def _record(self, answer: str) -> tuple[Verdict, str | None]:
        try:
            return await asyncio.to_thread(self._check_and_log, answer, datetime.now(UTC))
        except OSError as error:
            return Verdict.ERROR, f"the grader cannot write {self._log.name}: {error.strerror}"
        except Exception as error:  # left to the SDK, a bug of ours would pass for no answer
            return Verdict.ERROR, f"the grader raised {type(error).__name__}"

    def _check_and_log(self, answer: str, now: datetime) -> tuple[Verdict, str | None]:
        verdict, message = check(self._key, answer)
        submission = Submission(
            submitted_at=now,
            answer=answer,
            verdict=verdict,
            key_revision=self._key.revision,
            message=message,
        )
        store.append(self._log, submission, sync=True)
        return verdict, message


def _malformed(problem: str) -> Response:
    return Response(f"{problem} No submission was spent.", is_error=True)


def _response(verdict: Verdict, verdicts: Verdicts, limits: Limits) -> Response:
    if verdict is Verdict.ACCEPTED:
        return Response("ACCEPTED")
    if verdicts.error:
        return BROKEN
    left = limits.max_submissions - verdicts.rejected
    if not left:
        return Response("REJECTED. No submission is left.")
    text = f"REJECTED. You have {_count(left, 'submission')} left"
    if verdicts.rejected > 1:
        return Response(f"{text}.")
    if limits.retry_calls:
        text += f" and {_count(limits.retry_calls, 'extra model call')}"
    return Response(f"{text}. Question your assumptions and try another approach.")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
