/* A QEMU plugin that counts the guest's instructions. Its one argument is `to=FILE`.

   The file holds two 64-bit words: how many times QEMU started, and the instructions run. It is
   mapped into memory, so the count sums over processes and survives a QEMU that is killed.
   QEMU's header is not installed with it, so the few functions needed are declared here. */

typedef unsigned long long word;
struct block;

void qemu_plugin_register_vcpu_tb_trans_cb(word id, void (*callback)(word, struct block *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct block *, void (*callback)(unsigned, void *),
                                          int flags, void *data);
unsigned long qemu_plugin_tb_n_insns(const struct block *);
__attribute__((weak)) void *qemu_plugin_scoreboard_new(unsigned long);

int open(const char *, int, ...);
int close(int);
void *mmap(void *, unsigned long, int, int, int, long);
enum { READ_AND_WRITE = 2, READABLE_AND_WRITABLE = 3, SHARED = 1 };

int qemu_plugin_version = 1;
static word *counts;

/* QEMU 9 added scoreboards, and refuses version 1. Earlier ones refuse version 2. */
__attribute__((constructor)) static void choose_version(void) {
  if (qemu_plugin_scoreboard_new) qemu_plugin_version = 2;
}

static void on_run(unsigned cpu, void *instructions) {
  __atomic_fetch_add(&counts[1], (word)instructions, __ATOMIC_RELAXED);
}

static void on_translation(word id, struct block *block) {
  qemu_plugin_register_vcpu_tb_exec_cb(block, on_run, 0, (void *)qemu_plugin_tb_n_insns(block));
}

int qemu_plugin_install(word id, const void *info, int argc, char **argv) {
  int file = argc == 1 ? open(argv[0] + sizeof "to=" - 1, READ_AND_WRITE) : -1;
  if (file < 0) return 1;
  counts = mmap(0, 2 * sizeof(word), READABLE_AND_WRITABLE, SHARED, file, 0);
  close(file);
  if (counts == (word *)-1) return 1;
  __atomic_fetch_add(&counts[0], 1, __ATOMIC_RELAXED);
  qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
  return 0;
}
