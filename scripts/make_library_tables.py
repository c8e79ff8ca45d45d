"""Write the decompiler's tables of prototypes and system calls, from the headers that zig ships.

Run it after a change of the pinned ziglang: .venv/bin/python scripts/make_library_tables.py
"""

import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import ziglang

from nxrev_ghidra.names import identifier

ZIG = Path(ziglang.__file__).parent
INCLUDE = ZIG / "lib/libc/include"
TABLES = Path(__file__).parents[1] / "ghidra_mcp/nxrev_ghidra/native/analysis/tables"
HEADING = "# Written by scripts/make_library_tables.py. Do not edit.\n"

STANDARD = "assert complex ctype errno fenv inttypes locale math setjmp signal stdio stdlib string"
STANDARD += " time wchar wctype fcntl malloc sys/stat"
LINUX = f"""{STANDARD} aio aliases gnu/libc-version gshadow sys/quota ttyent
argp argz arpa/inet dirent dlfcn envz err error execinfo fmtmsg fnmatch
fstab fts ftw getopt glob grp iconv ifaddrs langinfo libgen libintl link mcheck mntent monetary
mqueue net/if netdb netinet/ether nl_types obstack poll printf pthread pty pwd regex resolv sched
search semaphore shadow spawn stdbit stdio_ext strings syslog termios threads uchar ucontext ulimit
unistd utime utmp utmpx wordexp sys/auxv sys/epoll sys/eventfd sys/fanotify sys/file sys/fsuid
sys/inotify sys/io sys/ioctl sys/klog sys/mman sys/mount sys/msg sys/personality sys/pidfd sys/prctl
sys/ptrace sys/random sys/reboot sys/resource sys/select sys/sem sys/sendfile sys/shm sys/signalfd
sys/socket sys/statfs sys/statvfs sys/swap sys/sysinfo sys/sysmacros sys/time sys/timeb sys/timerfd
sys/times sys/timex sys/uio sys/utsname sys/wait sys/xattr"""
WINDOWS = f"""{STANDARD} conio direct io process winsock2 windows winternl wincrypt bcrypt shellapi
tlhelp32 psapi"""
LINUX_OPTIONS = "-target x86_64-linux-gnu -D_GNU_SOURCE -D__GLIBC_MINOR__=42"
LINUX_FOLDERS = "x86-linux-gnu generic-glibc x86-linux-any any-linux-any"
WINDOWS_OPTIONS = "-target x86_64-windows-gnu -DWIN32_LEAN_AND_MEAN -DNOGDI -D_UCRT"
WINDOWS_LIBRARIES = "kernel32 user32 advapi32 ntdll ws2_32 bcrypt ucrtbase-common"
SYSTEM_CALLS = (
    "x86-linux-any/asm/unistd_64.h",
    "x86-linux-any/asm/unistd_32.h",
    "aarch64-linux-any/asm/unistd_64.h",
)
# Where zig passes a further argument, for other processors, or neither source has the call.
KERNEL_ARGUMENTS = {"ptrace": 4, "rt_sigaction": 4, "rt_sigreturn": 0, "arch_prctl": 2}

# The decompiler's type: C's. Those that start with c_ have the platform's size. A typedef that is
# named here is not followed, since what it stands for differs between 32 and 64 bits.
SPELLINGS = {
    "void": "void",
    "bool": "_Bool, bool",
    "char": "char",
    "int1": "signed char",
    "uint1": "unsigned char",
    "int2": "short",
    "uint2": "unsigned short",
    "int4": "int",
    "uint4": "unsigned int, struct in_addr",
    "int8": "long long, __int64_t, __off64_t, __intmax_t, __loff_t",
    "uint8": "unsigned long long, __uint64_t, __uintmax_t, __dev_t",
    "c_long": "long",
    "c_ulong": "unsigned long",
    "size_t": "size_t",
    "ssize_t": "ssize_t, __ssize_t",
    "c_wchar": "wchar_t",
    "float4": "float",
    "float8": "double",
    "c_longdouble": "long double",
    "c_complexf": "_Complex float",
    "c_complex": "_Complex double",
    "xunknown8": "div_t, LARGE_INTEGER",
    "c_complexl": "_Complex long double",
    "c_ldiv": "ldiv_t",
    "c_lldiv": "lldiv_t, imaxdiv_t",
    "FILE": "FILE, __FILE",
    "void *": "__SOCKADDR_ARG, __CONST_SOCKADDR_ARG, union sigval",
}
TYPES = {name: ours for ours, names in SPELLINGS.items() for name in names.split(", ")}
NAMED = r"(?: (?:used|referenced))?(?: (\w+))? '([^']*)'"  # a declaration's name and type


@dataclass(frozen=True)
class HeaderFunction:
    result: str
    parameters: tuple[str, ...]
    returns: bool


def syntax_tree(headers: str, options: str, folders: str) -> str:
    search = [ZIG / "lib/include", *(INCLUDE / folder for folder in folders.split())]
    command = [ZIG / "zig", "clang", *options.split(), *(f"-isystem{each}" for each in search)]
    command += [
        "-nostdinc",
        "-fno-builtin",
        "-w",
        "-fsyntax-only",
        "-Xclang",
        "-ast-dump",
        "-x",
        "c",
        "-",
    ]
    source = "".join(f"#include <{header}.h>\n" for header in headers.split())
    return subprocess.check_output(command, input=source, text=True)


