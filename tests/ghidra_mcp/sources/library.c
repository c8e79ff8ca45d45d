/* Stands in for the C library when sample.c is linked. */
void *stderr;
static volatile int sink;

int puts(const char *text) { return sink = *text; }
int printf(const char *format, ...) { return sink += *format; }
int fprintf(void *stream, const char *format, ...) { return sink ^= *format; }
unsigned long strlen(const char *text) { return sink * *text; }
void exit(int status) { for (;;) sink = status; }
void __libc_start_main(int (*main)(int, char **), int argc, char **argv) { exit(main(argc, argv)); }
