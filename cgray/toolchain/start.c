/* What a program needs beyond glibc's shared libraries, which are on every machine even when no
   compiler is. For x86-64 and glibc 2.34 or later, which runs constructors by itself. */

extern int __cxa_atexit(void (*)(void), void *, void *);
extern int __cxa_at_quick_exit(void (*)(void), void *);
extern int __register_atfork(void (*)(void), void (*)(void), void (*)(void), void *);

#define FALLBACK __attribute__((weak, visibility("hidden")))

FALLBACK void *__dso_handle = &__dso_handle;

FALLBACK int atexit(void (*handler)(void)) { return __cxa_atexit(handler, 0, __dso_handle); }

FALLBACK int at_quick_exit(void (*handler)(void)) {
    return __cxa_at_quick_exit(handler, __dso_handle);
}

FALLBACK int pthread_atfork(void (*before)(void), void (*parent)(void), void (*child)(void)) {
    return __register_atfork(before, parent, child, __dso_handle);
}

/* __libc_start_main(main, argc, argv, 0, 0, the loader's finaliser, the top of the stack) */
__attribute__((naked)) void _start(void) {
    __asm__(".cfi_undefined rip\n"
            "mov main@GOTPCREL(%rip), %rdi\n"
            "mov %rdx, %r9\n"
            "mov (%rsp), %rsi\n"
            "lea 8(%rsp), %rdx\n"
            "xor %ecx, %ecx\n"
            "xor %r8d, %r8d\n"
            "xor %ebp, %ebp\n"
            "mov %rsp, %rax\n"
            "sub $16, %rsp\n"
            "mov %rax, (%rsp)\n"
            "call *__libc_start_main@GOTPCREL(%rip)\n"
            "ud2");
}
