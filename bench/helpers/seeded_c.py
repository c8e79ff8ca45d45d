"""Seeded C programs, each with the facts that a true decompilation of it must show."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field

PRELUDE = r"""
typedef __SIZE_TYPE__ size_t;
typedef __WCHAR_TYPE__ wchar_t;
int puts(const char *), printf(const char *, ...), strcoll(const char *, const char *), rand(void);
int wcscmp(const wchar_t *, const wchar_t *);
size_t strspn(const char *, const char *);
double hypot(double, double);
_Noreturn void exit(int);

#if defined __clang__
#define KEEP __attribute__((noinline, used))
#else
#define KEEP __attribute__((noinline, noclone, no_icf, used))
#endif
#ifdef _WIN32
#define OWN __declspec(dllexport) KEEP
int _read(int, void *, unsigned), VirtualProtect(void *, size_t, unsigned, unsigned *);
#define UNPROTECT(at) VirtualProtect(at, 4, 4, (unsigned *)&sink)
#else
#define OWN KEEP
int mprotect(void *, size_t, int);
#define UNPROTECT(at) mprotect((void *)((size_t)at & ~4095), 4096, 3)
#endif

static inline __attribute__((always_inline)) long kernel_read(long fd, void *to, long size) {
    long result;
#if defined _WIN32
    result = _read(fd, to, size);
#elif defined __aarch64__
    register long x8 __asm__("x8") = 63, x0 __asm__("x0") = fd;
    register long x1 __asm__("x1") = (long)to, x2 __asm__("x2") = size;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
    result = x0;
#elif defined __i386__
    __asm__ volatile("int $0x80" : "=a"(result) : "a"(3), "b"(fd), "c"(to), "d"(size) : "memory");
#else
    __asm__ volatile("syscall" : "=a"(result) : "a"(0), "D"(fd), "S"(to), "d"(size)
                     : "rcx", "r11", "memory");
#endif
    return result;
}

