/* A stack machine with 29 opcodes and no bounds check. Compiled by the tests, never run. */

unsigned char *program;
unsigned long counter;
long *stack;

#define OP(n) case n: stack[(n) % 3] = report(0x700 + n) + stack[n]; break;
#define FOUR(n) OP(n) OP(n + 1) OP(n + 2) OP(n + 3)
long report(int);

int step(void) {
    switch (program[counter++]) {
        FOUR(0) FOUR(4) FOUR(8) FOUR(12) FOUR(16) FOUR(20) FOUR(24)
        case 28: return 1;
        default: __builtin_unreachable();
    }
    return 0;
}

/* As gcc leaves it: the value is in its argument's register already, and has other uses. */
__attribute__((naked)) void fetch(void) {
    __asm__("mov counter(%rip), %rsi; cmp $99, %rsi; jae 1f; movzbl (%rdi,%rsi), %eax; ret;"
            "1: push %rax; lea 2f(%rip), %rdi; xor %eax, %eax; call printf@PLT;"
            "mov $1, %edi; call exit@PLT;"
            ".pushsection .rodata; 2: .asciz \"no instruction at %lu\\n\"; .popsection");
}
