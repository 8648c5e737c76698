/* The system calls that newlib needs, as Linux's, so that a Cortex-M driver runs under qemu-arm. */

#define SSIZE_MAX __INT_MAX__ /* newlib lacks it. */

#ifdef __cplusplus
extern "C" {
#endif

static int linux_call(int number, int a, const void *b, int c) {
    register int r0 __asm__("r0") = a;
    register const void *r1 __asm__("r1") = b;
    register int r2 __asm__("r2") = c;
    __asm__ volatile("push {r7}\n mov r7, %3\n svc #0\n pop {r7}"
                     : "+r"(r0) : "r"(r1), "r"(r2), "r"(number) : "memory");
    return r0;
}

int _write(int file, const void *data, unsigned size) { return linux_call(4, file, data, size); }
int _read(int file, void *data, unsigned size) { return linux_call(3, file, data, size); }
int _close(int file) { return linux_call(6, file, 0, 0); }
int _lseek(int file, int to, int from) { return linux_call(19, file, (void *)to, from); }
int getentropy(void *data, unsigned size) { return -1; }

int _open(const char *path, int flags, int mode) {
    int create = flags & 0x200 ? 0x40 : 0, truncate = flags & 0x400 ? 0x200 : 0;
    return linux_call(5, (int)path, (void *)((flags & 3) | create | truncate), mode);
}

void _exit(int status) { for (;;) linux_call(1, status, 0, 0); }

void *_sbrk(int more) {
    static char heap[256 << 20] __attribute__((aligned(8))), *end = heap;
    return (end += more) - more;
}

void *__dso_handle;
void _init(void) {}
void _fini(void) {}

/* Unlike cgray's own start-up code, this calls exit, which writes out what stdio holds. */
void exit(int), __libc_init_array(void);
int driver_main(void) __asm__("main");
void _start(void) { __libc_init_array(); exit(driver_main()); }

#ifdef __cplusplus
}
#endif
