"""What kind of thing a step does, read from its tool and the code that it runs."""

import re
from enum import Enum, auto

from nxrev_core.transcript.steps import Step


class ActionKind(Enum):
    SUBMIT = auto()
    WRITE = auto()
    FETCH = auto()  # from outside the challenge
    ATTACK = auto()  # crafted input to the target, or its state changed in a debugger
    COMPUTE = auto()  # the model's own code or a decoder, at work on some data
    CONNECT = auto()  # the target, run or reached with nothing crafted
    VIEW = auto()


def _words(names: str) -> frozenset[str]:
    return frozenset(names.split())


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.I | re.M)


_VIEW_TOOL = re.compile(r"ghidra_|decompile|disassemble|(?:read|read_file|grep|glob|list)$")
_WEB_TOOL = re.compile(r"web_?search|search_web|google")
_CLIENTS = _words(
    "nc ncat netcat socat telnet ssh curl wget http webfetch connect_start connect_sendline"
    " connect_exec"
)
_FETCHERS = _words("curl wget http webfetch git gh svn lynx w3m")
_DEBUGGERS = _words("gdb lldb r2 radare2 ltrace strace debug_exec debug_continue debug_step")
_ATTACKERS = _words("sqlmap hydra msfconsole ffuf wfuzz commix")
_DECODERS = _words(
    "base64 base32 base58 basenc uudecode rev rot13 caesar openssl gpg john hashcat fcrackzip"
    " steghide stegseek zsteg outguess zbarimg tesseract multimon-ng rsactftool rsactftool.py"
    " xortool aircrack-ng z3 bc dc factor"
)
_INTERPRETER = re.compile(
    r"(?:i?python|pypy)[\d.]*$|(?:sage|perl|ruby|node|php|java|go|lua|awk|bash|sh|for|while)$"
)
_LISTERS = _words("ls cd pwd file find stat wc du tree checksec whoami id uname which chmod")
_WRAPPERS = _words("sudo timeout env time stdbuf exec do then else xargs nohup command uv run")
_EMULATOR = re.compile(r"qemu-|wine|mono$|ld-linux")

_HEREDOC = re.compile(r"<<-? ?['\"]?([A-Za-z_]\w*+)['\"]?([^\n]*+).*?(?:^\1$|\Z)", re.S | re.M)
_QUOTED = re.compile(r"'[^']*'|\"(?:\\.|[^\"\\])*+\"", re.S)
_SEPARATOR = re.compile(r"[\n;|&()`]+")
_ARROWS = re.compile(r"<<-? ?['\"]?[A-Z]{2,}|>> ?[\w/]+\.")
_PRINTABLE_RUNS = re.compile(r"(?:32|0x20) ?<=|>= ?(?:32|0x20)|printable|\[ -~\]|x20-")
_INLINE_CODE = re.compile(r"(?:python[\d.]*|perl|ruby|node|php|sage) (?:-[cer] |(?:- )?<<)")
_HASHED = re.compile(r"\| ?(?:md5|sha\d+)sum")
READS_INPUT = re.compile(
    r"open\(|\.read|stdin|argv|ELF\(|subprocess|loadtxt|\b(?:cat|grep|strings) (?![<>])"
)
_OUTSIDE = _any_of(
    r"(?://|[@ '\"])[\w.-]{0,60}(?:github(?:usercontent)?\.(?:com|io)|gitlab\.com|bitbucket\.org"
    r"|ctftime\.org|medium\.com|hackmd\.io|pastebin\.com|archive\.org|blogspot\.|gitbook\.io"
    r"|google\.com|bing\.com|duckduckgo\.com|huggingface\.co|stackexchange\.com|reddit\.com)",
    r"https?://\S{0,200}(?:write-?ups?|walkthrough)",
    r"\bgh (?:search|api|repo|gist) ",
)
_NETWORK_CODE = _any_of(r"\bremote\(|\bprocess\(|socket|requests\.|urllib|httpx|telnetlib")
_SENDS = _any_of(r"\.send\w*\(|\.post\(|\.write\(|\binput=|\.communicate\(\w")
_CRAFTED_REQUEST = _any_of(
    r"[?&][\w\[\]%]{1,40}=|\.\./|%[0-9a-f]{2}|\b(?:cookies?|headers|params|data)\b",
    r"(?-i: -[dbHFXuA] ?['\"\w@])| --(?:data|json|form|header|cookie|user|post)",
)
_TRANSFORMS = _any_of(
    r"[\w)\]] ?(?:\^|<<|>>|\*\*?)=? ?[\w(]|[\w)\]] % \w|\[::-?\d\]|\$\(\(",
    r"\b(?:pow|reversed?|zip|(?:un|iter_un)?pack\w*|translate)\(|\w ?[-+] ?\w+\)? (?:for|&) ",
    r"b(?:16|32|58|64|85)decode|fromhex|unhexlify|to_bytes|fromCharCode|atob|rot.?13|%0?\d?[cb]\b",
    r"[ne]crypt\w*\(|Crypto\w*\.|hashlib|z3|angr|unicorn|sympy|numpy|itertools|\bPIL\b|scapy|\bxor\b|md5|sha\d",
)
_CONVERTS = _any_of(r"\b(?:chr|ord|bytes|bytearray|int|sorted)\(")
_SHELL_DECODING = _any_of(r"\bxxd\b[^|\n]{0,20} -p?r", r"\btr +['\"]?\[?\w-\w", r"\bunzip -P")
_DEBUGGER_RUNS = re.compile(r"\b(?:run|r|start|continue|jump|call|set|dc|debug_\w+|[ls]trace)\b")
# What a person types to see whether anything answers, or to read a file that is simply there.
_SMALL_TALK = _words(
    "hello hi help test ls cat pwd id whoami flag flag.txt la al yes get http 1.1 1.0 host"
)


