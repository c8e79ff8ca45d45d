/* One of each thing that the analysis has to get right. Compiled by the tests, never run. */

/* Declared by hand, and without noreturn: building a real C library would take a minute. */
typedef unsigned long size_t;
extern void *stderr;
int puts(const char *), printf(const char *, ...), fprintf(void *, const char *, ...);
size_t strlen(const char *);
void exit(int), __libc_start_main(void *, int, char **);

#define KEEP __attribute__((noinline))

unsigned char key[12] = {0x91, 0x02, 0xf3, 0x84, 0x15, 0xa6, 0x07, 0xb8, 0x19, 0xca, 0x0b, 0xdc};
volatile int counter;

__attribute__((constructor)) static void before(void) { counter = 0x1234; }
__attribute__((destructor)) static void after(void) { counter = 0x4321; }

const char *volatile words[] = {"first word", "tick \u2713"};

KEEP void die(const char *why) {
    fprintf(stderr, "fatal: %s\n", why);
    exit(3);
}

KEEP int shout(const char *text) {
    counter += 0x77;
    return puts(text);
}

KEEP int relay(const char *text) {
    counter ^= 0x55;
    return shout(text + 1);
}

#define CASES(x)                                                                   \
    case 0: counter += x; break;     case 1: counter -= 11; break;                 \
    case 2: counter *= x; break;     case 3: counter ^= 0x3333; break;             \
    case 4: counter |= x; break;     case 5: counter &= 0x5555; break;             \
    case 6: counter <<= 2; break;    case 7: counter = 0x7777; break;

KEEP void checked(int op, int x) {
    switch (op) { CASES(x) }
}

KEEP void unchecked(int op, int x) {
    switch (op) { CASES(x) default: __builtin_unreachable(); }
}

KEEP void interpret(const unsigned char *next) {
    static void *const steps[] = {&&add, &&mix, &&stop};
    goto *steps[*next++];
add: counter += 0x6001; goto *steps[*next++];
mix: counter ^= "0123456789abcdef"[counter & 15]; goto *steps[*next++];
stop: return;
}

/* Names that the console would read as commands or as a type. */
KEEP void spaced(void) __asm__("x; print C");
void spaced(void) { counter = 0x1111; }
KEEP void typed(void) __asm__("int4");
void typed(void) { spaced(); counter = 0x2222; }

int main(int argc, char **argv) {
    if (argc < 2) die("int4 wants a word");
    for (size_t i = 0; i < strlen(argv[1]); i++) counter += argv[1][i] ^ key[i % 12];
    typed();
    interpret((unsigned char *)argv[1]);
    checked(argc, counter);
    unchecked(argv[1][0], argc);
    printf("total %d of %d\n", counter, 4242);
    return relay(argv[1]) + 1;
}

void _start(void) { __libc_start_main(main, 0, 0); }
