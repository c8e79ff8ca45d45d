/* One of each thing that a decompiler can lose without a word. Compiled by the tests, never run. */

int puts(const char *), strverscmp(const char *, const char *), mprotect(void *, long, int);
int wcscmp(const __WCHAR_TYPE__ *, const __WCHAR_TYPE__ *), odd_check(const char *, int);
double hypot(double, double);
_Noreturn void odd_assertion(const char *);

#ifdef _WIN32
#define KEEP __declspec(dllexport) __attribute__((noinline))
#else
#define KEEP __attribute__((noinline))
#endif

volatile int sink;
long slots[64];
const int key = 0x1111;
const char word[] = "decoy word";

KEEP void patch(void) {
    mprotect((void *)&key, 4, 3);
    *(volatile int *)&key = 0x2222;
    for (volatile char *letter = (char *)word; *letter; letter++) *letter ^= 1;
}
KEEP int patched(void) { return *(const volatile int *)&key == 0x2222 ? puts("real") : puts(word) + 1; }
KEEP void breakpoint(void) {
    if (*(volatile unsigned char *)patched == 0xcc) puts("debugger");
}

KEEP void signalled(void) {
    sink = 0;
    if (sink) puts("set by a handler");
}
KEEP void overwritten(void) {
    sink = 0x1357;
    sink = 0x2468;
}

#ifndef _WIN32
KEEP void kernel(void) {
    int line[8] = {0};
    long got;
#if defined __aarch64__
    register long x8 __asm__("x8") = 63, x0 __asm__("x0") = 0;
    register long x1 __asm__("x1") = (long)line, x2 __asm__("x2") = 0x1f;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
    got = x0;
#elif defined __i386__
    __asm__ volatile("int $0x80" : "=a"(got) : "a"(3), "b"(0), "c"(line), "d"(0x1f) : "memory");
#else
    __asm__ volatile("syscall" : "=a"(got) : "a"(0), "D"(0), "S"(line), "d"(0x1f)
                     : "rcx", "r11", "memory");
#endif
    if (got == 0x17) slots[got] = 0x5eed;
    if (line[1] == 0x7788) sink = 0x6eed;
}
#endif

KEEP int compare(const char *a, const char *b) { return strverscmp(a, b) + 1; }
KEEP double length(double a, double b) { return hypot(a, b) + 1; }
KEEP int pass_on(const char *a, const char *b) { return compare(a, b) + 1; }
KEEP double pass_reals(double a, double b) { return length(a, b) * 3; }
KEEP int tail(const char *a, const char *b) {
    sink = 1;
    return compare(a, b);
}
KEEP void use_tail(void) { sink = tail("left", "right"); }

KEEP void insist(int x) {
    if (x != 0x4455) odd_assertion("insisted");
}
KEEP void after_insist(void) { sink = odd_check("the next function", 2); }

KEEP int wide(const __WCHAR_TYPE__ *given) {
    return wcscmp(given, L"wide pa\u00dfword") + wcscmp(given, L"ok") + puts("");
}
KEEP int short_table(long i) {
    static const volatile unsigned char table[64] = {'3', '!', 0, 0x81, 0x92};
    return table[i];
}
