/* What differs between processors and file formats. Compiled by the tests, never run. */

int puts(const char *), printf(const char *, ...);
void exit(int), __libc_start_main(void *, int, char **);

#define KEEP __attribute__((noinline))

volatile int counter;
static int argument_count;
static char **arguments, **environment;

KEEP int shout(const char *text) {
    counter += 0x77;
    return puts(text);
}

KEEP void choose(int op, int x) {
    switch (op) {
    case 0: counter += x; break;     case 1: counter -= 11; break;
    case 2: counter *= x; break;     case 3: counter ^= 0x3333; break;
    case 4: counter |= x; break;     case 5: counter &= 0x5555; break;
    case 6: counter <<= 2; break;    case 7: counter = 0x7777; break;
    case 8: counter >>= x; break;    case 9: counter += 0x99; break;
    case 10: counter -= x; break;    case 11: counter |= 0x1100; break;
    case 12: counter ^= x; break;    case 13: counter = 13; break;
    default: __builtin_unreachable();
    }
}

#ifdef __i386__
/* GCC's way to the GOT, through a thunk that keeps to no calling convention. */
__asm__(".section .rodata\n.Lnote: .asciz \"behind a thunk\"\n.text\n"
        "thunk: mov (%esp), %edi; ret\n"
        ".globl note\nnote: push %edi; call thunk; add $_GLOBAL_OFFSET_TABLE_, %edi\n"
        "lea .Lnote@GOTOFF(%edi), %eax; push %eax; call shout\n"
        "add $4, %esp; pop %edi; ret\n");
void note(void);
#else
#define note()
#endif

KEEP int main(int argc, char **argv, char **envp) {
    if (argc < 2) exit(3);
    choose(argv[1][0], argc);
    note();
    printf("total %d of %d\n", counter, 4242);
    return shout(*envp) + 1;
}

static void before(void) { counter = 0x1234; }

#ifdef _WIN32
static void (*const callbacks[])(void) = {before, 0};
const struct { const void *start, *end, *index, *callbacks; int rest[2]; } _tls_used = {
    0, 0, &argument_count, callbacks};

void __main(void) {}
void start(void) {
    printf("", &argument_count, &arguments, &environment);
    exit(main(argument_count, arguments, environment));
}
#else
__attribute__((section(".init_array"), used)) static void (*hook)(void) = before;
void _start(void) { __libc_start_main(main, 0, 0); }
#endif
