/* Parses one JSON document a line from standard input and prints it compact and
 * sorted, with the paths asked for and its changes from the document before. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_DEPTH 12

typedef enum { J_NULL, J_BOOL, J_INT, J_REAL, J_STRING, J_ARRAY, J_OBJECT, J_KINDS } jkind;

typedef struct { char *data; size_t len, cap; } jbuf;

typedef struct jvalue {
  jkind kind;
  jbuf key;
  struct jvalue *next;
  union {
    int truth;
    long long integer;
    double real;
    jbuf string;
    struct jvalue *first;
  } as;
} jvalue;

typedef struct {
  const unsigned char *start, *at;
  int depth;
  char error[96];
} jparser;

static void *need(void *p) {
  if (!p) exit(1);
  return p;
}

static void buf_byte(jbuf *b, unsigned c) {
  if (b->len + 2 > b->cap) {
    b->cap = b->cap * 2 + 16;
    b->data = need(realloc(b->data, b->cap));
  }
  ((unsigned char *)b->data)[b->len++] = (unsigned char)c;
  b->data[b->len] = 0;
}

static const char *buf_text(const jbuf *b) { return b->data ? b->data : ""; }

static void buf_format(jbuf *b, const char *format, ...) {
  char piece[64];
  va_list ap;
  va_start(ap, format);
  vsnprintf(piece, sizeof piece, format, ap);
  va_end(ap);
  for (const char *p = piece; *p; p++) buf_byte(b, (unsigned char)*p);
}

static void buf_utf8(jbuf *b, unsigned cp) {
  if (cp < 0x80) {
    buf_byte(b, cp);
    return;
  }
  int extra = cp < 0x800 ? 1 : cp < 0x10000 ? 2 : 3;
  buf_byte(b, (0xff80u >> extra & 0xff) | cp >> 6 * extra);
  while (extra--) buf_byte(b, 0x80 | (cp >> 6 * extra & 0x3f));
}

static int is_container(const jvalue *v) { return v->kind == J_ARRAY || v->kind == J_OBJECT; }

static void release(jvalue *v) {
  while (v) {
    jvalue *next = v->next;
    if (v->kind == J_STRING) free(v->as.string.data);
    else if (is_container(v)) release(v->as.first);
    free(v->key.data);
    free(v);
    v = next;
  }
}

static int fail(jparser *p, const char *format, ...) {
  va_list ap;
  int n = snprintf(p->error, sizeof p->error, "column %d: ", (int)(p->at - p->start) + 1);
  va_start(ap, format);
  vsnprintf(p->error + n, sizeof p->error - n, format, ap);
  va_end(ap);
  return 0;
}

static int peek(jparser *p) {
  while (*p->at == ' ' || *p->at == '\t' || *p->at == '\r' || *p->at == '\n') p->at++;
  return *p->at;
}

static int eat(jparser *p, int c) {
  if (peek(p) != c) return 0;
  p->at++;
  return 1;
}

static int parse_hex(jparser *p, unsigned *out) {
  *out = 0;
  for (int i = 0; i < 4; i++, p->at++) {
    unsigned c = *p->at;
    if (c - '0' < 10) *out = *out << 4 | (c - '0');
    else if ((c | 32) - 'a' < 6) *out = *out << 4 | ((c | 32) - 'a' + 10);
    else return fail(p, "only %d of 4 hex digits", i);
  }
  return 1;
}

static int parse_unicode(jparser *p, jbuf *out) {
  unsigned cp, low;
  if (!parse_hex(p, &cp)) return 0;
  if ((cp & 0xf800) == 0xd800) {
    if (cp >= 0xdc00 || p->at[0] != '\\' || p->at[1] != 'u')
      return fail(p, "lone surrogate %04x", cp);
    p->at += 2;
    if (!parse_hex(p, &low)) return 0;
    if ((low & 0xfc00) != 0xdc00) return fail(p, "%04x cannot follow %04x", low, cp);
    cp = 0x10000 + ((cp & 0x3ff) << 10 | (low & 0x3ff));
  }
  buf_utf8(out, cp);
  return 1;
}

static int parse_string(jparser *p, jbuf *out) {
  if (!eat(p, '"')) return fail(p, "expected a string");
  for (;;) {
    unsigned c = *p->at;
    if (c < ' ') return fail(p, c == '\n' || !c ? "unterminated string" : "control character");
    p->at++;
    if (c == '"') return 1;
    if (c == '\\') {
      switch (c = *p->at++) {
        case '"': case '\\': case '/': break;
        case 'b': c = '\b'; break;
        case 'f': c = '\f'; break;
        case 'n': c = '\n'; break;
        case 'r': c = '\r'; break;
        case 't': c = '\t'; break;
        case 'u':
          if (!parse_unicode(p, out)) return 0;
          continue;
        default: return fail(p, "unknown escape '%c'", (int)c);
      }
    }
    buf_byte(out, c);
  }
}

static int skip_digits(jparser *p) {
  int n = 0;
  for (; *p->at >= '0' && *p->at <= '9'; p->at++) n++;
  return n;
}

static int parse_number(jparser *p, jvalue *v) {
  const char *text = (const char *)p->at;
  if (*p->at == '-') p->at++;
  int leading = *p->at, digits = skip_digits(p);
  if (!digits) return fail(p, "expected a value");
  if (leading == '0' && digits > 1) return fail(p, "leading zero");
  v->kind = digits > 18 ? J_REAL : J_INT;
  if (*p->at == '.') {
    p->at++;
    if (!skip_digits(p)) return fail(p, "empty %s", "fraction");
    v->kind = J_REAL;
  }
  if (*p->at == 'e' || *p->at == 'E') {
    if (*++p->at == '+' || *p->at == '-') p->at++;
    if (!skip_digits(p)) return fail(p, "empty %s", "exponent");
    v->kind = J_REAL;
  }
  if (v->kind == J_INT) v->as.integer = strtoll(text, NULL, 10);
  else v->as.real = strtod(text, NULL);
  return 1;
}

static int parse_word(jparser *p, const char *word) {
  size_t n = strlen(word);
  if (strncmp((const char *)p->at, word, n)) return fail(p, "expected '%s'", word);
  p->at += n;
  return 1;
}

static int parse_value(jparser *p, jvalue *v);

/* Children are linked in before they are parsed, so a failure leaks nothing. */
static int parse_members(jparser *p, jvalue *v, int close) {
  jvalue **tail = &v->as.first;
  if (++p->depth > MAX_DEPTH) return fail(p, "nested deeper than %d", MAX_DEPTH);
  p->at++;
  if (peek(p) != close) {
    do {
      jvalue *child = *tail = need(calloc(1, sizeof *child));
      tail = &child->next;
      if (v->kind == J_OBJECT) {
        if (!parse_string(p, &child->key)) return 0;
        if (!eat(p, ':')) return fail(p, "expected ':' after \"%s\"", buf_text(&child->key));
      }
      if (!parse_value(p, child)) return 0;
    } while (eat(p, ','));
  }
  p->depth--;
  return eat(p, close) || fail(p, "expected ',' or '%c'", close);
}

