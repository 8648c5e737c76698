#include "kit.h"

struct parser {
  const char *at;
  struct result *result;
  int depth;
};

static int32_t sum(struct parser *p);

static void skip(struct parser *p) {
  while (*p->at == ' ' || *p->at == '\t') p->at++;
}

static int accept(struct parser *p, char wanted) {
  skip(p);
  if (*p->at != wanted) return 0;
  p->at++;
  return 1;
}

static int32_t fail(struct parser *p, enum outcome outcome) {
  if (p->result->outcome == DONE) p->result->outcome = outcome;
  return 0;
}

static int digit(char c) {
  if (c >= '0' && c <= '9') return c - '0';
  if (c >= 'a' && c <= 'f') return c - 'a' + 10;
  if (c >= 'A' && c <= 'F') return c - 'A' + 10;
  return 99;
}

static int32_t number(struct parser *p) {
  int32_t value = 0, base = 10;
  if (p->at[0] == '0' && p->at[1] == 'x') base = 16, p->at += 2;
  else if (p->at[0] == '0' && p->at[1] == 'b') base = 2, p->at += 2;
  if (digit(*p->at) >= base) return fail(p, BAD_SYNTAX);
  while (digit(*p->at) < base) value = value * base + digit(*p->at++);
  return value;
}

static int32_t atom(struct parser *p) {
  if (accept(p, '-')) return -atom(p);
  if (accept(p, '~')) return ~atom(p);
  if (accept(p, '!')) return !atom(p);
  if (!accept(p, '(')) return number(p);
  if (++p->depth > 8) return fail(p, TOO_DEEP);
  if (p->depth > p->result->depth) p->result->depth = p->depth;
  int32_t value = sum(p);
  p->depth--;
  return accept(p, ')') ? value : fail(p, BAD_SYNTAX);
}

static int32_t product(struct parser *p) {
  int32_t value = atom(p), by;
  for (;;) {
    if (accept(p, '*')) value *= atom(p);
    else if (accept(p, '/')) value = (by = atom(p)) ? value / by : fail(p, BAD_DIVISION);
    else if (accept(p, '%')) value = (by = atom(p)) ? value % by : fail(p, BAD_DIVISION);
    else if (accept(p, '&')) value &= atom(p);
    else return value;
  }
}

static int32_t sum(struct parser *p) {
  int32_t value = product(p);
  for (;;) {
    if (accept(p, '+')) value += product(p);
    else if (accept(p, '-')) value -= product(p);
    else if (accept(p, '|')) value |= product(p);
    else if (accept(p, '^')) value ^= product(p);
    else return value;
  }
}

void calculate(const char *text, struct result *result) {
  struct parser p = {text, result, 0};
  result->outcome = DONE;
  result->depth = 0;
  result->value = sum(&p);
  if (!accept(&p, '\0')) fail(&p, BAD_SYNTAX);
}
