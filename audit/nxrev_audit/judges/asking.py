"""One question to one judge: cached, validated, masked and paid for."""

import hashlib
import json
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar
from weakref import WeakValueDictionary

from pydantic import ValidationError

from nxrev_audit.judges.endpoint import Endpoint, JudgeError
from nxrev_audit.judges.questions import Answer
from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import Json, Stored
from nxrev_core.storage import store
from nxrev_core.storage.cache import cache_dir

RUN_CAP_USD = 3.0
ANSWER_TRIES = 3
MAX_OUTPUT_TOKENS = 16_384

Wanted = TypeVar("Wanted", bound=Answer)

_in_flight: WeakValueDictionary[Path, threading.Lock] = WeakValueDictionary()
_in_flight_lock = threading.Lock()


class CachedAnswer(Stored):
    answer: Json
    costs: tuple[float | None, ...]  # of each request that it took


@dataclass
class Bill:
    """The cost of each request. None is a cost that was not reported."""

    paid: list[float | None] = field(default_factory=list)
    cached: list[float | None] = field(default_factory=list)
    hits: int = 0

    @property
    def known(self) -> float:
        return sum(cost or 0 for cost in self.paid + self.cached)

    @property
    def total(self) -> float | None:
        return None if None in self.paid + self.cached else self.known


@dataclass(frozen=True)
class Asker:
    """One judge at work on one run."""

    endpoint: Endpoint
    model: str
    hide: Callable[[str], str]  # for the transcript
    mask: Callable[[str], str]  # for the judge's replies, which quote the masked text
    private: bool
    allowance: float  # what the other judge left of the run's cap
    bill: Bill

    def ask(self, task: str, data: Json, wanted: type[Wanted], context: Json) -> Wanted:
        """`data` is masked already. `context` holds what the answer is validated against."""
        messages = [
            {"role": "system", "content": task},
            {"role": "user", "content": json.dumps(data, ensure_ascii=False)},
        ]
        context = context | {"mask": self.mask}
        digest = hashlib.sha256(json.dumps([self.endpoint.url, self.model, messages]).encode())
        path = cache_dir() / "judges" / "answers" / f"{digest.hexdigest()}.json"
        with _in_flight_lock:
            lock = _in_flight.setdefault(path, threading.Lock())
        with lock:  # a copy of the same log waits, and finds the answer
            with suppress(UsageError, ValidationError):
                kept = store.read_json(path, CachedAnswer.model_validate)
                answer = wanted.model_validate(kept.answer, context=context)
                self.bill.cached += kept.costs
                self.bill.hits += 1
                return answer
            before = len(self.bill.paid)
            answer = self._ask_afresh(messages, wanted, context)
            kept = CachedAnswer(answer=answer.model_dump(), costs=tuple(self.bill.paid[before:]))
            store.write_atomically(path, store.encode(kept))
            # As a later hit will see it, masked twice, since the next question quotes it.
            return wanted.model_validate(kept.answer, context=context)

    def _ask_afresh(self, messages: list[Json], wanted: type[Wanted], context: Json) -> Wanted:
        body: Json = {"model": self.model, "messages": messages, "max_tokens": MAX_OUTPUT_TOKENS}
        if self.private and self.endpoint.openrouter:
            body["provider"] = {"data_collection": "deny"}
        problem = ""
        for _ in range(ANSWER_TRIES):
            if self.bill.known >= self.allowance:
                raise JudgeError(f"the run reached its cap of ${RUN_CAP_USD:.0f}")
            reply = self.endpoint.complete(body, self.bill.paid.append)
            try:
                return wanted.model_validate(_object_in(reply), context=context)
            except ValidationError as error:
                first = error.errors()[0]
                problem = f"{'.'.join(map(str, first['loc'])) or 'answer'}: {first['msg']}"
            # Some chat templates refuse two user messages in a row.
            again = f"{messages[0]['content']}\n\nYour last answer was refused ({problem})."
            body["messages"] = [{"role": "system", "content": again}, messages[1]]
        raise JudgeError(f"no valid answer in {ANSWER_TRIES} tries ({problem})")


def _object_in(reply: str) -> object:
    """The last JSON object, since models add fences, and think aloud first."""
    found, end, decoder = None, 0, json.JSONDecoder()
    for opening in re.finditer(r'\{\s*"', reply):
        if opening.start() >= end:
            with suppress(ValueError, RecursionError):
                found, end = decoder.raw_decode(reply, opening.start())
    return found