static int parse_value(jparser *p, jvalue *v) {
  switch (peek(p)) {
    case '{': v->kind = J_OBJECT; return parse_members(p, v, '}');
    case '[': v->kind = J_ARRAY; return parse_members(p, v, ']');
    case '"': v->kind = J_STRING; return parse_string(p, &v->as.string);
    case 't': v->kind = J_BOOL; v->as.truth = 1; return parse_word(p, "true");
    case 'f': v->kind = J_BOOL; return parse_word(p, "false");
    case 'n': return parse_word(p, "null");
    case 0: return fail(p, "unexpected end");
    default: return parse_number(p, v);
  }
}

static void write_string(jbuf *out, const jbuf *s) {
  static const char raw[] = "\"\\\b\f\n\r\t", escaped[] = "\"\\bfnrt";
  buf_byte(out, '"');
  for (size_t i = 0; i < s->len; i++) {
    unsigned char c = (unsigned char)s->data[i];
    const char *hit = c ? strchr(raw, c) : NULL;
    if (hit) buf_format(out, "\\%c", escaped[hit - raw]);
    else if (c < ' ') buf_format(out, "\\u%04x", c);
    else buf_byte(out, c);
  }
  buf_byte(out, '"');
}

static void write_value(jbuf *out, const jvalue *v, int indent, int level) {
  switch (v->kind) {
    case J_NULL: buf_format(out, "null"); break;
    case J_BOOL: buf_format(out, v->as.truth ? "true" : "false"); break;
    case J_INT: buf_format(out, "%lld", v->as.integer); break;
    case J_REAL: buf_format(out, "%.10g", v->as.real); break;
    case J_STRING: write_string(out, &v->as.string); break;
    default:
      buf_byte(out, v->kind == J_ARRAY ? '[' : '{');
      for (const jvalue *c = v->as.first; c; c = c->next) {
        if (indent) buf_format(out, "\n%*s", indent * (level + 1), "");
        if (v->kind == J_OBJECT) {
          write_string(out, &c->key);
          buf_format(out, indent ? ": " : ":");
        }
        write_value(out, c, indent, level + 1);
        if (c->next) buf_byte(out, ',');
        else if (indent) buf_format(out, "\n%*s", indent * level, "");
      }
      buf_byte(out, v->kind == J_ARRAY ? ']' : '}');
  }
}

static void print_value(const char *label, const jvalue *v, int indent) {
  jbuf out = {0};
  write_value(&out, v, indent, 0);
  printf("%s: %s\n", label, buf_text(&out));
  free(out.data);
}

static void sort_keys(jvalue *v) {
  if (!is_container(v)) return;
  for (jvalue *c = v->as.first; c; c = c->next) sort_keys(c);
  if (v->kind != J_OBJECT) return;
  jvalue *sorted = NULL, *c;
  while ((c = v->as.first)) {
    jvalue **slot = &sorted;
    v->as.first = c->next;
    while (*slot && strcmp(buf_text(&(*slot)->key), buf_text(&c->key)) <= 0) slot = &(*slot)->next;
    c->next = *slot;
    *slot = c;
  }
  v->as.first = sorted;
}

