// The check is in an exception handler. Compiled by the tests, never run.
extern "C" int puts(const char *), odd_check(const char *, int);

extern "C"
#ifdef _WIN32
__declspec(dllexport)
#endif
void guarded(const char *text) {
    try {
        odd_check(text, 1);
        puts("no exception");
    } catch (...) {
        if (text[0] == 0x61) puts("accepted in the handler");
    }
}
