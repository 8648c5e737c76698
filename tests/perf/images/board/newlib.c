/* Only the C library calls these, so they are marked as used for the sake of -flto. */
#include <sys/stat.h>

#include "report.h"

#define HOOK __attribute__((used))

extern char __heap_start[], __heap_end[];

HOOK void *_sbrk(ptrdiff_t change) {
  static char *top = __heap_start;
  if (change > __heap_end - top) return (void *)-1;
  top += change;
  return top - change;
}

HOOK int _write(int file, const char *text, int length) {
  board_print(text, length);
  return length;
}

HOOK void _exit(int status) { board_exit(status); }
HOOK int _open(const char *path, int flags, int mode) { return -1; }
HOOK int _close(int file) { return -1; }
HOOK int _read(int file, char *text, int length) { return 0; }
HOOK int _lseek(int file, int offset, int whence) { return -1; }
HOOK int _fstat(int file, struct stat *status) { return -1; }
HOOK int _isatty(int file) { return 1; }
HOOK int _getpid(void) { return 1; }
HOOK int _kill(int process, int signal) { board_exit(128 + signal); }