static const jvalue *lookup(const jvalue *v, const char *path) {
  while (v && *path == '/') {
    size_t n = strcspn(++path, "/");
    if (!is_container(v)) return NULL;
    const jvalue *c = v->as.first;
    if (v->kind == J_ARRAY) {
      if (strspn(path, "0123456789") != n) return NULL;
      for (int i = atoi(path); c && i > 0; i--) c = c->next;
    } else {
      while (c && (c->key.len != n || memcmp(buf_text(&c->key), path, n))) c = c->next;
    }
    v = c;
    path += n;
  }
  return v;
}

static double tally(const jvalue *v, int counts[J_KINDS]) {
  double sum = 0;
  for (; v; v = v->next) {
    counts[v->kind]++;
    if (v->kind == J_INT) sum += (double)v->as.integer;
    else if (v->kind == J_REAL) sum += v->as.real;
    else if (is_container(v)) sum += tally(v->as.first, counts);
  }
  return sum;
}

static int same_text(const jbuf *a, const jbuf *b) {
  return a->len == b->len && !memcmp(buf_text(a), buf_text(b), a->len);
}

static int same_scalar(const jvalue *a, const jvalue *b) {
  if (a->kind == J_INT && b->kind == J_REAL) return (double)a->as.integer == b->as.real;
  if (a->kind == J_REAL && b->kind == J_INT) return same_scalar(b, a);
  if (a->kind != b->kind) return 0;
  switch (a->kind) {
    case J_BOOL: return a->as.truth == b->as.truth;
    case J_INT: return a->as.integer == b->as.integer;
    case J_REAL: return a->as.real == b->as.real;
    case J_STRING: return same_text(&a->as.string, &b->as.string);
    default: return 1;
  }
}

static void path_step(jbuf *path, const jvalue *parent, const jvalue *child, int index) {
  buf_byte(path, '/');
  if (parent->kind == J_ARRAY) buf_format(path, "%d", index);
  for (size_t i = 0; i < child->key.len; i++) {
    unsigned char c = (unsigned char)child->key.data[i];
    if (c == '~' || c == '/') buf_format(path, "~%d", c == '/');
    else buf_byte(path, c);
  }
}

static int print_change(const jbuf *path, const jvalue *from, const jvalue *to) {
  jbuf out = {0};
  if (from) write_value(&out, from, 0, 0);
  if (from && to) buf_format(&out, " -> ");
  if (to) write_value(&out, to, 0, 0);
  printf("%s %.*s: %.60s\n", !from ? "add" : !to ? "remove" : "replace", (int)path->len,
         buf_text(path), buf_text(&out));
  free(out.data);
  return 1;
}

/* Both documents have sorted keys, so one merge pairs up their members. */
static int diff(jbuf *path, const jvalue *a, const jvalue *b) {
  if (!a || !b) return print_change(path, a, b);
  if (a->kind != b->kind || !is_container(a)) return same_scalar(a, b) ? 0 : print_change(path, a, b);
  const jvalue *x = a->as.first, *y = b->as.first;
  size_t mark = path->len;
  int changes = 0;
  for (int index = 0; x || y; index++) {
    int order = !x ? 1 : !y ? -1 : strcmp(buf_text(&x->key), buf_text(&y->key));
    path_step(path, a, order <= 0 ? x : y, index);
    changes += diff(path, order <= 0 ? x : NULL, order >= 0 ? y : NULL);
    path->len = mark;
    if (order <= 0) x = x->next;
    if (order >= 0) y = y->next;
  }
  return changes;
}

int main(int argc, char **argv) {
  static const char *const names[] = {"null", "bool", "int", "real", "string", "array", "object"};
  static unsigned char line[8192];
  int counts[J_KINDS] = {0};
  jvalue *last = NULL;
  jbuf path = {0};

  for (int number = 1; fgets((char *)line, sizeof line, stdin); number++) {
    jparser p = {line, line, 0, ""};
    jvalue *root = need(calloc(1, sizeof *root));
    if (parse_value(&p, root) && (!peek(&p) || fail(&p, "trailing text"))) {
      print_value("compact", root, 0);
      sort_keys(root);
      print_value("sorted", root, 2);
      for (int i = 1; i < argc; i++) {
        const jvalue *found = lookup(root, argv[i]);
        if (found) print_value(argv[i], found, 0);
      }
      printf("sum: %.8g\n", tally(root, counts));
      printf("%d changes\n", diff(&path, last, root));
      release(last);
      last = root;
    } else {
      printf("line %d, %s\n", number, p.error);
      release(root);
    }
  }
  release(last);
  free(path.data);
  for (int k = 0; k < J_KINDS; k++) printf("%6d %s\n", counts[k], names[k]);
  return 0;
}
