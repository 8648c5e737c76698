/* The system calls that picolibc needs, as Linux's, so that a program runs under qemu-riscv32. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static long linux_call(long number, long a, long b, long c, long d, long e) {
  register long a0 __asm__("a0") = a, a1 __asm__("a1") = b, a2 __asm__("a2") = c;
  register long a3 __asm__("a3") = d, a4 __asm__("a4") = e, a7 __asm__("a7") = number;
  __asm__ volatile("ecall" : "+r"(a0) : "r"(a1), "r"(a2), "r"(a3), "r"(a4), "r"(a7) : "memory");
  return a0;
}

int open(const char *path, int flags, ...) {
  int create = flags & O_CREAT ? 0x40 : 0, truncate = flags & O_TRUNC ? 0x200 : 0;
  return linux_call(56, -100, (long)path, (flags & 3) | create | truncate, 0600, 0);
}

off_t lseek(int file, off_t to, int from) {
  long long at;
  return linux_call(62, file, to < 0 ? -1 : 0, to, (long)&at, from) ? -1 : at;
}

int close(int file) { return linux_call(57, file, 0, 0, 0, 0); }
ssize_t read(int file, void *to, size_t size) { return linux_call(63, file, (long)to, size, 0, 0); }
ssize_t write(int file, const void *from, size_t size) {
  return linux_call(64, file, (long)from, size, 0, 0);
}

void _exit(int status) { for (;;) linux_call(93, status, 0, 0, 0, 0); }
int kill(int process, int signal) { _exit(128 + signal); }
pid_t getpid(void) { return 1; }

void *sbrk(ptrdiff_t more) {
  long end = linux_call(214, 0, 0, 0, 0, 0);
  return (void *)(linux_call(214, end + more, 0, 0, 0, 0) == end + more ? end : -1);
}

static int put(char letter, FILE *file) {
  static char line[256];
  static size_t length;
  line[length++] = letter;
  if (letter == '\n' || length == sizeof line) write(1, line, length), length = 0;
  return (unsigned char)letter;
}

static FILE console = FDEV_SETUP_STREAM(put, NULL, NULL, _FDEV_SETUP_WRITE);
FILE *const stdin = &console, *const stdout = &console, *const stderr = &console;

/* QEMU's loader has set up the stack and the data, but leaves litter where .bss shares its page. */
__asm__(".text\n.global _start\n_start:\n"
        ".option push\n.option norelax\nla gp, __global_pointer$\n.option pop\n"
        "la a0, __bss_start\nli a1, 0\nla a2, __bss_end\nsub a2, a2, a0\ncall memset\n"
        "la tp, __tls_base\ncall __libc_init_array\nli a0, 0\ncall main\ntail exit\n");
