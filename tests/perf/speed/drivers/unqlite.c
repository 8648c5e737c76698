/* Runs a script in Jx9, UnQLite's own language, on a database in memory. */
#include <unqlite.c>

#include "driver.h"

static int on_output(const void *data, unsigned length, void *unused) {
  fold_bytes(data, length);
  return UNQLITE_OK;
}

static void *allocate(unsigned size) { return malloc(size); }
static void *reallocate(void *memory, unsigned size) { return realloc(memory, size); }
static unsigned size_of(void *memory) { abort(); } /* Required, but never called. */

int main(int argc, char **argv) {
  /* The library's own allocator misaligns every block by four bytes. */
  static const SyMemMethods heap = {allocate, reallocate, free, size_of};
  REQUIRE(!unqlite_lib_config(UNQLITE_LIB_CONFIG_USER_MALLOC, &heap));
  REQUIRE(!jx9_lib_config(JX9_LIB_CONFIG_USER_MALLOC, &heap));
  for (int rounds = driver_start(argc, argv); rounds--;) {
    unqlite *db;
    unqlite_vm *vm;
    REQUIRE(!unqlite_open(&db, ":mem:", UNQLITE_OPEN_CREATE));
    REQUIRE(!unqlite_compile(db, input, input_size, &vm));
    unqlite_vm_config(vm, UNQLITE_VM_CONFIG_OUTPUT, on_output, NULL);
    REQUIRE(!unqlite_vm_exec(vm));
    unqlite_vm_release(vm);
    unqlite_close(db);
  }
  return driver_finish();
}
