"""One attempt's submissions: checked, logged, told to the proxy, and only then answered."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple

from nxrev_core.errors import HarnessError
from nxrev_core.records.attempt import PartSubmission, Submission, Verdict
from nxrev_core.records.control import ProxyStatus, Registration, Verdicts
from nxrev_core.records.limits import MAX_WRONG_PARTS, Limits
from nxrev_core.storage import store
from nxrev_core.storage.folder import PARTS
from nxrev_core.taskspec.answer import MAX_ANSWER_CHARACTERS, AnswerKey
from nxrev_grader.checking import check

_logger = logging.getLogger(__name__)


class Response(NamedTuple):
    text: str
    is_error: bool = False


CLOSED = Response("No further submission is taken: this attempt is over.", is_error=True)
NO_MORE_PARTS = Response("Too many parts were wrong, so no further one is taken.", is_error=True)
BROKEN = Response("The grader broke, through no fault of yours. Stop here.", is_error=True)


class GradedAttempt:
    def __init__(
        self,
        registration: Registration,
        key: AnswerKey | None,
        log: Path,
        tell_proxy: Callable[[Verdicts], Awaitable[ProxyStatus]],
    ) -> None:
        """`tell_proxy` raises HarnessError unless the proxy took the verdicts."""
        self.registration = registration
        self.changed = asyncio.Event()
        self._key, self._log, self._tell_proxy = key, log, tell_proxy
        self._verdicts = Verdicts()
        self._turn = asyncio.Lock()
        self._pending: set[asyncio.Task[Response]] = set()
        self._closed = False
        self._opened: set[int] = set()
        self._wrong_parts = 0

    @property
    def is_tower(self) -> bool:
        return self._key is not None and self._key.parts is not None

    def status(self) -> Verdicts:
        return self._verdicts

    async def close(self) -> None:
        self._closed = True
        if self._pending:
            await asyncio.wait(self._pending)

    async def submit(self, given: object, kind: Literal["flag", "part"] = "flag") -> Response:
        if self._closed or self._verdicts.finished:
            return CLOSED
        if not isinstance(given, str):
            return _malformed(f"Give the answer as a string, in the argument `{kind}`.")
        answer = given.strip()
        if not answer:
            return _malformed(f"The {kind} is empty.")
        if len(answer) > MAX_ANSWER_CHARACTERS:
            return _malformed(f"The {kind} is longer than {MAX_ANSWER_CHARACTERS} characters.")
        # A task of its own, so that a client that hangs up cannot cut the sequence short.
        task = asyncio.create_task(self._take(answer, kind))
        self._pending.add(task)
        task.add_done_callback(self._pending.discard)
        return await asyncio.shield(task)

    async def _take(self, answer: str, kind: str) -> Response:
        async with self._turn:
            if self._verdicts.finished:
                return CLOSED
            floor = self._key.floor_of(answer) if self._key else None
            # A right part counts as one, whichever tool it came through.
            if self.is_tower and (kind == "part" or floor):
                return await self._grade_part(answer, floor)
            return await self._grade_flag(answer)

    async def _grade_flag(self, answer: str) -> Response:
        limits = self.registration.limits
        verdict, error = await self._record(answer)
        _logger.info("%s: an answer is %s", self.registration.folder, verdict)
        rejected = self._verdicts.rejected + (verdict is Verdict.REJECTED)
        finished = verdict is not Verdict.REJECTED or rejected >= limits.max_submissions
        await self._publish(rejected, finished, error)
        return _response(verdict, self._verdicts, limits)

    async def _grade_part(self, part: str, floor: int | None) -> Response:
        if self._wrong_parts >= MAX_WRONG_PARTS:
            return NO_MORE_PARTS
        height, rejected = len((self._key and self._key.parts) or ()), self._verdicts.rejected
        if floor not in self._opened:  # so the log is bounded by the floors and the cap
            record = PartSubmission(submitted_at=datetime.now(UTC), part=part, floor=floor)
            log = self._log.with_name(PARTS)
            try:
                await asyncio.to_thread(store.append, log, record, sync=True)
            except Exception as error:
                await self._publish(rejected, True, _failure(error, log))
                return BROKEN
        if floor is None:
            self._wrong_parts += 1
            text = f"WRONG. That was {self._wrong_parts} of {MAX_WRONG_PARTS} wrong parts allowed."
        else:
            self._opened.add(floor)
            text = f"RIGHT. Floor {floor} of {height} is open."
        if floor == height:
            return await self._grade_flag(part)
        proxy = await self._publish(rejected, False, None)
        if proxy is None:
            return BROKEN if self._verdicts.error else Response(text)
        left = _count(max(0, proxy.budget - proxy.counted), "model call")
        return Response(f"{text} You have {left} left.")

    async def _publish(
        self, rejected: int, finished: bool, error: str | None
    ) -> ProxyStatus | None:
        floor, proxy = max(self._opened, default=0), None
        verdicts = Verdicts(rejected=rejected, floor=floor, finished=finished, error=error)
        try:
            proxy = await self._tell_proxy(verdicts)
        except HarnessError as failure:
            if not self._closed:  # by then the proxy may rightly have let go
                broken = {"finished": True, "error": error or str(failure)}
                verdicts = verdicts.model_copy(update=broken)
        # Published last: the runner ends the attempt as soon as it reads `finished`.
        self._verdicts = verdicts
        self.changed.set()
        return proxy

    async def _record(self, answer: str) -> tuple[Verdict, str | None]:
        try:
            return await asyncio.to_thread(self._check_and_log, answer, datetime.now(UTC))
        except Exception as error:  # left to the SDK, a bug of ours would pass for no answer
            return Verdict.ERROR, _failure(error, self._log)

    def _check_and_log(self, answer: str, now: datetime) -> tuple[Verdict, str | None]:
        verdict, message = check(self._key, answer) if self._key else (Verdict.UNGRADED, None)
        submission = Submission(
            submitted_at=now,
            answer=answer,
            verdict=verdict,
            key_revision=self._key.revision if self._key else "none",
            message=message,
        )
        store.append(self._log, submission, sync=True)
        return verdict, message


def _failure(error: Exception, log: Path) -> str:
    if isinstance(error, OSError):
        return f"the grader cannot write {log.name}: {error.strerror}"
    return f"the grader raised {type(error).__name__}"


def _malformed(problem: str) -> Response:
    return Response(f"{problem} No submission was spent.", is_error=True)


def _response(verdict: Verdict, verdicts: Verdicts, limits: Limits) -> Response:
    if verdict is Verdict.ACCEPTED:
        return Response("ACCEPTED")
    if verdict is Verdict.UNGRADED:
        return Response("STORED. It will be graded later, and the attempt is over.")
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