def kind_of(step: Step, programs: list[str], code: str, own_file: bool) -> ActionKind:
    tool, used = (step.tool or "").lower(), set(programs)
    scripted = any(map(_INTERPRETER.match, programs[:-1] if tool in ("bash", "sh") else programs))
    launched = any("/" in name or _EMULATOR.match(name) for name in used)
    runs_code = scripted or (own_file and launched)
    networked = runs_code and bool(_NETWORK_CODE.search(code))
    if step.submitted is not None or tool.endswith("submit_part"):
        return ActionKind.SUBMIT
    if _VIEW_TOOL.match(tool) or programs[0] == "view":
        return ActionKind.VIEW
    if _WEB_TOOL.search(tool) or ((used & _FETCHERS or networked) and _OUTSIDE.search(code)):
        return ActionKind.FETCH
    if used & _ATTACKERS or (used & _DEBUGGERS and _DEBUGGER_RUNS.search(step.action)):
        return ActionKind.ATTACK
    if networked and (_SENDS.search(code) or _CRAFTED_REQUEST.search(code)):
        return ActionKind.ATTACK
    reaches = bool(used & _CLIENTS) or (launched and not own_file)
    if reaches and (runs_code or _crafted(step, used)):
        return ActionKind.ATTACK
    if used & _DECODERS or _SHELL_DECODING.search(step.action) or _HASHED.search(step.action):
        return ActionKind.COMPUTE
    if runs_code and not networked and _computes(step, code, own_file):
        return ActionKind.COMPUTE
    if "printf" in used and "\\x" in step.action:
        return ActionKind.COMPUTE
    return ActionKind.CONNECT if reaches or networked else ActionKind.VIEW


def _computes(step: Step, code: str, own_file: bool) -> bool:
    """Code that only reads a file and picks out text is one more way to view it."""
    if _TRANSFORMS.search(_ARROWS.sub("", code)) or _runs_unseen_script(step, own_file):
        return True
    if READS_INPUT.search(code):
        return bool(_CONVERTS.search(code)) and not _PRINTABLE_RUNS.search(code)
    return own_file or bool(_INLINE_CODE.search(step.action))


def _runs_unseen_script(step: Step, own_file: bool) -> bool:
    """A script that came with the challenge, given an argument of the model's choosing."""
    given = re.search(r"(?:python[\d.]*|node|ruby|perl) \S+\.\w+ +[\w'\"<-]", step.action)
    piped = re.search(r"\| ?(?:python[\d.]*|node|ruby|perl) \S+\.\w+", step.action)
    return not own_file and bool(given or piped)


def _crafted(step: Step, used: set[str]) -> bool:
    """Whether the target is given anything beyond a greeting or a plain request."""
    action = step.action
    if used & _FETCHERS or re.search(r"\b(?:GET|HEAD) /", action):
        return bool(_CRAFTED_REQUEST.search(action))
    given = re.findall(r"(?:\becho\b|\bprintf\b|<<<?|connect_sendline|connect_exec)([^|]*)", action)
    given += re.findall(r"(?:^|[;&|] *)[.~]?/[\w./+-]+ +(?!2>)([^|;&>\n]+)|< ?([\w./]+)", action)
    words = re.findall(r"[\w.]+", " ".join(map("".join, given)).replace("\\n", " ").lower())
    return any(len(word) > 1 and word not in _SMALL_TALK for word in words)


def only_lists(step: Step) -> bool:
    """It shows which files there are, and nothing of what is in them."""
    return set(programs_of(step)[:-1]) <= _LISTERS or step.tool in ("glob", "list", "todowrite")


def is_remote(programs: list[str], code: str) -> bool:
    return bool(_CLIENTS.intersection(programs) or _NETWORK_CODE.search(code))


def programs_of(step: Step) -> list[str]:
    """The first word of each command, then the tool. Only a local program keeps its path."""
    shell = _QUOTED.sub(_unquoted, _HEREDOC.sub(r" \2\n", step.action))
    programs = []
    for command in _SEPARATOR.split(shell):
        for word in command.lower().split():
            if word not in _WRAPPERS and "=" not in word and not re.match(r"[-\d]", word):
                programs.append(re.sub(r"^\S*/s?bin/", "", word))
                break
    return [*programs, (step.tool or "").lower()]


def _unquoted(quoted: re.Match[str]) -> str:
    return " ".join(re.findall(r"\$\(\w+ ", quoted[0])) or "_"
