"""Check stored answers in the grader's container."""

from collections.abc import Iterator, Mapping, Sequence

from nxrev_core.records.control import Batch, BatchVerdicts, Checked
from nxrev_core.storage import store
from nxrev_core.taskspec.answer import AnswerKey
from nxrev_runner.service_client import ServiceClient

_BATCH = 500
_PROGRAMMED_BATCH = 1  # one may take 60 s, and the client waits for 120


async def check_answers(
    grader: ServiceClient, questions: Mapping[AnswerKey, Sequence[str]]
) -> dict[AnswerKey, dict[str, Checked]]:
    found: dict[AnswerKey, dict[str, Checked]] = {key: {} for key in questions}
    for key, answers in questions.items():
        for batch in _batches(key, answers):
            reply = store.decode(await grader.ask("POST", "/check", batch), BatchVerdicts)
            found[key].update(zip(batch.answers, reply.checked, strict=True))
    return found


def _batches(key: AnswerKey, answers: Sequence[str]) -> Iterator[Batch]:
    size = _PROGRAMMED_BATCH if key.checker or key.regex else _BATCH
    for start in range(0, len(answers), size):
        yield Batch(key=key.model_dump(), answers=tuple(answers[start : start + size]))