def translate(written: str, typedefs: dict[str, str]) -> str | None:
    """None for a type that the decompiler cannot pass by value."""
    written = re.sub(r"\b(const|volatile|restrict|__unaligned)\b", "", written).strip()
    if "(" in written or "[" in written:
        return "void *"
    base, stars = written.rstrip("* "), "*" * written.count("*")
    if base in TYPES or base.startswith("enum "):
        ours: str | None = TYPES.get(base, "int4")
    else:
        ours = translate(typedefs[base], typedefs) if typedefs.get(base, base) != base else None
    if ours is None:
        return f"void {stars}" if stars else None
    return (ours if ours.endswith("*") else f"{ours.strip()} ") + stars


def functions(tree: str) -> Iterator[tuple[str, HeaderFunction]]:
    typedefs = dict(re.findall(rf"(?m)^\|-TypedefDecl .*?:\d+{NAMED}", tree))
    for node in re.split(r"\n[|`]-", tree):
        head = re.match(rf"FunctionDecl .*?:\d+{NAMED}(.*)", node)
        if not head or "static" in head[3] or "(" not in head[2]:
            continue
        result = head[2].partition("(")[0] if not re.match(r"[^(]*\(\*", head[2]) else "void *"
        given = re.findall(rf"(?m)^[| ] [|`]-ParmVarDecl .*?:\d+{NAMED}", node)
        kinds = [translate(kind, typedefs) for _, kind in [("", result), *given]]
        if None in kinds:
            continue
        names = [
            identifier(name.strip("_") or f"param_{n}") for n, (name, _) in enumerate(given, 1)
        ]
        parameters = [f"{kind}{name}" for kind, name in zip(kinds[1:], names, strict=True)]
        parameters += ["..."] * bool(re.search(r"\.\.\.\)( __attribute__.*)?$", head[2]))
        returns = not re.search(r"\(\(noreturn\)\)$", head[2]) and "NoReturnAttr" not in node
        yield head[1], HeaderFunction(str(kinds[0]), tuple(parameters), returns)


def write_prototypes(name: str, found: dict[str, HeaderFunction]) -> None:
    groups = defaultdict(list)
    for function_name, function in sorted(found.items()):
        groups[function].append(function_name)
    lines = [
        f"{'noreturn ' * (not f.returns)}{f.result}{'|'.join(names)}"
        f"({', '.join(f.parameters) or 'void'})\n"
        for f, names in groups.items()
    ]
    (TABLES / name).write_text(HEADING + "".join(lines))


def argument_counts(name: str, linux: dict[str, HeaderFunction], calls: str) -> tuple[int, int]:
    """In 64-bit and 32-bit code. The kernel may take more than the C function of its name."""
    used = [int(count) for count in re.findall(rf"syscall(\d)\(\s*\.{name}\b", calls)]
    function = linux.get(name)
    if name in KERNEL_ARGUMENTS:
        return (KERNEL_ARGUMENTS[name],) * 2
    if function is None or "..." in function.parameters:
        return (max(used, default=6),) * 2
    count = max(len(function.parameters), min(used, default=0))
    halves = sum(bool(re.match(r"u?int8 \w", each)) for each in function.parameters)
    return min(count, 6), min(count + halves, 6)


def write_system_calls(linux: dict[str, HeaderFunction]) -> None:
    numbers = [
        dict(re.findall(r"#define __NR_(\w+) (\d+)", (INCLUDE / header).read_text()))
        for header in SYSTEM_CALLS
    ]
    calls = (ZIG / "lib/std/os/linux.zig").read_text()
    lines = ["# name, arguments in 64 and in 32 bits, number on x86-64, x86 and AArch64\n"]
    for name in sorted(set().union(*numbers)):
        row = [name, *argument_counts(name, linux, calls), *(n.get(name, "-") for n in numbers)]
        lines.append(" ".join(map(str, row)) + "\n")
    (TABLES / "system_calls.txt").write_text(HEADING + "".join(lines))


def main() -> None:
    linux: dict[str, HeaderFunction] = {}
    for options in (f"{LINUX_OPTIONS} -O2 -D_FORTIFY_SOURCE=2", LINUX_OPTIONS):
        linux |= functions(syntax_tree(LINUX, options, LINUX_FOLDERS))
    # A name with two more underscores is found by the plain one.
    linux = {
        name: function
        for name, function in linux.items()
        if not name.endswith(("_alias", "_warn")) and not (name[:2] == "__" and name[2:] in linux)
    }
    write_prototypes("linux.txt", linux)
    write_system_calls(linux)

    exports = ZIG / "lib/libc/mingw/lib-common"
    lists = [file for name in WINDOWS_LIBRARIES.split() for file in exports.glob(f"{name}.def*")]
    exported = {word for file in lists for word in re.findall(r"\w+", file.read_text())}
    windows = functions(syntax_tree(WINDOWS, WINDOWS_OPTIONS, "any-windows-any"))
    write_prototypes("windows.txt", {name: f for name, f in windows if name in exported})


if __name__ == "__main__":
    main()
