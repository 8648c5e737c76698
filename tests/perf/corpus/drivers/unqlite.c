/* Records in memory and in a file, and scripts in UnQLite's own language. */
#include "driver.h"
#include "unqlite.h"

static const char *const scripts[] = {
    "function fib($n) { return $n < 2 ? $n : fib($n - 1) + fib($n - 2); } print fib(14);",
    "$a = []; for ($i = 0; $i < 200; $i++) $a[] = $i * 7919 % 307; sort($a);"
    "print implode(',', array_map(function ($x) { return $x << 1; }, $a)), count($a), array_sum($a);",
    "printf('%5d %-6s %x %.3f', 42, strtoupper('abc'), 255, 2.0 / 3); print md5('a'), sha1('b'),"
    "crc32('c'), base64_encode('hello'), str_replace('b', 'xx', 'abcb'), substr(trim(' pad '), 1);",
    "db_create('users'); db_store('users', [{name: 'a', age: 27}, {name: 'b', age: 31.5}]);"
    "print db_fetch_all('users', function ($x) { return $x.age > 30; }), db_total_records('users');",
    "foreach (json_decode('{\"a\": [1, null], \"b\": true}') as $k, $v) switch ($k) {"
    "case 'a': print json_encode($v); break; default: print gettype($v); }",
    "function broken( {",
};

static int put(const void *data, unsigned length, void *unused) {
  fwrite(data, 1, length, stdout);
  return UNQLITE_OK;
}

static void use(const char *name, int mode) {
  static uint8_t value[9000];
  char key[16];
  unqlite *db;
  if (unqlite_open(&db, name, mode)) exit(1);
  for (int i = 0; i < 1500; i++) {
    size_t size = 1 + below(below(20) ? 60 : sizeof value / 2);
    fill(value, size);
    sprintf(key, "key%u", below(700));
    if (i % 7 == 0) unqlite_kv_delete(db, key, -1);
    else (i % 5 ? unqlite_kv_store : unqlite_kv_append)(db, key, -1, value, size);
    if (i % 500 == 0) unqlite_commit(db);
  }
  for (int i = 0; i < 700; i += 9) {
    unqlite_int64 size = sizeof value;
    sprintf(key, "key%d", i);
    if (!unqlite_kv_fetch(db, key, -1, value, &size)) show(key, value, size);
  }
  for (size_t i = 0; i < COUNT(scripts); i++) {
    unqlite_vm *vm;
    int status = unqlite_compile(db, scripts[i], -1, &vm);
    printf("\n%d ", status);
    if (status) continue;
    unqlite_vm_config(vm, UNQLITE_VM_CONFIG_OUTPUT, put, NULL);
    unqlite_vm_exec(vm);
    unqlite_vm_release(vm);
  }
  unqlite_close(db);
}

int main(void) {
  use(":mem:", UNQLITE_OPEN_CREATE);
  use("records.db", UNQLITE_OPEN_CREATE);
  return remove("records.db");
}
