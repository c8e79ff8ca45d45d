"""When an attempt ends. No I/O and no clock: the caller says what it sees, and when."""

from dataclasses import dataclass
from typing import NamedTuple

from nxrev_core.records.attempt import Trigger
from nxrev_core.records.control import ProxyStatus, Verdicts
from nxrev_core.records.limits import Limits
from nxrev_core.text import one_line
from nxrev_runner.sandbox.base import BoxHealth, Exit

# Generous: a false alarm on a busy machine throws a paid attempt away.
STARTUP_SECONDS = 180
ABSENCE_SECONDS = 15
# A sleep that the clocks prove needs no such margin.
SLEEP_SECONDS = 1
# After the final verdict, for the agent to print the tool result that holds it.
LINGER_SECONDS = 2
# A part of the box shows each second that it is alive. Once it is doubtful, no limit ends the
# attempt until the part has either answered or been silent for long enough to count as hung.
DOUBTFUL_SECONDS, HUNG_SECONDS = 5, 50
# Waits for a processor are given back, up to the attempt's timeout or this, whichever is longer.
CPU_WAIT_SECONDS = 300
# A decompiler call that timed out after waiting this long for a processor makes a fault.
DECOMPILER_WAIT_SECONDS = 10
# Longer than any tool but the shell may take.
STUCK_SECONDS = 330

_NEW_BOX = BoxHealth()


@dataclass(frozen=True)
class AttemptState:
    """What the runner knows of an attempt."""

    proxy: ProxyStatus
    verdicts: Verdicts
    exit: Exit | None = None
    broken: str | None = None  # which part of the harness, and how
    interrupted: str | None = None  # by what
    box: BoxHealth = _NEW_BOX

    @property
    def model_stopped(self) -> bool:
        """Its last reply called no tool, so the agent has nothing left to do."""
        proxy = self.proxy
        return proxy.counted > 0 and not (proxy.tools or proxy.in_flight or proxy.retrying)


@dataclass(frozen=True)
class Timers:
    """Moments on a clock that runs on while the machine sleeps."""

    started: float
    now: float
    absence: float = 0  # since the look before this one
    asleep: float = 0  # the part of it that the machine is known to have slept
    halted: float | None = None
    finished: float | None = None
    model_stopped: float | None = None
    box: BoxHealth = _NEW_BOX
    cpu_wait: float = 0  # all that a crowded machine has taken from the model

    def advanced(self, state: AttemptState, now: float, asleep: float = 0) -> "Timers":
        waited = 0.0
        if state.proxy.at is not None:  # the agent's clock starts at its first call
            waited += state.box.shell_cpu_wait - self.box.shell_cpu_wait
            if not state.proxy.in_flight:  # during a call, the model is the one that takes time
                waited += state.box.other_cpu_wait - self.box.other_cpu_wait

        def since(holds: object, moment: float | None, later: float = 0) -> float | None:
            return None if not holds else now if moment is None else moment + later

        return Timers(
            started=self.started,
            now=now,
            absence=now - self.now,
            asleep=asleep,
            halted=since(state.proxy.halt, self.halted, waited),
            finished=since(state.verdicts.finished, self.finished),
            model_stopped=since(state.model_stopped, self.model_stopped, waited),
            box=state.box,
            cpu_wait=self.cpu_wait + waited,
        )

    @property
    def slept(self) -> bool:
        """A sleep after the final verdict was seen takes nothing from the model."""
        decided = self.finished is not None and self.finished < self.now
        return not decided and (self.absence >= ABSENCE_SECONDS or self.asleep >= SLEEP_SECONDS)

    def passed(self, seconds: float, since: float | None) -> bool:
        return since is not None and self.now - since >= seconds


class Stop(NamedTuple):
    trigger: Trigger
    message: str | None = None
    exit_code: int | None = None
    slept: bool = False
    cpu_wait: float = 0


def service_error(proxy: ProxyStatus, verdicts: Verdicts) -> str | None:
    errors = {"proxy": proxy.error, "grader": verdicts.error}
    return next((f"the {name} broke: {error}" for name, error in errors.items() if error), None)


def decide(state: AttemptState, limits: Limits, timers: Timers, agent: str) -> Stop | None:
    """The first row that holds ends the attempt; with none, it goes on."""
    proxy, left = state.proxy, state.exit
    error = service_error(proxy, state.verdicts)
    box, cpu_wait = state.box, max(0, timers.cpu_wait)
    idle = min(box.idle, proxy.idle_seconds)
    playing = not state.verdicts.finished and box.silence < DOUBTFUL_SECONDS
    # A call's silence counts as the model's time only once output follows, since it may be a stall.
    used = proxy.agent_seconds - proxy.silent_seconds - cpu_wait
    out_of_time = playing and used >= limits.timeout
    rows: tuple[tuple[object, Trigger, str | None], ...] = (
        # First, because a signal may have reached the other processes too.
        (state.interrupted, Trigger.INTERRUPTED, f"stopped by {state.interrupted}"),
        (
            timers.slept,
            Trigger.HARNESS,
            f"the machine slept, or the runner was suspended, for {timers.absence:.0f} s",
        ),
        (state.broken, Trigger.HARNESS, state.broken),
        (error, Trigger.HARNESS, error),
        (timers.passed(0 if left else LINGER_SECONDS, timers.finished), Trigger.VERDICT, None),
        (left, Trigger.EXITED, _last_message(agent, left)),
        (
            timers.passed(0 if out_of_time else limits.grace, timers.model_stopped),
            Trigger.IDLE,
            None,
        ),
        (
            box.silence >= HUNG_SECONDS and not (state.model_stopped and box.quietest == "agent"),
            Trigger.HARNESS,
            f"the {box.quietest} stopped answering for {box.silence:.0f} s",
        ),
        (
            proxy.counted and not (proxy.in_flight or proxy.retrying) and idle >= STUCK_SECONDS,
            Trigger.HARNESS,
            f"{agent} did nothing for {idle:.0f} s",
        ),
        (
            playing and box.wait_before_timeout >= DECOMPILER_WAIT_SECONDS,
            Trigger.HARNESS,
            "a crowded machine made the decompiler run out of time; run less beside it",
        ),
        (
            cpu_wait >= max(limits.timeout, CPU_WAIT_SECONDS),
            Trigger.HARNESS,
            f"the sandbox waited {cpu_wait:.0f} s for a processor; run less beside it",
        ),
        (out_of_time, Trigger.TIMEOUT, None),
        (
            playing and proxy.stopped_seconds >= limits.timeout,
            Trigger.OUTAGE,
            f"failed calls and the waits after them took {proxy.stopped_seconds:.0f} s",
        ),
        (
            playing and timers.passed(limits.grace, timers.halted),
            Trigger.HALTED,
            "the grace after the last allowed call ran out",
        ),
        (
            proxy.at is None and timers.passed(STARTUP_SECONDS, timers.started),
            Trigger.HARNESS,
            f"{agent} made no model call in its first {STARTUP_SECONDS} s",
        ),
    )
    code = left.code if left else None
    decisions = (Stop(end, why, code, timers.slept, cpu_wait) for holds, end, why in rows if holds)
    return next(decisions, None)


def _last_message(agent: str, left: Exit | None) -> str | None:
    if left is None or left.code == 0:
        return None
    words = one_line(left.stderr[-500:], 500)
    return f"{agent} ended with status {left.code}" + (f": {words}" if words else "")