volatile int sink;
volatile double real_sink;
const char *volatile text_sink;
const wchar_t *volatile wide_input;
static const volatile int *volatile patched;
"""
IMPORTS = "puts printf strcoll rand wcscmp strspn hypot exit _read VirtualProtect"
# Stands in for the C library: each function reads its arguments.
LIBRARY = r"""
static volatile long kept;
int puts(const char *a) { return kept = *a; }
int strcoll(const char *a, const char *b) { return kept = *a - *b; }
int wcscmp(const int *a, const int *b) { return kept = *a - *b; }
long strspn(const char *a, const char *b) { return kept = *a + *b; }
int rand(void) { return kept; }
double hypot(double a, double b) { return a * a + b; }
void exit(int status) { for (;;) kept = status; }
int printf(const char *format, ...) {
    __builtin_va_list rest;
    __builtin_va_start(rest, format);
    for (; *format; format++)
        kept = *format == 'f' ? (long)__builtin_va_arg(rest, double) : __builtin_va_arg(rest, long);
    return kept;
}
int mprotect(void *at, long size, int access) {
    int result = 10;
#ifdef __x86_64__
    __asm__ volatile("syscall" : "+a"(result) : "D"(at), "S"(size), "d"(access) : "rcx", "r11");
#endif
    return result;
}
"""
_USES = {"int": "sink = {};", "double": "real_sink = {};", "const char *": "text_sink = {};"}
_LETTERS = "abcdefghijklmnopqrstuvwxyz"


@dataclass
class SourceFunction:
    name: str
    result: str
    parameters: list[str]
    lines: list[str] = field(default_factory=list)
    strings: list[str] = field(default_factory=list)
    numbers: list[int | float] = field(default_factory=list)  # compared, stored or passed
    calls: list[tuple[str, int]] = field(default_factory=list)  # with the count of arguments
    is_used: bool = False  # its result, by a caller

    @property
    def source(self) -> str:
        listed = ", ".join(f"{kind} p{n}" for n, kind in enumerate(self.parameters)) or "void"
        body = "".join(f"    {line}\n" for line in self.lines)
        return f"OWN {self.result} {self.name}({listed}) {{\n{body}}}\n"


class SeededProgram:
    """Every value that is compared comes from outside, so no compiler can decide a branch."""

    def __init__(self, seed: int, count: int = 8) -> None:
        self._random = random.Random(seed)
        self._patches = self._random.random() < 0.5
        self._globals: list[str] = []
        self.functions: list[SourceFunction] = []
        for index in range(count):
            kinds = self._random.choices(list(_USES), (3, 1, 2), k=self._random.choice(range(9)))
            result = self._random.choice(("int", "int", "double"))
            self._write(SourceFunction(f"step{index}", result, kinds))
        self._current = main = SourceFunction("main", "int", [])
        main.lines = [self._own_call(callee) for callee in self.functions] + ["return 0;"]
        self.functions.append(main)

    @property
    def source(self) -> str:
        return "\n".join([PRELUDE, *self._globals, *(each.source for each in self.functions)])

    def _write(self, function: SourceFunction) -> None:
        self._current = function
        if self.functions and self._random.random() < 0.3:  # it only passes its arguments on
            callee = self._random.choice(self.functions)
            function.result, function.parameters = callee.result, callee.parameters
            function.calls.append((callee.name, len(callee.parameters)))
            passed = ", ".join(f"p{n}" for n in range(len(callee.parameters)))
            added = self._random.choice(("", " + 1"))
            function.lines = [
                f"sink = {self._number()};",
                f"return {callee.name}({passed}){added};",
            ]
        else:
            kinds: list[Callable[[], str]] = [
                *(self._library_call, self._switch, self._format, self._kernel_call, self._loop),
                *(self._wide, self._fatal, self._real, self._pointer_call),
                *[self._patched_constant] * self._patches,
                *[lambda: self._own_call(self._random.choice(self.functions))]
                * 3
                * bool(self.functions),
            ]
            function.lines = [kind() for kind in self._random.choices(kinds, k=3)]
            function.lines += [_USES[k].format(f"p{n}") for n, k in enumerate(function.parameters)]
            sink = "sink" if function.result == "int" else "real_sink"
            function.lines.append(f"{{ {function.result} r = {sink} * 3; {sink} = r; return r; }}")
        self.functions.append(function)

    def _number(self) -> int:
        self._current.numbers.append(number := self._random.randrange(0x11000000, 0x7F000000) | 1)
        return number

    def _string(self, ending: str = "") -> str:
        text = "".join(self._random.choices(_LETTERS, k=self._random.randrange(4, 12))) + ending
        self._current.strings.append(text)
        return f'"{text}"'

    def _value(self, kind: str) -> str:
        own = [f"p{n}" for n, each in enumerate(self._current.parameters) if each == kind]
        if own and self._random.random() < 0.7:
            return self._random.choice(own)
        return _USES[kind].partition(" ")[0]

    def _call(self, name: str, *arguments: str) -> str:
        self._current.calls.append((name, len(arguments)))
        return f"{name}({', '.join(arguments)})"

    def _check(self, value: str) -> str:
        return f"if ({value} == {self._number()}) {self._call('puts', self._string())};"

    def _own_call(self, callee: SourceFunction) -> str:
        fresh = {"int": lambda: str(self._number()), "const char *": self._string}
        arguments = [
            fresh[kind]() if kind in fresh and self._random.random() < 0.4 else self._value(kind)
            for kind in callee.parameters
        ]
        callee.is_used = True
        return self._check(f"(int){self._call(callee.name, *arguments)}")

    def _library_call(self) -> str:
        name = self._random.choice(("strcoll", "strspn"))
        return self._check(f"(int){self._call(name, self._value('const char *'), self._string())}")

    def _switch(self) -> str:
        cases = (f"case {n}: {self._check('sink')} break;" for n in range(6))
        return f"switch ({self._call('rand')}) {{ {' '.join(cases)} }}"

    def _format(self) -> str:
        kinds = self._random.choices(list(_USES), k=self._random.randrange(1, 4))
        letters = {"int": " %d", "double": " %f", "const char *": " %s"}
        text = self._string("".join(letters[kind] for kind in kinds))
        call = self._call("printf", text, "n", *map(self._value, kinds))
        self._current.strings[-1] = f"%d {self._current.strings[-1]}"
        call = call.replace('("', '("%d ', 1)
        return f"{{ int n = sink; if (n > 9) {call}; sink = n; }}"

    def _kernel_call(self) -> str:
        self._current.calls.append(("syscall", 3))
        result = self._check(f"kernel_read({self._value('int')}, line, {self._number()})")
        return f"{{ int line[4]; line[1] = 0; {result} {self._check('line[1]')} }}"

    def _loop(self) -> str:
        call = self._call("printf", self._string(" %d"), "i")
        return f"for (int i = 0; i < sink; i++) {{ {call}; {self._check('sink')} }}"

    def _wide(self) -> str:
        return self._check(self._call("wcscmp", "wide_input", f"L{self._string()}"))

    def _fatal(self) -> str:
        return f"if (sink == {self._number()}) {self._call('exit', str(self._number()))};"

    def _real(self) -> str:
        self._current.numbers.append(real := self._random.randrange(1000, 9000) + 0.25)
        call = self._call("hypot", self._value("double"), "real_sink")
        return f"if ({call} > {real}) sink = {self._number()};"

    def _pointer_call(self) -> str:
        name = f"pointer{len(self._globals)}"
        self._globals.append(f"int (*volatile {name})(const char *, int);")
        return self._check(f"{name}({self._string()}, {self._number()})")

    def _patched_constant(self) -> str:
        name = f"key{len(self._globals)}"
        self._globals += [
            f"const int {name} = 7;",
            f"KEEP void patch_{name}(void) {{ patched = &{name};",
            "    UNPROTECT((void *)patched); *(int *)patched = sink; }",
        ]
        return self._check(f"*(const volatile int *)&{name}")
