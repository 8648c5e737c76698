/* Writes, transactions, compaction, cursors and recovery, with each kind of compression. */
#include "driver.h"
#include "sophia.h"

static void *opened(const char *compression) {
  void *env = sp_env();
  sp_setstring(env, "sophia.path", compression, 0);
  sp_setint(env, "scheduler.threads", 0);
  sp_setint(env, "log.sync", 0);
  sp_setstring(env, "db", "test", 0);
  sp_setint(env, "db.test.sync", 0);
  sp_setstring(env, "db.test.compression", compression, 0);
  if (sp_open(env)) exit(1);
  return env;
}

static void write_some(void *env) {
  static uint8_t value[600];
  char key[16];
  void *db = sp_getobject(env, "db.test");
  for (int round = 0; round < 30; round++) {
    void *transaction = sp_begin(env);
    for (int i = 0; i < 25; i++) {
      void *document = sp_document(db);
      size_t size = 1 + below(sizeof value);
      fill(value, size);
      sp_setstring(document, "key", key, sprintf(key, "key%u", below(400)));
      sp_setstring(document, "value", value, size);
      (i % 6 ? sp_set : sp_delete)(transaction, document);
    }
    printf("%d", round % 7 ? sp_commit(transaction) : sp_destroy(transaction));
    if (round % 12 == 11) printf("%d", sp_setint(env, "db.test.compaction.compact", 0));
  }
}

static void read_all(void *env) {
  void *cursor = sp_cursor(env), *document = sp_document(sp_getobject(env, "db.test"));
  for (int size; (document = sp_get(cursor, document));) {
    const void *value = sp_getstring(document, "value", &size);
    show("value", value, size);
  }
  sp_destroy(cursor);
}

int main(void) {
  const char *const compressions[] = {"none", "lz4", "zstd"};
  for (size_t i = 0; i < 2 * COUNT(compressions); i++) {
    void *env = opened(compressions[i / 2]);
    write_some(env);
    read_all(env);
    sp_destroy(env);
  }
}
