/* Reads Redis replies of every type, whole and damaged, fed a few bytes at a time. */
#include "alloc.c"
#include "sds.c"

#include "driver.h"
#include "read.h"

static char object;

static void *made(const redisReadTask *task) {
  printf(" (type %d, element %d of %lld)\n", task->type, task->idx,
         task->parent ? task->parent->elements : 0);
  return &object;
}
static void *string(const redisReadTask *task, char *text, size_t size) {
  printf("%.*s", (int)size, text);
  return made(task);
}
static void *array(const redisReadTask *task, size_t size) { return printf("%zu", size), made(task); }
static void *integer(const redisReadTask *task, long long x) { return printf("%lld", x), made(task); }
static void *real(const redisReadTask *task, double x, char *text, size_t size) {
  printf("%a ", x);
  return string(task, text, size);
}
static void *boolean(const redisReadTask *task, int x) { return integer(task, x); }
static void discard(void *reply) { puts("freed"); }

static const char *const replies[] = {
    "+OK\r\n-ERR no such key\r\n:0\r\n:-9223372036854775808\r\n:9223372036854775807\r\n",
    "*3\r\n$3\r\nSET\r\n$-1\r\n*2\r\n:12\r\n$0\r\n\r\n*0\r\n*-1\r\n",
    "%2\r\n+a\r\n#t\r\n+b\r\n#F\r\n~2\r\n_\r\n(-123456789012345678901234\r\n",
    ">3\r\n,3.25\r\n,inf\r\n,-inf\r\n,nan\r\n=9\r\ntxt:hello\r\n",
    "*1\r\n*1\r\n*1\r\n*1\r\n*1\r\n*1\r\n*1\r\n*1\r\n*1\r\n*1\r\n*1\r\n*2\r\n:1\r\n:2\r\n",
    ":9223372036854775808\r\n", ":99999999999999999999\r\n", "*9999999999\r\n", "$-2\r\n",
};

int main(void) {
  redisReplyObjectFunctions functions = {string, array, integer, real, made, boolean, discard};
  for (unsigned round = 0; round < 60 * COUNT(replies); round++) {
    char text[128];
    size_t size = strlen(strcpy(text, replies[round % COUNT(replies)]));
    if (round >= 2 * COUNT(replies)) text[below(size)] = "\a\b\t\n\r\"\\\1-0x:*"[below(13)];
    redisReader *reader = redisReaderCreateWithFunctions(round % 7 == 6 ? NULL : &functions);
    for (int copy = 0; copy < (round < COUNT(replies) ? 30 : 1); copy++)
      for (size_t at = 0, step; at < size && !reader->err; at += step) {
        step = 1 + below(size - at);
        redisReaderFeed(reader, text + at, step);
        for (void *reply; redisReaderGetReply(reader, &reply) == REDIS_OK && reply;) puts("reply");
      }
    printf("%d %s\n", reader->err, reader->errstr);
    redisReaderFree(reader);
  }
}
