/* Enough for a bare-metal `main` to run under QEMU's user mode, which answers Linux's system calls.
   It is linked into the file that `check=` is given, and is never measured or shipped. */

#define FALLBACK __attribute__((weak))

typedef __SIZE_TYPE__ size_t;
typedef unsigned char byte;

extern int main(int, char **) FALLBACK;
extern void (*__init_array_start[])(void), (*__init_array_end[])(void);

__attribute__((naked)) static void leave(int status) {
#if defined(__aarch64__)
    __asm__("mov x8, #93\n svc #0");
#elif defined(__arm__)
    __asm__("movs r7, #1\n svc #0");
#elif defined(__riscv)
    __asm__("li a7, 93\n ecall");
#else
    __asm__("mov $60, %eax\n syscall");
#endif
}

FALLBACK void _start(void) {
    char *none = 0;
    for (void (**each)(void) = __init_array_start; each < __init_array_end; each++) (*each)();
    leave(main(0, &none));
}

/* Passes may introduce calls to these, whatever the source says. */

FALLBACK void *memmove(void *to, const void *from, size_t count) {
    for (size_t i = 0; i < count; i++) {
        size_t place = to < from ? i : count - 1 - i;
        ((byte *)to)[place] = ((const byte *)from)[place];
    }
    return to;
}

FALLBACK void *memcpy(void *to, const void *from, size_t count) { return memmove(to, from, count); }

FALLBACK void *memset(void *to, int value, size_t count) {
    while (count) ((byte *)to)[--count] = value;
    return to;
}

FALLBACK int memcmp(const void *one, const void *other, size_t count) {
    int difference = 0;
    for (size_t i = 0; i < count && !difference; i++)
        difference = ((const byte *)one)[i] - ((const byte *)other)[i];
    return difference;
}

FALLBACK size_t strlen(const char *text) {
    size_t length = 0;
    while (text[length]) length++;
    return length;
}

#if defined(__arm__)
#define EABI(N)                                                                                    \
    FALLBACK void __aeabi_memcpy##N(void *to, void *from, size_t n) { memmove(to, from, n); }      \
    FALLBACK void __aeabi_memmove##N(void *to, void *from, size_t n) { memmove(to, from, n); }     \
    FALLBACK void __aeabi_memset##N(void *to, size_t n, int value) { memset(to, value, n); }       \
    FALLBACK void __aeabi_memclr##N(void *to, size_t n) { memset(to, 0, n); }
EABI() EABI(4) EABI(8)

/* Clang's unwind tables name this routine, though C never unwinds. */
FALLBACK void __aeabi_unwind_cpp_pr0(void) {}
#endif
