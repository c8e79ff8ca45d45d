/* Prints a marker by raw system calls, so that the same code works as a program, as a library and
   as bare bytes in memory. The marker is stored changed, so that no tool prints it by reading. */
__attribute__((constructor, section("marker_code"))) void mark(void) {
    volatile unsigned long text = 0x0a4e41522d4b524dUL ^ 0x0101010101010101UL; /* MRK-RAN\n */
    text ^= 0x0101010101010101UL;
#if defined(__x86_64__)
    long number = 1;
    __asm__ volatile("syscall" : "+a"(number) : "D"(1L), "S"(&text), "d"(8L) : "rcx", "r11", "memory");
#else
    register long number __asm__("x8") = 64, file __asm__("x0") = 1, size __asm__("x2") = 8;
    register volatile void *data __asm__("x1") = &text;
    __asm__ volatile("svc 0" : "+r"(file) : "r"(number), "r"(data), "r"(size) : "memory");
#endif
}

int main(void) { return 0; }

#ifdef FREESTANDING
__attribute__((noreturn)) void _start(void) {
    void (*volatile call)(void) = mark;
    call();
    __builtin_trap();
}
#endif
