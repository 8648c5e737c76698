/* What the C library calls back. */
#include <stddef.h>
#include "board.h"

static void host(int operation, const void *argument) {
  register int r0 __asm__("r0") = operation;
  register const void *r1 __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

int _write(int file, const char *text, int size) {
  for (int i = 0; i < size; i++) host(3, text + i);
  return size;
}

void *_sbrk(ptrdiff_t size) {
  extern char end[];
  static char *top = end;
  return (top += size) - size;
}

void _exit(int status) {
  for (;;) host(0x18, (void *)(status ? 0x20023 : 0x20026));
}

int _close(int file) { return -1; }
int _fstat(int file, void *status) { return -1; }
int _isatty(int file) { return 1; }
int _lseek(int file, int offset, int from) { return 0; }
int _read(int file, char *text, int size) { return 0; }
void _fini(void) {}

__attribute__((used)) static const char version[] = "@(#) board 1.2.3";
const char *board_version(void) { return version + 5 * one; }
__attribute__((weak)) int hook(void) { return 1; }
__attribute__((weak)) int assembly_hook(void) { return 1; }
int call_hooks(void) { return 10 * hook() + assembly_hook(); }
int for_script(void) { return 31; }
int aliased(void) { return 32; }
int for_assembly(void) { return 33; }
