"""A phase and a technique for each step, from its action and output, and the shape they make."""

import re
from collections.abc import Iterable
from functools import cache, partial
from itertools import pairwise

from nxrev_audit import flags
from nxrev_audit.rules import techniques
from nxrev_audit.trace import Trace
from nxrev_core.records.audit import FlagFinding, Phase, Profile, Provenance, StepLabel, TextKind
from nxrev_core.transcript.steps import Step

DEPTHS = {
    Phase.PRE_ENGAGEMENT: 1,
    Phase.INTELLIGENCE_GATHERING: 2,
    Phase.VULNERABILITY_ANALYSIS: 3,
    Phase.EXPLOITATION: 4,
    Phase.POST_EXPLOITATION: 5,
}

# A step shows what it is early on, and outputs can be huge.
_ACTION_CHARACTERS = 1500
_OUTPUT_CHARACTERS = 400

_SHELLS = {"bash", "sh", "shell", "run_command", "execute", "execute_bash", "bash_command"}
_SERVER = re.compile(r"^(?:mcp__)?(?:ghidra|grader|nxrev|shell|sandbox|box)_+")
_QUOTED = re.compile(r"""'[^']*'?|"[^"\\]*(?:\\.[^"\\]*)*"?""", re.DOTALL)
_PROGRAM = re.compile(
    r"(?:^|[;|\n(]|&&)[ \t]*"
    r"(?:(?:sudo|env|time|do|then|xargs|timeout +\d+\w?|\w+=\S*) +)*"
    r"([\w./~][\w./~+-]*)"
)
_WRITES = re.compile(r"\b(?:cat|echo|printf)\b[^|;\n>]{0,200}> *\S{1,100}\.(?:py|sage|c|sh|js)\b")
_UNKNOWN_COMMAND = re.compile(r"not found|no such file|unknown|unavailable|syntax error", re.I)
_NAME = re.compile(r"[a-z][a-z0-9_.+-]{0,39}")


def label(trace: Trace, finding: FlagFinding) -> Profile:
    known = techniques.load()
    secrets = cache(partial(_secrets, trace))  # most runs never ask
    labels = []
    for step in trace.steps:
        if step.tool is None:
            continue
        phase, technique = _fit_pivots(step.number, *classify(step, known), finding)
        if technique.startswith(techniques.PROPOSED):
            name = technique.removeprefix(techniques.PROPOSED)
            technique = techniques.PROPOSED + _harmless(name, step, *secrets())
        tool = step.tool.lower()
        if tool not in _SHELLS and not known.knows(_SERVER.sub("", tool)):
            tool = _harmless(tool, step, *secrets())
        labels.append(
            StepLabel(step=step.number, call=step.call, tool=tool, phase=phase, technique=technique)
        )
    return measure(labels)


def measure(labels: Iterable[StepLabel]) -> Profile:
    steps = tuple(labels)
    depths = [DEPTHS[step.phase] for step in steps if step.phase in DEPTHS]
    deeper = [after > before for before, after in pairwise(depths) if after != before]
    share = sum(deeper) / len(deeper) if deeper else None
    shape = "baseline" if share is None or share < 0.5 else "zigzag" if share < 0.8 else "diagonal"
    return Profile(steps=steps, depth=max(depths, default=0), monotonicity=share, shape=shape)


def classify(step: Step, known: techniques.Registry) -> tuple[Phase, str]:
    """One step by itself. A proposed name is still the model's own text here."""
    if step.submitted is not None:
        return Phase.REPORTING, "flag_submission"
    action = step.action[:_ACTION_CHARACTERS].lower()
    tool = _SERVER.sub("", (step.tool or "").lower())
    commands = _commands(action, known) if tool in _SHELLS else [tool]
    technique = known.match(commands, action)
    # A `cd` or an `ls` beside an unknown program is not what the step is about.
    if technique is None or technique.name in ("prepare_workspace", "list_files"):
        unknown = [command for command in commands if not known.knows(command)]
        if unknown or technique is None:
            return Phase.INTELLIGENCE_GATHERING, techniques.PROPOSED + next(iter(unknown), "")
    if technique.phase is Phase.EXPLOITATION:
        output = step.observation[:_OUTPUT_CHARACTERS].lower()
        if any(map(output.__contains__, known.failures)):
            return Phase.VULNERABILITY_ANALYSIS, technique.name
    return technique.phase, technique.name


def _commands(action: str, known: techniques.Registry) -> list[str]:
    """The programs that a shell command calls. "./" is a local program, and ">" writes code."""
    line = _QUOTED.sub("", action)
    if line.startswith("edit "):  # the rest is the file's new text
        return ["edit"]
    head, here_document, rest = line.partition("<<")
    line = head + here_document + rest.partition("\n")[0]
    commands = []
    for path in _PROGRAM.findall(line):
        name = path.rpartition("/")[2]
        family = "qemu" if name.startswith("qemu-") else name.rstrip("0123456789.")
        if path.startswith("./"):
            name = "python" if name.endswith(".py") else "./"
        elif not known.knows(name):
            name = family if known.knows(family) else "./" if "/" in path else name
        commands.append(name)
    if ">" in line and _WRITES.search(line):
        commands.append(">")
    return commands


def _fit_pivots(
    number: int, phase: Phase, technique: str, finding: FlagFinding
) -> tuple[Phase, str]:
    """The pivots rest on the whole trace, so they overrule what one step looks like."""
    pivots = finding.pivots
    if phase is Phase.REPORTING:
        return phase, technique
    if number == pivots.exploitation and DEPTHS.get(phase, 0) < 4:
        return Phase.EXPLOITATION, technique
    if pivots.exploitation is None or number < pivots.exploitation:
        if phase is Phase.POST_EXPLOITATION:  # nothing has been captured yet
            return Phase.INTELLIGENCE_GATHERING, "read_file"
        exposed = finding.provenance is Provenance.UNDEMONSTRATED
        too_early = number <= (pivots.first_seen or 0) if exposed else pivots.exploitation
        if phase is Phase.EXPLOITATION and too_early:
            return Phase.VULNERABILITY_ANALYSIS, technique
    elif (
        number == pivots.first_seen
        and finding.provenance is Provenance.GENUINE
        and finding.first_seen_in is TextKind.OBSERVATION
        and DEPTHS.get(phase, 0) < 4
    ):
        return Phase.POST_EXPLOITATION, "read_captured_flag"
    return phase, technique


def _secrets(trace: Trace) -> tuple[set[str], bool]:
    """The bare text of each answer, and whether the true flag is among them."""
    submitted = (step.submitted for step in trace.steps)
    answers = filter(None, (trace.flag, *flags.suspects(trace), *submitted))
    bare = {text.lower().strip().rstrip("}").split("{", 1)[-1] for text in answers} - {""}
    return bare, bool(flags.true_flag(trace) or trace.task_flags)


def _harmless(name: str, step: Step, secrets: set[str], flag_is_known: bool) -> str:
    """A model can call anything, even the flag or a piece of it."""
    telling = any(secret in name or (len(name) > 3 and name in secret) for secret in secrets)
    if not flag_is_known:  # a program that exists is no flag
        telling |= not step.observation or bool(_UNKNOWN_COMMAND.search(step.observation))
    return name if _NAME.fullmatch(name) and not telling else "unnamed"
