/* The little that generated programs need of a C library. It starts them the way one does. */

typedef unsigned char u8;
typedef unsigned int u32;
typedef int (*main_function)(int, char **);

#define SEPARATE __attribute__((noinline))

static inline long system_call(long number, long a, long b, long c) {
    long result;
    __asm__ volatile("syscall"
                     : "=a"(result)
                     : "a"(number), "D"(a), "S"(b), "d"(c)
                     : "rcx", "r11", "memory");
    return result;
}

SEPARATE __attribute__((noreturn)) static void quit(int status) {
    for (;;) system_call(231, status, 0, 0);
}

SEPARATE static long length_of(const char *text) {
    long length = 0;
    while (text[length]) length++;
    return length;
}

SEPARATE static void print(const char *text) {
    system_call(1, 1, (long)text, length_of(text));
}

extern const main_function __init_array_start[], __init_array_end[];

__attribute__((used)) void start_main(main_function program, long *stack) {
    int argc = (int)stack[0];
    char **argv = (char **)(stack + 1);
    for (const main_function *each = __init_array_start; each != __init_array_end; each++)
        (*each)(argc, argv);
    quit(program(argc, argv));
}

__attribute__((used)) int main(int argc, char **argv);

/* As with glibc and musl, the address of main goes into RDI: that is how tools find it. */
__attribute__((naked)) void _start(void) {
    __asm__("xor %ebp, %ebp\n"
            "mov %rsp, %rsi\n"
            "and $-16, %rsp\n"
            "lea main(%rip), %rdi\n"
            "call start_main\n"
            "hlt");
}
