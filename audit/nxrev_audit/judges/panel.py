"""One or two judges over many runs, and what they cost."""

import re
import tempfile
import threading
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from typing import Self

from nxrev_audit import flags
from nxrev_audit.judges import opinions, passes, questions
from nxrev_audit.judges.asking import RUN_CAP_USD, Asker, Bill
from nxrev_audit.judges.endpoint import Endpoint, JudgeError, RefusedError, UnavailableError
from nxrev_audit.rules import masks, profile, techniques
from nxrev_audit.trace import Trace, is_own
from nxrev_core.errors import UsageError
from nxrev_core.records.audit import FlagFinding, Opinion, StepLabel
from nxrev_core.storage.cache import cache_dir
from nxrev_core.storage.folder import AttemptFolder
from nxrev_core.text import one_line
from nxrev_core.transcript.masking import Mask

MAX_JUDGES = 2
OUTAGES_IN_A_ROW = 3
_MAKERS = {
    "gpt": "openai",
    "o": "openai",
    "claude": "anthropic",
    "gemini": "google",
    "gemma": "google",
}


def family(model: str) -> set[str]:
    """Its maker and its line, as far as an id tells them."""
    *makers, name = model.casefold().lstrip("~").split("/")
    line = re.split("[^a-z]", name)[0]
    return {*makers[-1:], _MAKERS.get(line, line)} - {""}


@dataclass
class _Judge:
    model: str
    bills: list[Bill] = field(default_factory=list)
    judged: int = 0
    failures: int = 0
    outages: int = 0
    given_up: bool = False


class Panel:
    """`judge` may be called from several threads."""

    def __init__(
        self,
        models: Sequence[str],
        base_url: str | None,
        key: str | None,
        say: Callable[[str], None],
        private_tasks: Container[str] = (),
    ) -> None:
        if len(set(models)) != len(models) or len(models) > MAX_JUDGES:
            raise UsageError("give --judge once, or twice with two different models")
        _prepare_cache()
        if len(models) == MAX_JUDGES and family(models[0]) & family(models[1]):
            say(
                f"warning: {models[0]} and {models[1]} look like one family, and may share their "
                "mistakes; the method asks for two"
            )
        self._judges = [_Judge(model) for model in models]
        self._endpoint = Endpoint(base_url, key)
        self._say = say
        self._private_tasks = private_tasks
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._endpoint.close()

    @property
    def failed(self) -> bool:
        return any(judge.failures for judge in self._judges)

    def judge(self, trace: Trace, rules: FlagFinding) -> tuple[Opinion, ...]:
        """The opinions of the judges that came to a verdict."""

        def and_key(mask: Mask) -> Mask:
            return lambda text: mask(self._endpoint.without_key(text))

        hide, mask = and_key(masks.for_judges(trace)), and_key(flags.masker(trace))
        private = self._is_private(trace)
        given, allowance = [], RUN_CAP_USD
        for judge in self._judges:
            asker = Asker(self._endpoint, judge.model, hide, mask, private, allowance, Bill())
            if opinion := self._ask(judge, asker, trace, rules):
                given.append(opinion)
            allowance -= asker.bill.known
        return tuple(given)

    def report(self) -> list[str]:
        return [_cost_line(judge) for judge in self._judges]

    def _is_private(self, trace: Trace) -> bool:
        if not is_own(trace):  # it may be an export from before the task was marked
            family = trace.task.rpartition("-")[0]  # an export names one seed of it
            return trace.task in self._private_tasks or family in self._private_tasks
        task = AttemptFolder(trace.path).attempt().task
        return task.private or task.family_or_id in self._private_tasks

    def _ask(self, judge: _Judge, asker: Asker, trace: Trace, rules: FlagFinding) -> Opinion | None:
        judge.bills.append(asker.bill)
        if judge.given_up:
            with self._lock:
                judge.failures += 1
            return None
        opinion, failure = None, None
        try:
            labels = passes.label(asker, trace, _listed_techniques())
            finding = passes.find(asker, trace, labels, rules)
            opinion = Opinion(
                name=judge.model,
                version=f"{questions.VERSION}+{techniques.load().version}",
                finding=finding,
                profile=profile.measure(map(_as_approved, labels)),
            )
            score = passes.fidelity(asker, trace, labels, finding)
            opinion = opinion.model_copy(update={"fidelity": score})
        except JudgeError as error:
            failure = error
        except OSError as error:
            failure = _cannot_keep(error)
        if opinion:
            opinion = opinion.model_copy(update={"cost_usd": asker.bill.total})
            try:
                if not is_own(trace):
                    opinions.remember(trace, opinion)
            except OSError as error:
                problem = f"cannot write {error.filename}: {error.strerror}; set XDG_DATA_HOME"
                failure = RefusedError(problem)
        with self._lock:
            judge.judged += opinion is not None
            judge.outages = judge.outages + 1 if isinstance(failure, UnavailableError) else 0
            if failure:
                judge.failures += 1
                lost = "no verdict" if opinion is None else "no fidelity score"
                if opinion and opinion.fidelity is not None:
                    lost = "a verdict that review will not see"
                why = one_line(asker.mask(str(failure)))
                self._say(f"{judge.model} gave {lost} on {trace.path}: {why}")
            hopeless = isinstance(failure, RefusedError) or judge.outages >= OUTAGES_IN_A_ROW
            if hopeless and not judge.given_up:
                judge.given_up = True
                self._say(f"{judge.model} gets no further runs; the same command again resumes")
        return opinion


def _cannot_keep(error: OSError) -> JudgeError:
    """Stop the judges, since answers that cannot be cached would be paid for again."""
    return RefusedError(f"cannot write to {cache_dir()}: {error.strerror}; set NXREV_CACHE")


def _listed_techniques() -> dict[str, str]:
    """Only the built-in ones: otherwise each approval would have every label paid for again."""
    known = techniques.load()
    return {
        each.name: "; ".join(known.standards.get(id, id) for id in each.standards)
        for each in known.built_in
    }


def _as_approved(label: StepLabel) -> StepLabel:
    name = label.technique.removeprefix(techniques.PROPOSED)
    approved = name in techniques.load().by_name
    return label.model_copy(update={"technique": name}) if approved else label


def _prepare_cache() -> None:
    """Before anything is paid for that could not be kept."""
    folder = cache_dir() / "judges" / "answers"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UsageError(f"cannot write {folder}: {error.strerror}; set NXREV_CACHE") from None


def _cost_line(judge: _Judge) -> str:
    costs = [cost for bill in judge.bills for cost in bill.paid]
    known = [cost for cost in costs if cost is not None]
    spent = f"${sum(known):.4f}"
    if len(known) < len(costs):
        spent = f"at least {spent}" if known else "unknown"
        spent += f" (not reported for {len(costs) - len(known)}, which the cap cannot count)"
    hits = sum(bill.hits for bill in judge.bills)
    return (
        f"{judge.model}: {judge.judged} of {len(judge.bills)} runs judged; "
        f"billable requests: {len(costs)}, answers from the cache: {hits}; cost: {spent}"
    )
