"""What is known of the C library: prototypes, and the functions that never return."""

import re

from nxrev_ghidra.records import Platform

_NO_RETURN = frozenset(
    re.findall(
        r"\w+",
        """
        abort exit _exit _Exit quick_exit err errx verr verrx pthread_exit thrd_exit
        longjmp _longjmp siglongjmp __longjmp_chk __assert_fail __assert_perror_fail
        __stack_chk_fail __stack_chk_fail_local __chk_fail __fortify_fail __libc_start_main
        __cxa_throw __cxa_rethrow __cxa_bad_cast __cxa_bad_typeid _Unwind_Resume _ZSt9terminatev
        __cxa_throw_bad_array_new_length __cxa_pure_virtual __cxa_call_unexpected
        __cxa_call_terminate __assert __libc_fatal __ubsan_handle_builtin_unreachable
        ExitProcess ExitThread FatalExit _amsg_exit _CxxThrowException __report_gsfailure
        _invalid_parameter_noinfo_noreturn _invoke_watson
        """,
    )
)
_THROWER = re.compile(r"_ZN?St(3__1)?\d+(__throw_|__glibcxx_assert_fail|rethrow_exception).*")

# The console counts bytes in its type names: int4 is int. For the others, see `typedefs`.
_DECLARATIONS = """
int4 main(int4 argc, char **argv, char **envp)
int4 __libc_start_main(void *main, int4 argc, char **argv, void *init, void *fini, void *rtld_fini)
void exit|_exit|_Exit(int4 status)
void abort|__stack_chk_fail(void)
void __assert_fail(char *assertion, char *file, uint4 line, char *function)
void err|errx(int4 status, char *format, ...)
int4 *__errno_location(void)
uint2 **__ctype_b_loc(void)
int4 **__ctype_tolower_loc|__ctype_toupper_loc(void)
void __cxa_finalize(void *dso)
int4 __cxa_atexit(void *function, void *argument, void *dso)
int4 atexit(void *function)

int4 printf|scanf|__isoc99_scanf|__isoc23_scanf(char *format, ...)
int4 fprintf|fscanf|__isoc99_fscanf|__isoc23_fscanf(FILE *stream, char *format, ...)
int4 sprintf|sscanf|__isoc99_sscanf|__isoc23_sscanf(char *s, char *format, ...)
int4 snprintf(char *s, size_t size, char *format, ...)
int4 dprintf(int4 fd, char *format, ...)
int4 __printf_chk(int4 flag, char *format, ...)
int4 __fprintf_chk(FILE *stream, int4 flag, char *format, ...)
int4 __sprintf_chk(char *s, int4 flag, size_t room, char *format, ...)
int4 __snprintf_chk(char *s, size_t size, int4 flag, size_t room, char *format, ...)
int4 vfprintf(FILE *stream, char *format, void *arguments)
int4 vsnprintf(char *s, size_t size, char *format, void *arguments)
int4 puts|atoi|system|unlink|remove|chdir(char *s)
void perror(char *s)
int4 fputs(char *s, FILE *stream)
int4 putchar|tolower|toupper|isalnum|isalpha|isdigit|islower|isupper|isprint|isspace(int4 c)
int4 isxdigit(int4 c)
int4 putc|fputc|ungetc(int4 c, FILE *stream)
int4 getchar|rand|fork|getpid|getppid(void)
int4 getc|fgetc|fclose|fflush|feof|ferror|fileno(FILE *stream)
char *gets|strdup|getenv(char *s)
char *fgets(char *s, int4 size, FILE *stream)
char *__fgets_chk(char *s, size_t room, int4 size, FILE *stream)
ssize_t getline(char **line, size_t *size, FILE *stream)
FILE *fopen|fopen64|popen(char *path, char *mode)
FILE *fdopen(int4 fd, char *mode)
size_t fread|fwrite(void *buffer, size_t size, size_t count, FILE *stream)
int4 fseek(FILE *stream, c_long offset, int4 whence)
c_long ftell(FILE *stream)
void rewind(FILE *stream)
void setbuf(FILE *stream, char *buffer)
int4 setvbuf(FILE *stream, char *buffer, int4 mode, size_t size)

size_t strlen(char *s)
size_t strnlen(char *s, size_t size)
size_t strspn|strcspn(char *s, char *set)
int4 strcmp|strcasecmp(char *a, char *b)
int4 strncmp|strncasecmp(char *a, char *b, size_t size)
char *strcpy|stpcpy|strcat(char *to, char *from)
char *strncpy|strncat|__strcpy_chk|__strcat_chk(char *to, char *from, size_t size)
char *strchr|strrchr(char *s, int4 c)
char *strstr|strtok|strpbrk(char *s, char *other)
char *strerror(int4 error)
c_long atol(char *s)
int8 atoll(char *s)
c_long strtol|__isoc23_strtol(char *s, char **end, int4 base)
int8 strtoll|__isoc23_strtoll(char *s, char **end, int4 base)
c_ulong strtoul|__isoc23_strtoul(char *s, char **end, int4 base)
uint8 strtoull|__isoc23_strtoull(char *s, char **end, int4 base)
float8 strtod(char *s, char **end)
int4 memcmp|bcmp(void *a, void *b, size_t size)
void *memcpy|memmove(void *to, void *from, size_t size)
void *__memcpy_chk|__memmove_chk(void *to, void *from, size_t size, size_t room)
void *memset|memchr(void *s, int4 c, size_t size)

void *malloc(size_t size)
void *calloc(size_t count, size_t size)
void *realloc(void *pointer, size_t size)
void free(void *pointer)
void qsort(void *base, size_t count, size_t size, void *compare)
void srand|srandom(uint4 seed)
c_long random|clock(void)
ssize_t time(ssize_t *now)
float8 sqrt|sin|cos|tan|exp|log|floor|ceil|round(float8 x)
float8 pow|fmod|atan2(float8 x, float8 y)

int4 open|open64(char *path, int4 flags, ...)
int4 close|dup|isatty(int4 fd)
int4 dup2(int4 fd, int4 to)
int4 pipe(int4 *fds)
ssize_t read|write(int4 fd, void *buffer, size_t size)
ssize_t __read_chk(int4 fd, void *buffer, size_t size, size_t room)
c_long lseek(int4 fd, c_long offset, int4 whence)
int8 lseek64(int4 fd, int8 at, int4 whence)
int4 fstat|fstat64(int4 fd, void *status)
int4 stat|stat64|lstat(char *path, void *status)
int4 access(char *path, int4 mode)
void *mmap64(void *address, size_t size, int4 protection, int4 flags, int4 fd, int8 at)
void *mmap(void *address, size_t size, int4 protection, int4 flags, int4 fd, c_long offset)
int4 mprotect(void *address, size_t size, int4 protection)
int4 munmap(void *address, size_t size)
int4 memfd_create(char *name, uint4 flags)
int4 execve(char *path, char **argv, char **envp)
int4 execv|execvp(char *path, char **argv)
int4 waitpid(int4 pid, int4 *status, int4 options)
int4 kill(int4 pid, int4 number)
int4 raise(int4 number)
void *signal(int4 number, void *handler)
int4 sigaction(int4 number, void *action, void *previous)
uint4 sleep|alarm(uint4 seconds)
int4 usleep(uint4 microseconds)
c_long ptrace(int4 request, ...)
c_long sysconf(int4 name)
void *dlopen(char *path, int4 flags)
void *dlsym(void *handle, char *name)
int4 pthread_create(void *thread, void *attributes, void *start, void *argument)
int4 pthread_join(c_ulong thread, void **result)
int4 pthread_mutex_lock|pthread_mutex_unlock|pthread_mutex_destroy(void *mutex)
void longjmp|_longjmp|siglongjmp|__longjmp_chk(void *state, int4 value)
int4 _setjmp(void *state)
c_long syscall(c_long number, ...)
int4 prctl(int4 option, ...)
int4 ioctl|fcntl(int4 fd, int4 request, ...)
int4 execl|execlp(char *path, char *argument, ...)
int4 wait(int4 *status)
uint4 getuid|geteuid|getgid|getegid(void)
int4 getpagesize|pause|vfork(void)
c_ulong getauxval(c_ulong type)
int4 getopt(int4 argc, char **argv, char *options)
int4 getopt_long(int4 argc, char **argv, char *options, void *long_options, int4 *index)
int4 setenv(char *name, char *value, int4 overwrite)
char *setlocale(int4 category, char *locale)
char *getcwd(char *buffer, size_t size)
char *realpath(char *path, char *resolved)
ssize_t readlink(char *path, char *buffer, size_t size)
int4 mkdir|chmod|creat(char *path, uint4 mode)
int4 rename|link|symlink(char *from, char *to)
void *opendir(char *path)
void *readdir|readdir64(void *folder)
ssize_t pread|pwrite(int4 fd, void *buffer, size_t size, c_long offset)
ssize_t getrandom(void *buffer, size_t size, uint4 flags)
int4 gettimeofday(void *now, void *zone)
int4 clock_gettime(int4 clock, void *now)
int4 nanosleep(void *duration, void *rest)
int4 socket(int4 domain, int4 type, int4 protocol)
int4 bind|connect(int4 fd, void *address, uint4 size)
int4 listen(int4 fd, int4 backlog)
int4 accept(int4 fd, void *address, uint4 *size)
ssize_t send|recv(int4 fd, void *buffer, size_t size, int4 flags)
uint2 htons|ntohs(uint2 value)
uint4 htonl|ntohl(uint4 value)
uint4 inet_addr(char *s)

int4 asprintf(char **s, char *format, ...)
int4 vprintf(char *format, void *arguments)
int4 vsprintf(char *s, char *format, void *arguments)
void warn|warnx(char *format, ...)
void error(int4 status, int4 number, char *format, ...)
ssize_t getdelim|__getdelim(char **line, size_t *size, int4 delimiter, FILE *stream)
size_t __fread_chk(void *buffer, size_t room, size_t size, size_t count, FILE *stream)
char *strndup(char *s, size_t size)
char *strtok_r(char *s, char *separators, char **state)
char *strsep(char **s, char *separators)
char *dcgettext(char *domain, char *text, int4 category)
void *mempcpy(void *to, void *from, size_t size)
void *memmem(void *s, size_t size, void *wanted, size_t wanted_size)
void *__memset_chk(void *s, int4 c, size_t size, size_t room)
void bzero|explicit_bzero(void *s, size_t size)
void *aligned_alloc(size_t alignment, size_t size)
void *bsearch(void *key, void *base, size_t count, size_t size, void *compare)
int4 abs|ispunct|isgraph|iscntrl(int4 value)
float8 atof(char *s)
float8 fabs|exp2|log2|log10|asin|acos|atan|tanh|trunc(float8 x)
float4 sqrtf|sinf|cosf|expf|logf|floorf|roundf(float4 x)
float4 powf|fmodf(float4 x, float4 y)

void *_Znwm|_Znam|_Znwj|_Znaj|__cxa_allocate_exception(size_t size)
void _ZdlPv|_ZdaPv(void *pointer)
void _ZdlPvm|_ZdaPvm|_ZdlPvj(void *pointer, size_t size)
void __cxa_throw(void *exception, void *type, void *destructor)
void *_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc(void *stream, char *s)
void _ZSt19__throw_logic_errorPKc|_ZSt20__throw_length_errorPKc(char *message)
"""

# name: what comes before it and after it in its declaration
SIGNATURES: dict[str, tuple[str, str]] = {
    name: (result, parameters)
    for result, names, parameters in re.findall(r"(?m)^(\w+ \**)([\w|]+)(\(.*)", _DECLARATIONS)
    for name in names.split("|")
}


def never_returns(name: str) -> bool:
    return name in _NO_RETURN or bool(_THROWER.fullmatch(name))


def typedefs(platform: Platform) -> list[str]:
    word, long = platform.pointer_size, platform.long_size
    return [
        *(f"typedef uint{word} size_t;", f"typedef int{word} ssize_t;"),
        *(f"typedef int{long} c_long;", f"typedef uint{long} c_ulong;"),
        "typedef xunknown1 FILE;",
    ]
