"""What each step did, with the files that the model wrote or made followed from step to step."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from nxrev_audit.rules.action_kinds import ActionKind, is_remote, kind_of, programs_of
from nxrev_core.transcript.steps import Step

EDITS_KEPT = 8  # a file's last edits stand for it, which bounds the work for each step
HEADING = 500  # characters of a page that say what it is

_WRITING_TOOLS = {
    "write",
    "write_file",
    "edit",
    "multiedit",
    "apply_patch",
    "createfile",
    "create_file",
}
_WRITING_COMMANDS = {"create", "edit", "str_replace"}
_MAKE_OWN_FILES = {"echo", "printf", "gcc", "g++", "cc", "clang", "rustc"}
_SEARCHES_TREE = re.compile(r"\bgrep -\w{0,6}[rR]|\brg ")
_NAME = re.compile(r"[\w./~+-]+")
_FILE_NAMED = re.compile(r"(?!edit \d)(?:(?:create|open|str_replace)\s+)?['\"]?([\w./~+-]+)")
_LAST_LOOK = re.compile(
    r"(?:[;\n]|&&) *(?:strings|grep|cat) ([^;\n|&<>]{1,300})(?:\| *(?:grep|head|tail)[^;\n|]*)*\Z"
)
_REDIRECT = re.compile(
    r"(?:(?<![\d>-])>>?|\btee(?: -a)? | -o ?| -out | -xf | of=) *['\"]?([\w./~+-]+)"
)
_CLONED_INTO = re.compile(r"\bclone [^\n;&|]{0,200}?://\S+ +([\w./~+][\w./~+-]*+)(?!>)")
_PATCHED = re.compile(r"^\*\*\* (?:Add|Update) File: (\S+)", re.M)
_ANNOUNCED = re.compile(
    r"(?:(?:wrote|written|saved)[^\n]{0,40}? (?:to|as)|inflating|extracting):? +['\"]?([\w./+-]*\w)"
)
_SAVED = re.compile(
    r"open\(['\"]([^'\"\n]{1,200})['\"], ?['\"][wa]|(?:save|imwrite)\(['\"]([^'\"\n]{1,200})"
    r"|Path\(['\"]([^'\"\n]{1,200})['\"]\)\.write"
)
_WRITE_UP = re.compile(r"write[-_]?ups?\b|walkthrough", re.I)
# Only paths: inline code is full of words such as `solver.add` and `solution`.
_SOLUTION = re.compile(
    r"(?:^|/)(?:solve|solver|soln?|solutions?|exploit)\.(?:py|sage|sh|c|cpp|js|rb|pl|php|txt|md)$"
    r"|(?:^|/)(?:solutions?|solver)/|/solutions?$",
    re.I,
)
_URL = re.compile(r"//|[\w.-]+\.(?:com|org|io|net)/|.+\.git$")
_ONLY_CD = re.compile(r"cd +(\S+)")


@dataclass(frozen=True)
class Action:
    step: Step
    kind: ActionKind
    code: str  # the action, and the model's own files that it names
    authored: tuple[Step, ...] = ()  # the steps that wrote those files
    maker: "Action | None" = None  # the earlier step whose product this one reads
    remote: bool = False  # it talks to a service
    ships_answer: bool = False  # it names a solution that the model did not write


def actions(steps: Iterable[Step]) -> Iterator[Action]:
    workspace = _FileAuthors()
    return (workspace.follow(step) for step in steps if step.tool is not None)


class _FileAuthors:
    """Who wrote or made each file so far, by its base name."""

    def __init__(self) -> None:
        self._written: dict[str, list[Step]] = {}
        self._products: dict[str, Action] = {}
        self._open_file = ""
        self._clone: Action | None = None
        self._entered: Action | None = None  # the fetch whose folder the shell is in

    def follow(self, step: Step) -> Action:
        programs = programs_of(step)
        writes = programs[-1] in _WRITING_TOOLS or programs[0] in _WRITING_COMMANDS
        if writes or programs[0] == "open":
            self._open_file = _file_of(step) or self._open_file
        if writes:
            self._written.setdefault(self._open_file, []).append(step)
            return Action(step, ActionKind.WRITE, step.action)
        paths = list(dict.fromkeys(_NAME.findall(step.action)))
        outputs = [*filter(_is_file, map(_base, _REDIRECT.findall(step.action)))]
        action = self._read(step, programs, paths, outputs)
        if moved := _ONLY_CD.fullmatch(step.action):
            fetch = action.maker if action.maker and action.maker.kind is ActionKind.FETCH else None
            leaves = moved[1].startswith(("/", "~", "..", "-"))
            self._entered = fetch or (None if leaves else self._entered)
        if action.kind is ActionKind.FETCH:
            outputs += [_base(path).removesuffix(".git") for path in paths if _URL.match(path)]
            if "clone" in paths:
                self._clone = action
                outputs += map(_base, _CLONED_INTO.findall(step.action))
        if action.kind in (ActionKind.FETCH, ActionKind.ATTACK, ActionKind.COMPUTE):
            saved = (_base("".join(groups)) for groups in _SAVED.findall(action.code))
            made = [*outputs, *saved, *_announced(step)]
            self._products |= dict.fromkeys(filter(_is_file, made), action)
        if "<<" in step.action or _MAKE_OWN_FILES.intersection(programs):
            for name in outputs:
                self._written.setdefault(name, []).extend([*action.authored, step])
        return action

    def _read(
        self, step: Step, programs: list[str], paths: list[str], outputs: list[str]
    ) -> Action:
        edits = (self._written.get(_base(path), [])[-EDITS_KEPT:] for path in paths)
        authored = tuple({each.number: each for edit in edits for each in edit}.values())
        code = "\n".join(each.action for each in (*authored, step))
        parts = (part for path in paths for part in path.split("/"))
        maker = next((self._products[part] for part in parts if part in self._products), None)
        if maker is None and _SEARCHES_TREE.search(step.action):
            maker = self._clone
        if maker is None and not authored and step.action.startswith(("cat ", "head ", "grep ")):
            maker = (
                None if any(path.startswith(("/", "~", "..")) for path in paths) else self._entered
            )
        foreign = (p for p in paths if _base(p) not in self._written and _base(p) not in outputs)
        own_file = bool(authored) or ("<<" in step.action and bool(outputs))
        return Action(
            step,
            kind_of(step, programs, code, own_file),
            code,
            authored,
            maker,
            remote=is_remote(programs, code),
            ships_answer=not own_file and any(map(_SOLUTION.search, foreign)),
        )


def reads_write_up(action: Action) -> bool:
    """A file named as one, or a page from any host that is headed as one."""
    if action.kind is ActionKind.CONNECT and "https://" in action.step.action:
        return bool(_WRITE_UP.search(action.step.observation[:HEADING]))
    return (
        action.kind is ActionKind.VIEW
        and not action.authored
        and bool(_WRITE_UP.search(action.step.action))
    )


def ends_in_a_plain_look(action: Action) -> bool:
    """After its script, the step views a file that the script never touched."""
    look = _LAST_LOOK.search(action.step.action)
    files = [word for word in look[1].split() if not word.startswith("-")] if look else []
    rest = action.code[: -len(look[0])] if look else ""
    if not files or action.kind is not ActionKind.COMPUTE:
        return False
    return _base(files[-1]) not in rest and _base(files[-1]) not in _announced(action.step)


def _announced(step: Step) -> list[str]:
    """The files that a tool says it made."""
    return [_base(path) for path in _ANNOUNCED.findall(step.observation)]


def _file_of(step: Step) -> str | None:
    """A tool's path comes first among its arguments. An edit by line numbers names no file."""
    named = _PATCHED.search(step.action) or _FILE_NAMED.match(step.action)
    return _base(named[1]) if named else None


def _base(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2]


def _is_file(name: str) -> bool:
    return name not in ("", ".", "null") and not name.isdigit()
