/* A small scripting language: lexer, parser, constant folder, bytecode compiler
 * and garbage-collected VM. Lines of "---" split a script into chunks. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define STACK_SIZE 4096
#define MAX_CALLS 100
#define MAX_LOCALS 32
#define MAX_NESTING 8

#define COUNT(a) ((int)(sizeof(a) / sizeof((a)[0])))
#define VEC(T) struct { T *at; int len, cap; }
#define APPEND(v, x) do { \
        if ((v).len == (v).cap) { \
            (v).cap = (v).cap ? (v).cap * 2 : 8; \
            (v).at = resize((v).at, (size_t)(v).cap * sizeof *(v).at); \
        } \
        (v).at[(v).len++] = (x); \
    } while (0)

/* ---- Values ---- */

typedef enum { NIL, BOOL, INT, REAL, NATIVE, STR, LIST, MAP, FUNC } Type;

static const char *const type_names[] = {
    "nil", "bool", "int", "real", "function", "string", "list", "map", "function",
};

typedef struct Cell { struct Cell *next; Type type; bool live; } Cell;

typedef struct {
    Type type;
    union {
        int64_t i;
        double r;
        const struct Native *native;
        Cell *cell;
        struct Str *str;
        struct List *list;
        struct Map *map;
        struct Func *func;
    };
} Value;

typedef struct Str { Cell cell; int len; uint32_t hash; char text[]; } Str;
typedef struct List { Cell cell; VEC(Value) items; } List;
typedef struct { Value key, value; int chain; } Entry;
typedef struct Map { Cell cell; VEC(Entry) entries; int *buckets, mask; } Map;
typedef struct { uint8_t op; uint16_t line; int32_t arg; } Instr;

typedef struct {
    const char *name;
    int params, slots, captures;
    VEC(Instr) code;
    VEC(Value) constants;
} Proto;

typedef struct Func { Cell cell; Proto *proto; Value captured[]; } Func;
typedef struct Native { const char *name, *signature; Value (*call)(Value *, int); } Native;
typedef struct { const char *name; Value value; bool defined; } Global;
typedef VEC(char) Text;

#define NIL_V ((Value){.type = NIL})
#define BOOL_V(x) ((Value){.type = BOOL, .i = (x) != 0})
#define INT_V(x) ((Value){.type = INT, .i = (x)})
#define REAL_V(x) ((Value){.type = REAL, .r = (x)})
#define IS_NUMBER(v) ((v).type == INT || (v).type == REAL)
#define AS_REAL(v) ((v).type == INT ? (double)(v).i : (v).r)
#define TYPE_NAME(v) (type_names[(v).type])
#define WRAP(a, op, b) ((int64_t)((uint64_t)(a) op (uint64_t)(b)))

static struct {
    Value stack[STACK_SIZE], *top, thrown;
    VEC(Global) globals;
    VEC(Proto *) protos;
    VEC(char *) names;
    Cell *heap;
    int cells, threshold, collections, calls, line;
    long steps;
    jmp_buf *handler;
    Text scratch;
} vm;

#define PUSH(v) do { \
        Value pushed = (v); \
        if (vm.top == vm.stack + STACK_SIZE) fail("stack overflow"); \
        *vm.top++ = pushed; \
    } while (0)
#define POP() (*--vm.top)
#define TOP(n) (vm.top[-1 - (n)])

static void *resize(void *p, size_t size)
{
    if (!(p = realloc(p, size)))
        exit(1);
    return p;
}

static Value allocate(Type type, size_t size)
{
    Cell *c = memset(resize(NULL, size), 0, size);
    c->type = type;
    c->next = vm.heap;
    vm.heap = c;
    vm.cells++;
    return (Value){.type = type, .cell = c};
}

static Value new_str(const char *text, int len)
{
    Value v = allocate(STR, sizeof(Str) + len + 1);
    v.str->len = len;
    for (int i = 0; i < len; i++) {
        v.str->text[i] = text[i];
        v.str->hash = v.str->hash * 167 + (unsigned char)text[i];
    }
    return v;
}

static Value new_list(const Value *items, int n)
{
    Value v = allocate(LIST, sizeof(List));
    for (int i = 0; i < n; i++)
        APPEND(v.list->items, items[i]);
    return v;
}

static _Noreturn void throw_value(Value v)
{
    vm.thrown = v;
    longjmp(*vm.handler, 1);
}

static _Noreturn void fail(const char *format, ...)
{
    char message[128];
    va_list ap;
    va_start(ap, format);
    vsnprintf(message, sizeof message, format, ap);
    va_end(ap);
    throw_value(new_str(message, (int)strlen(message)));
}

static void mark(Value v)
{
    if (v.type < STR || v.cell->live)
        return;
    v.cell->live = true;
    if (v.type == LIST) {
        for (int i = 0; i < v.list->items.len; i++)
            mark(v.list->items.at[i]);
    } else if (v.type == MAP) {
        for (int i = 0; i < v.map->entries.len; i++) {
            mark(v.map->entries.at[i].key);
            mark(v.map->entries.at[i].value);
        }
    } else if (v.type == FUNC) {
        for (int i = 0; i < v.func->proto->captures; i++)
            mark(v.func->captured[i]);
    }
}

static void sweep(void)
{
    Cell **link = &vm.heap, *c;
    while ((c = *link)) {
        if (c->live) {
            c->live = false;
            link = &c->next;
            continue;
        }
        if (c->type == LIST) {
            free(((List *)c)->items.at);
        } else if (c->type == MAP) {
            free(((Map *)c)->entries.at);
            free(((Map *)c)->buckets);
        }
        *link = c->next;
        free(c);
        vm.cells--;
    }
}

/* Runs only between instructions, so C code may hold values until it calls back. */
static void collect(void)
{
    for (Value *v = vm.stack; v < vm.top; v++)
        mark(*v);
    for (int i = 0; i < vm.globals.len; i++)
        mark(vm.globals.at[i].value);
    for (int i = 0; i < vm.protos.len; i++)
        for (int k = 0; k < vm.protos.at[i]->constants.len; k++)
            mark(vm.protos.at[i]->constants.at[k]);
    sweep();
    vm.threshold = vm.cells * 2 + 64;
    vm.collections++;
}

static bool truthy(Value v)
{
    return v.type == BOOL ? v.i != 0 : v.type != NIL;
}

static int compare(Value a, Value b)
{
    if (a.type == INT && b.type == INT)
        return (a.i > b.i) - (a.i < b.i);
    if (IS_NUMBER(a) && IS_NUMBER(b))
        return (AS_REAL(a) > AS_REAL(b)) - (AS_REAL(a) < AS_REAL(b));
    if (a.type == STR && b.type == STR) {
        int order = strcmp(a.str->text, b.str->text);
        return (order > 0) - (order < 0);
    }
    if (a.type != LIST || b.type != LIST)
        fail("cannot compare %s with %s", TYPE_NAME(a), TYPE_NAME(b));
    for (int i = 0; i < a.list->items.len && i < b.list->items.len; i++) {
        int order = compare(a.list->items.at[i], b.list->items.at[i]);
        if (order)
            return order;
    }
    return a.list->items.len - b.list->items.len;
}

static bool equal(Value a, Value b)
{
    if (a.type != b.type)
        return IS_NUMBER(a) && IS_NUMBER(b) && AS_REAL(a) == AS_REAL(b);
    switch (a.type) {
    case NIL: return true;
    case BOOL:
    case INT: return a.i == b.i;
    case REAL: return a.r == b.r;
    case NATIVE: return a.native == b.native;
    case STR: return a.str->hash == b.str->hash && !strcmp(a.str->text, b.str->text);
    case LIST:
        if (a.list->items.len != b.list->items.len)
            return false;
        for (int i = 0; i < a.list->items.len; i++)
            if (!equal(a.list->items.at[i], b.list->items.at[i]))
                return false;
        return true;
    default: return a.cell == b.cell;
    }
}

static uint32_t hash_of(Value key)
{
    if (key.type == STR)
        return key.str->hash;
    if (key.type != INT && key.type != BOOL)
        fail("a %s cannot be a key", TYPE_NAME(key));
    return (uint32_t)((uint64_t)key.i * 0xd1b54a32d192ed05u >> 40);
}

static Entry *map_find(Map *m, Value key)
{
    uint32_t hash = hash_of(key);
    for (int i = m->buckets ? m->buckets[hash & m->mask] : -1; i >= 0; i = m->entries.at[i].chain)
        if (equal(m->entries.at[i].key, key))
            return &m->entries.at[i];
    return NULL;
}

static void map_link(Map *m, int i)
{
    int *bucket = &m->buckets[hash_of(m->entries.at[i].key) & m->mask];
    m->entries.at[i].chain = *bucket;
    *bucket = i;
}

static void map_rehash(Map *m)
{
    m->mask = m->entries.cap - 1;
    m->buckets = resize(m->buckets, m->entries.cap * sizeof(int));
    for (int i = 0; i <= m->mask; i++)
        m->buckets[i] = -1;
    for (int i = 0; i < m->entries.len; i++)
        map_link(m, i);
}

static void map_set(Map *m, Value key, Value value)
{
    Entry *e = map_find(m, key);
    if (e) {
        e->value = value;
        return;
    }
    APPEND(m->entries, ((Entry){key, value, -1}));
    if (m->entries.cap != m->mask + 1)
        map_rehash(m);
    else
        map_link(m, m->entries.len - 1);
}

static void put(const char *s)
{
    for (; *s; s++)
        APPEND(vm.scratch, *s);
}

static void putf(const char *format, ...)
{
    char piece[80];
    va_list ap;
    va_start(ap, format);
    vsnprintf(piece, sizeof piece, format, ap);
    va_end(ap);
    put(piece);
}

static Value take_text(void)
{
    Value v = new_str(vm.scratch.at, vm.scratch.len);
    vm.scratch.len = 0;
    return v;
}

static void put_value(Value v, int depth)
{
    if (depth > MAX_NESTING) {
        put("...");
        return;
    }
    switch (v.type) {
    case NIL: put("nil"); break;
    case BOOL: put(v.i ? "true" : "false"); break;
    case INT: putf("%lld", (long long)v.i); break;
    case REAL: putf(v.r == floor(v.r) ? "%.1f" : "%.8g", v.r); break;
    case NATIVE: putf("<native %s>", v.native->name); break;
    case FUNC: putf("<fn %s/%d>", v.func->proto->name, v.func->proto->params); break;
    case STR:
        if (depth == 0) {
            put(v.str->text);
            break;
        }
        put("\"");
        for (const char *p = v.str->text; *p; p++) {
            if (*p == '\n' || *p == '\t')
                put(*p == '\n' ? "\\n" : "\\t");
            else
                putf(*p == '"' || *p == '\\' ? "\\%c" : "%c", *p);
        }
        put("\"");
        break;
    case LIST:
        put("[");
        for (int i = 0; i < v.list->items.len; i++) {
            put(i ? ", " : "");
            put_value(v.list->items.at[i], depth + 1);
        }
        put("]");
        break;
    case MAP:
        put("{");
        for (int i = 0; i < v.map->entries.len; i++) {
            put(i ? ", " : "");
            put_value(v.map->entries.at[i].key, depth + 1);
            put(": ");
            put_value(v.map->entries.at[i].value, depth + 1);
        }
        put("}");
        break;
    }
}

static const char *show(Value v, int depth)
{
    put_value(v, depth);
    return take_text().str->text;
}

/* ---- Operators ---- */

#define OPCODES(X) \
    X(ADD) X(SUB) X(MUL) X(DIV) X(MOD) X(POW) X(BAND) X(BOR) X(BXOR) X(SHL) X(SHR) \
    X(EQ) X(NE) X(LT) X(LE) X(GT) X(GE) X(IN) X(NEG) X(NOT) X(BNOT) \
    X(POP) X(DUP2) X(INDEX) X(SETINDEX) X(SLICE) X(THROW) X(RETURN) X(ENDTRY) \
    X(SMALL) X(CONST) X(LOCAL) X(SETLOCAL) X(GLOBAL) X(SETGLOBAL) X(DEFINE) X(CAPTURED) \
    X(LIST) X(MAP) X(UNPACK) X(CLOSURE) X(CALL) X(JUMP) X(UNLESS) X(AND) X(OR) X(NEXT) X(TRY)

#define AS_ENUM(name) OP_##name,
#define AS_TEXT(name) #name,
typedef enum { OPCODES(AS_ENUM) } Op;
static const char *const op_names[] = {OPCODES(AS_TEXT)};

static int64_t int_op(Op op, int64_t a, int64_t b)
{
    int64_t r = 1;
    switch (op) {
    case OP_ADD: return WRAP(a, +, b);
    case OP_SUB: return WRAP(a, -, b);
    case OP_MUL: return WRAP(a, *, b);
    case OP_BAND: return a & b;
    case OP_BOR: return a | b;
    case OP_BXOR: return a ^ b;
    case OP_SHL: return WRAP(a, <<, b & 63);
    case OP_SHR: return WRAP(a, >>, b & 63);
    case OP_POW:
        if (b < 0)
            fail("negative exponent");
        for (; b; b >>= 1, a = WRAP(a, *, a))
            if (b & 1)
                r = WRAP(r, *, a);
        return r;
    default:
        if (b == 0)
            fail("division by zero");
        if (b == -1)
            return op == OP_DIV ? WRAP(0, -, a) : 0;
        /* Division rounds down, so a remainder takes the divisor's sign. */
        r = a % b != 0 && (a < 0) != (b < 0);
        return op == OP_DIV ? a / b - r : a % b + r * b;
    }
}

static int position(Value haystack, Value needle)
{
    if (haystack.type == STR && needle.type == STR) {
        const char *hit = strstr(haystack.str->text, needle.str->text);
        return hit ? (int)(hit - haystack.str->text) : -1;
    }
    if (haystack.type != LIST)
        fail("cannot search a %s", TYPE_NAME(haystack));
    for (int i = 0; i < haystack.list->items.len; i++)
        if (equal(haystack.list->items.at[i], needle))
            return i;
    return -1;
}

static Value binary(Op op, Value a, Value b)
{
    switch (op) {
    case OP_EQ: return BOOL_V(equal(a, b));
    case OP_NE: return BOOL_V(!equal(a, b));
    case OP_LT: return BOOL_V(compare(a, b) < 0);
    case OP_LE: return BOOL_V(compare(a, b) <= 0);
    case OP_GT: return BOOL_V(compare(a, b) > 0);
    case OP_GE: return BOOL_V(compare(a, b) >= 0);
    case OP_IN: return BOOL_V(b.type == MAP ? map_find(b.map, a) != NULL : position(b, a) >= 0);
    default: break;
    }
    if (a.type == INT && b.type == INT)
        return INT_V(int_op(op, a.i, b.i));
    if (IS_NUMBER(a) && IS_NUMBER(b)) {
        double x = AS_REAL(a), y = AS_REAL(b);
        if (y == 0 && (op == OP_DIV || op == OP_MOD))
            fail("division by zero");
        switch (op) {
        case OP_ADD: return REAL_V(x + y);
        case OP_SUB: return REAL_V(x - y);
        case OP_MUL: return REAL_V(x * y);
        case OP_DIV: return REAL_V(x / y);
        case OP_MOD: return REAL_V(x - y * floor(x / y));
        case OP_POW: return REAL_V(pow(x, y));
        default: break;
        }
    }
    if (op == OP_ADD && a.type == STR) {
        put(a.str->text);
        put_value(b, 0);
        return take_text();
    }
    if (op == OP_MUL && a.type == STR && b.type == INT) {
        while (b.i-- > 0)
            put(a.str->text);
        return take_text();
    }
    if (op == OP_ADD && a.type == LIST && b.type == LIST) {
        Value r = new_list(a.list->items.at, a.list->items.len);
        for (int i = 0; i < b.list->items.len; i++)
            APPEND(r.list->items, b.list->items.at[i]);
        return r;
    }
    if (op == OP_MUL && a.type == LIST && b.type == INT) {
        Value r = new_list(NULL, 0);
        while (b.i-- > 0)
            for (int i = 0; i < a.list->items.len; i++)
                APPEND(r.list->items, a.list->items.at[i]);
        return r;
    }
    if (op == OP_BOR && a.type == MAP && b.type == MAP) {
        Value r = allocate(MAP, sizeof(Map));
        for (int i = 0; i < a.map->entries.len; i++)
            map_set(r.map, a.map->entries.at[i].key, a.map->entries.at[i].value);
        for (int i = 0; i < b.map->entries.len; i++)
            map_set(r.map, b.map->entries.at[i].key, b.map->entries.at[i].value);
        return r;
    }
    fail("cannot %s %s and %s", op_names[op], TYPE_NAME(a), TYPE_NAME(b));
}

static Value unary(Op op, Value v)
{
    if (op == OP_NOT)
        return BOOL_V(!truthy(v));
    if (v.type == INT)
        return INT_V(op == OP_NEG ? WRAP(0, -, v.i) : ~v.i);
    if (v.type == REAL && op == OP_NEG)
        return REAL_V(-v.r);
    fail("cannot %s a %s", op_names[op], TYPE_NAME(v));
}

static int length(Value v)
{
    switch (v.type) {
    case STR: return v.str->len;
    case LIST: return v.list->items.len;
    case MAP: return v.map->entries.len;
    default: fail("a %s has no elements", TYPE_NAME(v));
    }
}

static Value element(Value v, int i)
{
    if (v.type == STR)
        return new_str(v.str->text + i, 1);
    return v.type == LIST ? v.list->items.at[i] : v.map->entries.at[i].key;
}

static int offset(Value index, int len)
{
    if (index.type != INT)
        fail("a %s is not an index", TYPE_NAME(index));
    if (index.i < -len || index.i >= len)
        fail("index %lld is outside %d elements", (long long)index.i, len);
    return (int)(index.i < 0 ? index.i + len : index.i);
}

static int bound(Value index, int len, int otherwise)
{
    if (index.type == NIL)
        return otherwise;
    if (index.type == INT && (index.i >= len || index.i < -len))
        return index.i < 0 ? 0 : len;
    return offset(index, len);
}

static Value slice(Value v, Value from, Value to)
{
    int len = length(v), lo = bound(from, len, 0), hi = bound(to, len, len);
    if (v.type == MAP)
        fail("cannot slice a map");
    if (v.type == STR)
        return new_str(v.str->text + lo, hi > lo ? hi - lo : 0);
    return hi > lo ? new_list(v.list->items.at + lo, hi - lo) : new_list(NULL, 0);
}

/* ---- Lexer ---- */

typedef enum { T_END, T_LITERAL, T_NAME, T_SYMBOL } TokenKind;

static struct {
    const char *at;
    TokenKind kind;
    const char *text;
    Value value;
} lex;

#define IS_DIGIT(c) ((c) >= '0' && (c) <= '9')
#define IS_LETTER(c) (((c) >= 'a' && (c) <= 'z') || ((c) >= 'A' && (c) <= 'Z') || (c) == '_')

static const char *intern(const char *text, size_t len)
{
    for (int i = 0; i < vm.names.len; i++)
        if (!strncmp(vm.names.at[i], text, len) && !vm.names.at[i][len])
            return vm.names.at[i];
    char *copy = memcpy(resize(NULL, len + 1), text, len);
    copy[len] = 0;
    APPEND(vm.names, copy);
    return copy;
}

static int digit_value(int c)
{
    return IS_DIGIT(c) ? c - '0' : IS_LETTER(c) && c != '_' ? (c | 32) - 'a' + 10 : 99;
}

static Value lex_number(void)
{
    const char *start = lex.at;
    int base = 10;
    uint64_t n = 0;
    if (lex.at[0] == '0' && (lex.at[1] == 'x' || lex.at[1] == 'b')) {
        base = lex.at[1] == 'x' ? 16 : 2;
        lex.at += 2;
    }
    for (; *lex.at == '_' || digit_value(*lex.at) < base; lex.at++) {
        if (*lex.at == '_')
            continue;
        if (n > (uint64_t)(INT64_MAX - digit_value(*lex.at)) / base)
            fail("number too large");
        n = n * base + digit_value(*lex.at);
    }
    if (base == 10 && (*lex.at == 'e' || (*lex.at == '.' && IS_DIGIT(lex.at[1])))) {
        char *end;
        double r = strtod(start, &end);
        lex.at = end;
        return REAL_V(r);
    }
    if (IS_DIGIT(*lex.at) || IS_LETTER(*lex.at))
        fail("bad digit '%c' in base %d", *lex.at, base);
    return INT_V((int64_t)n);
}

static Value lex_string(void)
{
    for (char quote = *lex.at++; *lex.at != quote; lex.at++) {
        char c = *lex.at;
        if (!c || c == '\n')
            fail("unterminated string");
        if (c == '\\') {
            switch (c = *++lex.at) {
            case 'n': c = '\n'; break;
            case 't': c = '\t'; break;
            case '\\': case '"': case '\'': break;
            case 'x':
                if (digit_value(lex.at[1]) > 7 || digit_value(lex.at[2]) > 15)
                    fail("bad hex escape");
                c = (char)(digit_value(lex.at[1]) * 16 + digit_value(lex.at[2]));
                lex.at += 2;
                break;
            default: fail("bad escape");
            }
        }
        APPEND(vm.scratch, c);
    }
    lex.at++;
    return take_text();
}

static void advance(void)
{
    static const char *const keywords[] = {
        "and", "break", "catch", "continue", "do", "else", "fn", "for", "if", "in",
        "let", "match", "not", "or", "return", "throw", "try", "while",
    };
    static const char *const symbols[] = {
        "(", ")", ",", ";", "[", "]", "{", "}", "==", "=>", "=", ".", ":", "?", "~",
        "+=", "-=", "*=", "/=", "%=", "|=", "&=", "^=", "**", "<<", ">>", "<=", ">=", "!=",
        "+", "-", "*", "/", "%", "|", "&", "^", "<", ">",
    };
    for (;; lex.at++) {
        if (*lex.at == '#')
            lex.at += strcspn(lex.at, "\n");
        if (*lex.at == '\n')
            vm.line++;
        else if (*lex.at != ' ' && *lex.at != '\t')
            break;
    }
    const char *start = lex.at;
    lex.kind = T_LITERAL;
    lex.text = "literal";
    if (!*start) {
        lex.kind = T_END;
        lex.text = "end";
    } else if (IS_DIGIT(*start)) {
        lex.value = lex_number();
    } else if (*start == '"' || *start == '\'') {
        lex.value = lex_string();
    } else if (IS_LETTER(*start)) {
        while (IS_LETTER(*lex.at) || IS_DIGIT(*lex.at))
            lex.at++;
        lex.text = intern(start, lex.at - start);
        if (!strcmp(lex.text, "nil"))
            lex.value = NIL_V;
        else if (!strcmp(lex.text, "true") || !strcmp(lex.text, "false"))
            lex.value = BOOL_V(*start == 't');
        else
            lex.kind = T_NAME;
        for (int i = 0; i < COUNT(keywords); i++)
            if (!strcmp(lex.text, keywords[i]))
                lex.kind = T_SYMBOL;
    } else {
        int i = 0;
        while (strncmp(start, symbols[i], strlen(symbols[i])))
            if (++i == COUNT(symbols))
                fail("stray '%c'", *start);
        lex.kind = T_SYMBOL;
        lex.text = symbols[i];
        lex.at += strlen(lex.text);
    }
}

static bool looking_at(const char *symbol)
{
    return lex.kind == T_SYMBOL && !strcmp(lex.text, symbol);
}

static bool accept(const char *symbol)
{
    if (!looking_at(symbol))
        return false;
    advance();
    return true;
}

static void expect(const char *symbol)
{
    if (!accept(symbol))
        fail("expected '%s' before '%s'", symbol, lex.text);
}

/* ---- Parser ---- */

#define NODE_KINDS(X) \
    X(VALUE) X(NAME) X(UNARY) X(BINARY) X(LOGIC) X(CHOICE) X(CALL) X(INDEX) X(SLICE) X(LIST) \
    X(MAP) X(FN) X(BLOCK) X(LET) X(ASSIGN) X(UPDATE) X(EXPR) X(IF) X(WHILE) X(DO) X(FOR) \
    X(MATCH) X(ARM) X(BREAK) X(CONTINUE) X(RETURN) X(THROW) X(TRY)

#define AS_KIND(name) N_##name,
typedef enum { NODE_KINDS(AS_KIND) } Kind;
static const char *const kind_names[] = {NODE_KINDS(AS_TEXT)};

typedef struct Node {
    Kind kind;
    Op op;
    int line;
    const char *name;
    Value value;
    struct Node *a, *b, *c, *next;
} Node;

static VEC(Node *) nodes;

static const struct { const char *symbol; Op op; int level; } infix[] = {
    {"or", OP_OR, 1}, {"and", OP_AND, 2},
    {"==", OP_EQ, 3}, {"!=", OP_NE, 3}, {"<", OP_LT, 3}, {"<=", OP_LE, 3},
    {">", OP_GT, 3}, {">=", OP_GE, 3}, {"in", OP_IN, 3},
    {"|", OP_BOR, 4}, {"^", OP_BXOR, 5}, {"&", OP_BAND, 6}, {"<<", OP_SHL, 7}, {">>", OP_SHR, 7},
    {"+", OP_ADD, 8}, {"-", OP_SUB, 8}, {"*", OP_MUL, 9}, {"/", OP_DIV, 9}, {"%", OP_MOD, 9},
    {"**", OP_POW, 10},
};

static Node *expression(void);
static Node *statement(void);

static Node *node(Kind kind, Node *a)
{
    Node *n = resize(NULL, sizeof *n);
    *n = (Node){.kind = kind, .line = vm.line, .a = a};
    APPEND(nodes, n);
    return n;
}

static Node *literal(Value v)
{
    Node *n = node(N_VALUE, NULL);
    n->value = v;
    return n;
}

static Node *identifier(void)
{
    if (lex.kind != T_NAME)
        fail("expected a name before '%s'", lex.text);
    Node *n = node(N_NAME, NULL);
    n->name = lex.text;
    advance();
    return n;
}

static Node *name_as_string(void)
{
    const char *name = identifier()->name;
    return literal(new_str(name, (int)strlen(name)));
}

static Node *sequence(Node *(*item)(void), const char *close)
{
    Node *first = NULL, **tail = &first;
    while (!looking_at(close)) {
        *tail = item();
        while (*tail)
            tail = &(*tail)->next;
        if (!accept(","))
            break;
    }
    expect(close);
    return first;
}

static Node *pair(void)
{
    Node *key = lex.kind == T_NAME ? name_as_string() : expression();
    expect(":");
    key->next = expression();
    return key;
}

static Node *statements(void)
{
    Node *n = node(N_BLOCK, NULL);
    for (Node **tail = &n->a; lex.kind != T_END && !looking_at("}"); tail = &(*tail)->next)
        *tail = statement();
    return n;
}

static Node *block(void)
{
    expect("{");
    Node *n = statements();
    expect("}");
    return n;
}

static Node *function(const char *name)
{
    expect("(");
    Node *n = node(N_FN, sequence(identifier, ")"));
    n->name = name;
    n->b = accept("=>") ? node(N_RETURN, expression()) : block();
    return n;
}

static Node *primary(void)
{
    Node *n;
    if (lex.kind == T_NAME)
        return identifier();
    if (accept("["))
        return node(N_LIST, sequence(expression, "]"));
    if (accept("{"))
        return node(N_MAP, sequence(pair, "}"));
    if (accept("fn"))
        return function("lambda");
    if (accept("(")) {
        n = expression();
        expect(")");
        return n;
    }
    if (lex.kind != T_LITERAL)
        fail("unexpected '%s'", lex.text);
    n = literal(lex.value);
    advance();
    return n;
}

static Node *operand(void)
{
    Node *n;
    if (looking_at("-") || looking_at("~") || looking_at("not")) {
        Op op = *lex.text == '-' ? OP_NEG : *lex.text == '~' ? OP_BNOT : OP_NOT;
        advance();
        n = node(N_UNARY, operand());
        n->op = op;
        return n;
    }
    for (n = primary();;) {
        if (accept("(")) {
            n = node(N_CALL, n);
            n->b = sequence(expression, ")");
        } else if (accept(".")) {
            n = node(N_INDEX, n);
            n->b = name_as_string();
        } else if (accept("[")) {
            n = node(N_INDEX, n);
            n->b = looking_at(":") ? literal(NIL_V) : expression();
            if (accept(":")) {
                n->kind = N_SLICE;
                n->c = looking_at("]") ? literal(NIL_V) : expression();
            }
            expect("]");
        } else {
            return n;
        }
    }
}

static Node *operation(int level)
{
    Node *n = operand();
    for (;;) {
        int i = 0;
        while (i < COUNT(infix) && !looking_at(infix[i].symbol))
            i++;
        if (i == COUNT(infix) || infix[i].level < level)
            return n;
        advance();
        n = node(infix[i].level <= 2 ? N_LOGIC : N_BINARY, n);
        n->op = infix[i].op;
        n->b = operation(infix[i].level + (n->op != OP_POW));
    }
}

static Node *expression(void)
{
    Node *n = operation(1);
    if (accept("?")) {
        n = node(N_CHOICE, n);
        n->b = expression();
        expect(":");
        n->c = expression();
    }
    return n;
}

static Node *pattern(void)
{
    return accept("[") ? node(N_LIST, sequence(pattern, "]")) : identifier();
}

static Node *assignment(void)
{
    Node *n = node(N_EXPR, expression());
    if (accept("=")) {
        n->kind = N_ASSIGN;
        n->b = expression();
    } else if (lex.kind == T_SYMBOL && lex.text[1] == '=') {
        for (int i = 0; i < COUNT(infix); i++)
            if (infix[i].symbol[0] == lex.text[0] && !infix[i].symbol[1])
                n->op = infix[i].op;
        advance();
        n->kind = N_UPDATE;
        n->b = expression();
    }
    return n;
}

static Node *statement(void)
{
    Node *n;
    if (looking_at("{"))
        return block();
    if (accept("fn")) {
        n = node(N_LET, identifier());
        n->b = function(n->a->name);
        if (n->b->b->kind == N_BLOCK)
            return n;
    } else if (accept("if")) {
        n = node(N_IF, expression());
        n->b = block();
        if (accept("else"))
            n->c = looking_at("if") ? statement() : block();
        return n;
    } else if (accept("while")) {
        n = node(N_WHILE, expression());
        n->b = block();
        return n;
    } else if (accept("for")) {
        n = node(N_FOR, pattern());
        expect("in");
        n->b = expression();
        n->c = block();
        return n;
    } else if (accept("try")) {
        n = node(N_TRY, block());
        expect("catch");
        n->b = pattern();
        n->c = block();
        return n;
    } else if (accept("match")) {
        n = node(N_MATCH, expression());
        expect("{");
        for (Node **tail = &n->b; !accept("}"); tail = &(*tail)->next) {
            *tail = node(N_ARM, accept("else") ? NULL : sequence(expression, "=>"));
            (*tail)->b = statement();
        }
        return n;
    } else if (accept("do")) {
        n = node(N_DO, block());
        expect("while");
        n->b = expression();
    } else if (accept("let")) {
        n = node(N_LET, pattern());
        n->b = accept("=") ? expression() : literal(NIL_V);
    } else if (accept("return")) {
        n = node(N_RETURN, looking_at(";") ? literal(NIL_V) : expression());
    } else if (accept("throw")) {
        n = node(N_THROW, expression());
    } else if (accept("break")) {
        n = node(N_BREAK, NULL);
    } else if (accept("continue")) {
        n = node(N_CONTINUE, NULL);
    } else {
        n = assignment();
    }
    expect(";");
    return n;
}

static void replace(Node *n, const Node *with)
{
    Node *next = n->next;
    *n = *with;
    n->next = next;
}

/* Anything that could throw is left for run time, where it can be caught. */
static void fold(Node *n)
{
    for (; n; n = n->next) {
        fold(n->a);
        fold(n->b);
        fold(n->c);
        if (!n->a || n->a->kind != N_VALUE)
            continue;
        Value a = n->a->value;
        if (n->kind == N_UNARY && (n->op == OP_NOT || a.type == INT)) {
            replace(n, literal(unary(n->op, a)));
        } else if (n->kind == N_BINARY && n->b->kind == N_VALUE) {
            Value b = n->b->value;
            if ((a.type == INT && b.type == INT && b.i > 0 && n->op != OP_IN) ||
                (IS_NUMBER(a) && IS_NUMBER(b) && n->op <= OP_MUL) || (a.type == STR && n->op == OP_ADD))
                replace(n, literal(binary(n->op, a, b)));
        } else if (n->kind == N_LOGIC) {
            replace(n, truthy(a) == (n->op == OP_OR) ? n->a : n->b);
        } else if (n->kind == N_CHOICE || n->kind == N_IF) {
            replace(n, truthy(a) ? n->b : n->c ? n->c : node(N_BLOCK, NULL));
        }
    }
}

static void print_tree(const Node *n, int depth)
{
    for (; n; n = n->next) {
        printf("%*s%s", 2 * depth, "", kind_names[n->kind]);
        if (n->kind == N_VALUE)
            printf(" %s", show(n->value, 1));
        else if (n->name)
            printf(" %s", n->name);
        else if ((n->kind >= N_UNARY && n->kind <= N_LOGIC) || n->kind == N_UPDATE)
            printf(" %s", op_names[n->op]);
        putchar('\n');
        print_tree(n->a, depth + 1);
        print_tree(n->b, depth + 1);
        print_tree(n->c, depth + 1);
    }
}

/* ---- Compiler ---- */

/* Jumps that wait for a target are chained through their own arguments. */
#define NO_JUMP (-1)

typedef struct Loop { struct Loop *outer; int breaks, continues, tries; } Loop;

typedef struct Unit {
    struct Unit *outer;
    Proto *proto;
    const char *locals[MAX_LOCALS], *captures[MAX_LOCALS];
    int live, depth, tries;
    Loop *loop;
} Unit;

static void compile(Unit *u, const Node *n);

static int emit(Unit *u, Op op, int arg)
{
    APPEND(u->proto->code, ((Instr){(uint8_t)op, (uint16_t)vm.line, arg}));
    return u->proto->code.len - 1;
}

static void land(Unit *u, int jump)
{
    while (jump != NO_JUMP) {
        Instr *in = &u->proto->code.at[jump];
        jump = in->arg;
        in->arg = u->proto->code.len;
    }
}

static void emit_value(Unit *u, Value v)
{
    Proto *p = u->proto;
    int k = 0;
    if (v.type == INT && v.i >= INT16_MIN && v.i <= INT16_MAX) {
        emit(u, OP_SMALL, (int)v.i);
        return;
    }
    while (k < p->constants.len && !(p->constants.at[k].type == v.type && equal(p->constants.at[k], v)))
        k++;
    if (k == p->constants.len)
        APPEND(p->constants, v);
    emit(u, OP_CONST, k);
}

static int global_slot(const char *name)
{
    for (int i = 0; i < vm.globals.len; i++)
        if (vm.globals.at[i].name == name)
            return i;
    APPEND(vm.globals, ((Global){.name = name}));
    return vm.globals.len - 1;
}

static int new_local(Unit *u, const char *name)
{
    if (u->live == MAX_LOCALS)
        fail("too many locals in %s", u->proto->name);
    u->locals[u->live++] = name;
    if (u->live > u->proto->slots)
        u->proto->slots = u->live;
    return u->live - 1;
}

static int find_name(const char *const *names, int n, const char *name)
{
    while (n-- > 0 && names[n] != name)
        continue;
    return n;
}

static void emit_name(Unit *u, const char *name, bool store)
{
    int slot = find_name(u->locals, u->live, name);
    const Unit *owner = u->outer;
    if (slot >= 0) {
        emit(u, store ? OP_SETLOCAL : OP_LOCAL, slot);
        return;
    }
    while (owner && find_name(owner->locals, owner->live, name) < 0)
        owner = owner->outer;
    if (!owner) {
        emit(u, store ? OP_SETGLOBAL : OP_GLOBAL, global_slot(name));
        return;
    }
    if (store)
        fail("'%s' is captured by value", name);
    if ((slot = find_name(u->captures, u->proto->captures, name)) < 0) {
        if (u->proto->captures == MAX_LOCALS)
            fail("too many captures");
        u->captures[slot = u->proto->captures++] = name;
    }
    emit(u, OP_CAPTURED, slot);
}

static int siblings(const Node *n)
{
    return n ? 1 + siblings(n->next) : 0;
}

static void bind(Unit *u, const Node *target, bool declare)
{
    if (target->kind == N_LIST) {
        emit(u, OP_UNPACK, siblings(target->a));
        for (const Node *part = target->a; part; part = part->next)
            bind(u, part, declare);
    } else if (target->kind == N_INDEX) {
        compile(u, target->a);
        compile(u, target->b);
        emit(u, OP_SETINDEX, 1);
    } else if (target->kind != N_NAME) {
        fail("cannot assign to %s", kind_names[target->kind]);
    } else if (!declare) {
        emit_name(u, target->name, true);
    } else if (!u->outer && u->depth == 0) {
        emit(u, OP_DEFINE, global_slot(target->name));
    } else {
        emit(u, OP_SETLOCAL, new_local(u, target->name));
    }
}

static int compile_all(Unit *u, const Node *n)
{
    int count = 0;
    for (; n; n = n->next, count++)
        compile(u, n);
    return count;
}

static void compile_function(Unit *outer, const char *name, const Node *params, const Node *body)
{
    Unit u = {.outer = outer, .proto = resize(NULL, sizeof(Proto))};
    int index = vm.protos.len;
    *u.proto = (Proto){.name = name, .params = siblings(params)};
    APPEND(vm.protos, u.proto);
    for (; params; params = params->next) {
        if (find_name(u.locals, u.live, params->name) >= 0)
            fail("duplicate parameter '%s'", params->name);
        new_local(&u, params->name);
    }
    compile_all(&u, body);
    emit_value(&u, NIL_V);
    emit(&u, OP_RETURN, 0);

    for (Instr *in = u.proto->code.at; in < u.proto->code.at + u.proto->code.len; in++)
        if (in->op >= OP_JUMP && u.proto->code.at[in->arg].op == OP_JUMP)
            in->arg = u.proto->code.at[in->arg].arg;
    if (outer) {
        for (int i = 0; i < u.proto->captures; i++)
            emit_name(outer, u.captures[i], false);
        emit(outer, OP_CLOSURE, index);
    }
}

static void compile_loop(Unit *u, const Node *n)
{
    Loop loop = {u->loop, NO_JUMP, NO_JUMP, u->tries};
    int start = u->proto->code.len;
    u->loop = &loop;
    if (n->kind == N_FOR) {
        int subject = new_local(u, NULL), cursor = new_local(u, NULL);
        compile(u, n->b);
        emit(u, OP_SETLOCAL, subject);
        emit(u, OP_SMALL, 0);
        emit(u, OP_SETLOCAL, cursor);
        start = emit(u, OP_SMALL, subject);
        loop.breaks = emit(u, OP_NEXT, NO_JUMP);
        bind(u, n->a, true);
        compile(u, n->c);
        land(u, loop.continues);
    } else if (n->kind == N_WHILE) {
        compile(u, n->a);
        loop.breaks = emit(u, OP_UNLESS, NO_JUMP);
        compile(u, n->b);
        land(u, loop.continues);
    } else {
        compile(u, n->a);
        land(u, loop.continues);
        compile(u, n->b);
        loop.breaks = emit(u, OP_UNLESS, loop.breaks);
    }
    emit(u, OP_JUMP, start);
    land(u, loop.breaks);
    u->loop = loop.outer;
}

static void compile_match(Unit *u, const Node *n)
{
    int subject = new_local(u, NULL), done = NO_JUMP;
    compile(u, n->a);
    emit(u, OP_SETLOCAL, subject);
    for (const Node *arm = n->b; arm; arm = arm->next) {
        int hit = NO_JUMP, miss = NO_JUMP;
        for (const Node *label = arm->a; label; label = label->next) {
            emit(u, OP_LOCAL, subject);
            compile(u, label);
            emit(u, OP_NE, 0);
            hit = emit(u, OP_UNLESS, hit);
        }
        if (arm->a)
            miss = emit(u, OP_JUMP, NO_JUMP);
        else if (arm->next)
            fail("'else' must be the last arm");
        land(u, hit);
        compile(u, arm->b);
        done = emit(u, OP_JUMP, done);
        land(u, miss);
    }
    land(u, done);
}

static void compile_scope(Unit *u, const Node *n)
{
    int live = u->live;
    u->depth++;
    if (n->kind == N_BLOCK) {
        compile_all(u, n->a);
    } else if (n->kind == N_MATCH) {
        compile_match(u, n);
    } else if (n->kind == N_TRY) {
        int handler = emit(u, OP_TRY, NO_JUMP);
        u->tries++;
        compile(u, n->a);
        u->tries--;
        emit(u, OP_ENDTRY, 0);
        int done = emit(u, OP_JUMP, NO_JUMP);
        land(u, handler);
        bind(u, n->b, true);
        compile(u, n->c);
        land(u, done);
    } else {
        compile_loop(u, n);
    }
    u->depth--;
    u->live = live;
}

static void compile(Unit *u, const Node *n)
{
    int jump;
    vm.line = n->line;
    switch (n->kind) {
    case N_VALUE: emit_value(u, n->value); break;
    case N_NAME: emit_name(u, n->name, false); break;
    case N_LIST: emit(u, OP_LIST, compile_all(u, n->a)); break;
    case N_MAP: emit(u, OP_MAP, compile_all(u, n->a)); break;
    case N_FN: compile_function(u, n->name, n->a, n->b); break;
    case N_UNARY:
    case N_BINARY:
    case N_INDEX:
    case N_SLICE:
        compile(u, n->a);
        compile_all(u, n->b);
        compile_all(u, n->c);
        emit(u, n->kind == N_INDEX ? OP_INDEX : n->kind == N_SLICE ? OP_SLICE : n->op, 0);
        break;
    case N_LOGIC:
        compile(u, n->a);
        jump = emit(u, n->op, NO_JUMP);
        compile(u, n->b);
        land(u, jump);
        break;
    case N_CHOICE:
    case N_IF:
        compile(u, n->a);
        jump = emit(u, OP_UNLESS, NO_JUMP);
        compile(u, n->b);
        if (n->c) {
            int skip = emit(u, OP_JUMP, NO_JUMP);
            land(u, jump);
            compile(u, n->c);
            jump = skip;
        }
        land(u, jump);
        break;
    case N_CALL:
        compile(u, n->a);
        emit(u, OP_CALL, compile_all(u, n->b));
        break;
    case N_LET:
    case N_ASSIGN:
        compile(u, n->b);
        bind(u, n->a, n->kind == N_LET);
        break;
    case N_UPDATE:
        if (n->a->kind == N_INDEX) {
            compile(u, n->a->a);
            compile(u, n->a->b);
            emit(u, OP_DUP2, 0);
            emit(u, OP_INDEX, 0);
            compile(u, n->b);
            emit(u, n->op, 0);
            emit(u, OP_SETINDEX, 0);
        } else {
            compile(u, n->a);
            compile(u, n->b);
            emit(u, n->op, 0);
            bind(u, n->a, false);
        }
        break;
    case N_EXPR:
    case N_RETURN:
    case N_THROW:
        compile(u, n->a);
        emit(u, n->kind == N_EXPR ? OP_POP : n->kind == N_RETURN ? OP_RETURN : OP_THROW, 0);
        break;
    case N_BREAK:
    case N_CONTINUE:
        if (!u->loop)
            fail("%s outside a loop", kind_names[n->kind]);
        for (int i = u->loop->tries; i < u->tries; i++)
            emit(u, OP_ENDTRY, 0);
        if (n->kind == N_BREAK)
            u->loop->breaks = emit(u, OP_JUMP, u->loop->breaks);
        else
            u->loop->continues = emit(u, OP_JUMP, u->loop->continues);
        break;
    default: compile_scope(u, n);
    }
}

static void print_code(const Proto *p)
{
    printf("%s: %d parameters, %d slots, %d captures\n", p->name, p->params, p->slots, p->captures);
    for (int pc = 0; pc < p->code.len; pc++) {
        Instr in = p->code.at[pc];
        printf("%4d %s", pc, op_names[in.op]);
        if (in.op == OP_CONST)
            printf(" %s", show(p->constants.at[in.arg], 1));
        else if (in.op >= OP_GLOBAL && in.op <= OP_DEFINE)
            printf(" %s", vm.globals.at[in.arg].name);
        else if (in.op == OP_CLOSURE)
            printf(" %s", vm.protos.at[in.arg]->name);
        else if (in.op >= OP_SMALL)
            printf(in.op >= OP_JUMP ? " -> %d" : " %d", in.arg);
        putchar('\n');
    }
}

/* ---- Virtual machine ---- */

typedef struct { Func *func; Value *slots; int pc; } Frame;
typedef enum { LEFT_TRY, RETURNED, THREW } Outcome;

static Outcome run(Frame *f);

/* One letter an argument; those after '|' are optional, and '*' takes any more. */
static void check_arguments(const Native *native, const Value *args, int n)
{
    const char *s = native->signature;
    for (int i = 0; i < n && *s != '*'; i++, s++) {
        bool ok = true;
        s += *s == '|';
        switch (*s) {
        case 0: fail("too many arguments to %s", native->name);
        case 'i': ok = args[i].type == INT; break;
        case 'n': ok = IS_NUMBER(args[i]); break;
        case 's': ok = args[i].type == STR; break;
        case 'l': ok = args[i].type == LIST; break;
        case 'm': ok = args[i].type == MAP; break;
        case 'f': ok = args[i].type == FUNC || args[i].type == NATIVE; break;
        }
        if (!ok)
            fail("argument %d of %s cannot be a %s", i + 1, native->name, TYPE_NAME(args[i]));
    }
    if (n < (int)strcspn(native->signature, "|*"))
        fail("too few arguments to %s", native->name);
}

static Value call(int n)
{
    Value *args = vm.top - n, callee = args[-1], result;
    if (callee.type == NATIVE) {
        check_arguments(callee.native, args, n);
        result = callee.native->call(args, n);
    } else if (callee.type == FUNC) {
        Frame frame = {callee.func, args, 0};
        const Proto *p = callee.func->proto;
        if (n != p->params)
            fail("%s takes %d arguments, not %d", p->name, p->params, n);
        if (++vm.calls > MAX_CALLS)
            fail("calls nested too deeply");
        for (int i = n; i < p->slots; i++)
            PUSH(NIL_V);
        run(&frame);
        vm.calls--;
        result = TOP(0);
    } else {
        fail("cannot call a %s", TYPE_NAME(callee));
    }
    vm.top = args - 1;
    return result;
}

static Value apply(Value callee, const Value *args, int n)
{
    PUSH(callee);
    for (int i = 0; i < n; i++)
        PUSH(args[i]);
    return call(n);
}

static Outcome run_guarded(Frame *f)
{
    jmp_buf here, *const outer = vm.handler;
    Value *const top = vm.top;
    const int calls = vm.calls;
    vm.handler = &here;
    if (setjmp(here)) {
        vm.handler = outer;
        vm.top = top;
        vm.calls = calls;
        vm.scratch.len = 0;
        return THREW;
    }
    Outcome outcome = run(f);
    vm.handler = outer;
    return outcome;
}

/* Two integers are by far the commonest operands, and skip the general routine. */
#define FAST(name, int_result) \
    case OP_##name: \
        b = POP(); \
        a = TOP(0); \
        TOP(0) = a.type == INT && b.type == INT ? int_result : binary(OP_##name, a, b); \
        break

static Outcome run(Frame *f)
{
    const Proto *p = f->func->proto;
    for (;;) {
        Instr in = p->code.at[f->pc++];
        Value a, b, c;
        vm.line = in.line;
        vm.steps++;
        if (vm.cells > vm.threshold)
            collect();
        switch ((Op)in.op) {
        FAST(ADD, INT_V(WRAP(a.i, +, b.i)));
        FAST(SUB, INT_V(WRAP(a.i, -, b.i)));
        FAST(MUL, INT_V(WRAP(a.i, *, b.i)));
        FAST(BAND, INT_V(a.i & b.i));
        FAST(BOR, INT_V(a.i | b.i));
        FAST(BXOR, INT_V(a.i ^ b.i));
        FAST(EQ, BOOL_V(a.i == b.i));
        FAST(NE, BOOL_V(a.i != b.i));
        FAST(LT, BOOL_V(a.i < b.i));
        FAST(LE, BOOL_V(a.i <= b.i));
        FAST(GT, BOOL_V(a.i > b.i));
        FAST(GE, BOOL_V(a.i >= b.i));
        case OP_DIV: case OP_MOD: case OP_POW: case OP_SHL: case OP_SHR: case OP_IN:
            b = POP();
            TOP(0) = binary(in.op, TOP(0), b);
            break;
        case OP_NEG: case OP_NOT: case OP_BNOT:
            TOP(0) = unary(in.op, TOP(0));
            break;
        case OP_POP: vm.top--; break;
        case OP_DUP2: PUSH(TOP(1)); PUSH(TOP(1)); break;
        case OP_SMALL: PUSH(INT_V(in.arg)); break;
        case OP_CONST: PUSH(p->constants.at[in.arg]); break;
        case OP_LOCAL: PUSH(f->slots[in.arg]); break;
        case OP_CAPTURED: PUSH(f->func->captured[in.arg]); break;
        case OP_SETLOCAL: f->slots[in.arg] = POP(); break;
        case OP_CALL: PUSH(call(in.arg)); break;
        case OP_JUMP: f->pc = in.arg; break;
        case OP_THROW: throw_value(POP());
        case OP_RETURN: return RETURNED;
        case OP_ENDTRY: return LEFT_TRY;
        case OP_GLOBAL:
        case OP_SETGLOBAL:
        case OP_DEFINE: {
            Global *g = &vm.globals.at[in.arg];
            if (!(g->defined |= in.op == OP_DEFINE))
                fail("'%s' is not defined", g->name);
            if (in.op == OP_GLOBAL)
                PUSH(g->value);
            else
                g->value = POP();
            break;
        }
        case OP_INDEX:
            b = POP();
            a = TOP(0);
            if (a.type == MAP) {
                const Entry *e = map_find(a.map, b);
                if (!e)
                    fail("no key %s", show(b, 1));
                TOP(0) = e->value;
            } else {
                TOP(0) = element(a, offset(b, length(a)));
            }
            break;
        case OP_SETINDEX:
            /* The argument says whether the value is under its target or on top. */
            a = TOP(2 - in.arg);
            b = TOP(1 - in.arg);
            c = TOP(2 * in.arg);
            vm.top -= 3;
            if (a.type == MAP)
                map_set(a.map, b, c);
            else if (a.type == LIST)
                a.list->items.at[offset(b, a.list->items.len)] = c;
            else
                fail("cannot change a %s", TYPE_NAME(a));
            break;
        case OP_SLICE:
            c = POP();
            b = POP();
            TOP(0) = slice(TOP(0), b, c);
            break;
        case OP_LIST:
            vm.top -= in.arg;
            PUSH(new_list(vm.top, in.arg));
            break;
        case OP_MAP:
            a = allocate(MAP, sizeof(Map));
            vm.top -= in.arg;
            for (int i = 0; i < in.arg; i += 2)
                map_set(a.map, vm.top[i], vm.top[i + 1]);
            PUSH(a);
            break;
        case OP_UNPACK:
            a = POP();
            if (length(a) != in.arg)
                fail("expected %d elements, found %d", in.arg, length(a));
            for (int i = in.arg; i-- > 0;)
                PUSH(element(a, i));
            break;
        case OP_CLOSURE: {
            Proto *inner = vm.protos.at[in.arg];
            a = allocate(FUNC, sizeof(Func) + inner->captures * sizeof(Value));
            a.func->proto = inner;
            for (int i = inner->captures; i-- > 0;)
                a.func->captured[i] = POP();
            PUSH(a);
            break;
        }
        case OP_UNLESS:
            if (!truthy(POP()))
                f->pc = in.arg;
            break;
        case OP_AND:
        case OP_OR:
            if (truthy(TOP(0)) == (in.op == OP_OR))
                f->pc = in.arg;
            else
                vm.top--;
            break;
        case OP_NEXT: {
            Value *state = &f->slots[POP().i];
            if (state[1].i < length(state[0]))
                PUSH(element(state[0], (int)state[1].i++));
            else
                f->pc = in.arg;
            break;
        }
        case OP_TRY: {
            Outcome outcome = run_guarded(f);
            if (outcome == RETURNED)
                return RETURNED;
            if (outcome == THREW) {
                PUSH(vm.thrown);
                f->pc = in.arg;
            }
            break;
        }
        }
    }
}

/* ---- Library ---- */

#define DEFINE(name) static Value lib_##name(Value *arg, int n)
#define ITEMS(v) ((v).list->items)

DEFINE(print)
{
    for (int i = 0; i < n; i++)
        printf(i ? " %s" : "%s", show(arg[i], 0));
    putchar('\n');
    return NIL_V;
}

DEFINE(format)
{
    int used = 1;
    for (const char *s = arg[0].str->text; *s; s++) {
        int width = 0, places = 2;
        if (*s != '%' || *++s == '%') {
            APPEND(vm.scratch, *s);
            continue;
        }
        while (IS_DIGIT(*s) && width < 100)
            width = width * 10 + (*s++ - '0');
        if (*s == '.' && IS_DIGIT(s[1])) {
            places = s[1] - '0';
            s += 2;
        }
        if (used == n)
            fail("format needs more than %d values", n - 1);
        Value v = arg[used++];
        int end = vm.scratch.len + width;
        if (*s == 'd' && v.type == INT)
            putf("%*lld", width, (long long)v.i);
        else if (*s == 'x' && v.type == INT)
            putf("%0*llx", width, (unsigned long long)v.i);
        else if (*s == 'f' && IS_NUMBER(v))
            putf("%*.*f", width, places, AS_REAL(v));
        else if (*s == 's' || *s == 'q')
            put_value(v, *s == 'q');
        else
            fail("bad format for a %s", TYPE_NAME(v));
        while (vm.scratch.len < end)
            put(" ");
    }
    return take_text();
}

DEFINE(range)
{
    int64_t from = n > 1 ? arg[0].i : 0, to = arg[n > 1].i, step = n > 2 ? arg[2].i : 1;
    Value r = new_list(NULL, 0);
    if (step == 0)
        fail("range with no step");
    for (; step > 0 ? from < to : from > to; from = WRAP(from, +, step))
        APPEND(ITEMS(r), INT_V(from));
    return r;
}

DEFINE(push)
{
    for (int i = 1; i < n; i++)
        APPEND(ITEMS(arg[0]), arg[i]);
    return arg[0];
}

DEFINE(pop)
{
    List *l = arg[0].list;
    int i = offset(n > 1 ? arg[1] : INT_V(-1), l->items.len);
    Value v = l->items.at[i];
    memmove(l->items.at + i, l->items.at + i + 1, (--l->items.len - i) * sizeof(Value));
    return v;
}

DEFINE(get)
{
    const Entry *e = map_find(arg[0].map, arg[1]);
    return e ? e->value : n > 2 ? arg[2] : NIL_V;
}

DEFINE(split)
{
    const char *s = arg[0].str->text, *separator = n > 1 ? arg[1].str->text : " ", *hit;
    Value r = new_list(NULL, 0);
    if (!*separator)
        fail("empty separator");
    for (; (hit = strstr(s, separator)); s = hit + strlen(separator))
        APPEND(ITEMS(r), new_str(s, (int)(hit - s)));
    APPEND(ITEMS(r), new_str(s, (int)strlen(s)));
    return r;
}

DEFINE(join)
{
    for (int i = 0; i < ITEMS(arg[0]).len; i++) {
        if (i && n > 1)
            put(arg[1].str->text);
        put_value(ITEMS(arg[0]).at[i], 0);
    }
    return take_text();
}

DEFINE(reduce)
{
    Value both[2];
    if (n < 3 && length(arg[0]) == 0)
        fail("nothing to reduce");
    both[0] = n > 2 ? arg[2] : element(arg[0], 0);
    for (int i = n < 3; i < length(arg[0]); i++) {
        both[1] = element(arg[0], i);
        both[0] = apply(arg[1], both, 2);
    }
    return both[0];
}

static Value transform(Value source, Value func, bool filter)
{
    Value r = new_list(NULL, 0);
    PUSH(r);
    for (int i = 0; i < length(source); i++) {
        PUSH(element(source, i));
        Value result = apply(func, &TOP(0), 1), item = POP();
        if (!filter || truthy(result))
            APPEND(ITEMS(r), filter ? item : result);
    }
    return r;
}

DEFINE(sorted)
{
    Value keys = n > 1 ? transform(arg[0], arg[1], false) : arg[0];
    Value order = new_list(NULL, 0);
    if (ITEMS(keys).len != ITEMS(arg[0]).len)
        fail("list changed during sort");
    for (int i = 0; i < ITEMS(keys).len; i++) {
        int lo = 0, hi = i;
        while (lo < hi) {
            int mid = (lo + hi) / 2;
            if (compare(ITEMS(keys).at[i], ITEMS(keys).at[ITEMS(order).at[mid].i]) < 0)
                hi = mid;
            else
                lo = mid + 1;
        }
        APPEND(ITEMS(order), NIL_V);
        memmove(ITEMS(order).at + lo + 1, ITEMS(order).at + lo, (i - lo) * sizeof(Value));
        ITEMS(order).at[lo] = INT_V(i);
    }
    for (int i = 0; i < ITEMS(order).len; i++)
        ITEMS(order).at[i] = ITEMS(arg[0]).at[ITEMS(order).at[i].i];
    return order;
}

static Value extreme(const Value *v, int n, int sign)
{
    if (n == 1 && v->type == LIST) {
        n = ITEMS(*v).len;
        v = ITEMS(*v).at;
    }
    if (n == 0)
        fail("no values to choose from");
    const Value *best = v;
    while (--n > 0)
        if (compare(*++v, *best) * sign > 0)
            best = v;
    return *best;
}

static Value to_number(Value v, Type type)
{
    if (v.type == STR) {
        char *end;
        double r = strtod(v.str->text, &end);
        if (*end || end == v.str->text)
            fail("%s is not a number", show(v, 1));
        v = REAL_V(r);
    }
    if (!IS_NUMBER(v))
        fail("cannot convert a %s", TYPE_NAME(v));
    if (type == REAL)
        return REAL_V(AS_REAL(v));
    if (v.type == REAL && !(fabs(v.r) < 9e18))
        fail("too large for an int");
    return v.type == REAL ? INT_V((int64_t)v.r) : v;
}

static Value remove_key(Map *m, Value key)
{
    Entry *e = map_find(m, key);
    if (e) {
        memmove(e, e + 1, (m->entries.at + --m->entries.len - e) * sizeof *e);
        map_rehash(m);
    }
    return BOOL_V(e != NULL);
}

static Value map_items(const Map *m)
{
    Value r = new_list(NULL, 0);
    for (int i = 0; i < m->entries.len; i++)
        APPEND(ITEMS(r), new_list((Value[]){m->entries.at[i].key, m->entries.at[i].value}, 2));
    return r;
}

static Value zip(Value a, Value b)
{
    Value r = new_list(NULL, 0);
    for (int i = 0; i < length(a) && i < length(b); i++)
        APPEND(ITEMS(r), new_list((Value[]){element(a, i), element(b, i)}, 2));
    return r;
}

static Value reversed(Value v)
{
    Value r = new_list(NULL, 0);
    for (int i = length(v); i-- > 0;)
        APPEND(ITEMS(r), element(v, i));
    return v.type == STR ? lib_join(&r, 1) : r;
}

static Value recase(const Str *s, char from, char to)
{
    for (int i = 0; i < s->len; i++)
        APPEND(vm.scratch, s->text[i] >= from && s->text[i] < from + 26 ? s->text[i] - from + to : s->text[i]);
    return take_text();
}

static Value trim(const Str *s)
{
    int lo = (int)strspn(s->text, " \t\n"), hi = s->len;
    while (hi > lo && strchr(" \t\n", s->text[hi - 1]))
        hi--;
    return new_str(s->text + lo, hi - lo);
}

#define ONE_LINERS(X) \
    X(len, "v", INT_V(length(arg[0]))) \
    X(type, "v", (put(TYPE_NAME(arg[0])), take_text())) \
    X(str, "v", (put_value(arg[0], 0), take_text())) \
    X(int, "v", to_number(arg[0], INT)) \
    X(real, "v", to_number(arg[0], REAL)) \
    X(ord, "s", INT_V((unsigned char)arg[0].str->text[0])) \
    X(chr, "i", (putf("%c", (int)(arg[0].i & 127)), take_text())) \
    X(upper, "s", recase(arg[0].str, 'a', 'A')) \
    X(lower, "s", recase(arg[0].str, 'A', 'a')) \
    X(trim, "s", trim(arg[0].str)) \
    X(find, "vv", INT_V(position(arg[0], arg[1]))) \
    X(remove, "mv", remove_key(arg[0].map, arg[1])) \
    X(items, "m", map_items(arg[0].map)) \
    X(zip, "vv", zip(arg[0], arg[1])) \
    X(reversed, "v", reversed(arg[0])) \
    X(map, "vf", transform(arg[0], arg[1], false)) \
    X(filter, "vf", transform(arg[0], arg[1], true)) \
    X(min, "*", extreme(arg, n, -1)) \
    X(max, "*", extreme(arg, n, 1)) \
    X(abs, "n", AS_REAL(arg[0]) < 0 ? unary(OP_NEG, arg[0]) : arg[0]) \
    X(floor, "n", to_number(REAL_V(floor(AS_REAL(arg[0]))), INT)) \
    X(round, "n", to_number(REAL_V(round(AS_REAL(arg[0]))), INT)) \
    X(sqrt, "n", REAL_V(sqrt(AS_REAL(arg[0])))) \
    X(exp, "n", REAL_V(exp(AS_REAL(arg[0])))) \
    X(log, "n", REAL_V(log(AS_REAL(arg[0])))) \
    X(sin, "n", REAL_V(sin(AS_REAL(arg[0])))) \
    X(cos, "n", REAL_V(cos(AS_REAL(arg[0])))) \
    X(atan2, "nn", REAL_V(atan2(AS_REAL(arg[0]), AS_REAL(arg[1]))))

#define AS_FUNCTION(name, signature, result) \
    static Value lib_##name(Value *arg, int n) { (void)n; return result; }
ONE_LINERS(AS_FUNCTION)

#define AS_NATIVE(name, signature, result) {#name, signature, lib_##name},
static const Native natives[] = {
    {"print", "*", lib_print}, {"format", "s*", lib_format}, {"range", "i|ii", lib_range},
    {"push", "l*", lib_push}, {"pop", "l|i", lib_pop}, {"get", "mv|v", lib_get},
    {"split", "s|s", lib_split}, {"join", "l|s", lib_join}, {"reduce", "vf|v", lib_reduce},
    {"sorted", "l|f", lib_sorted},
    ONE_LINERS(AS_NATIVE)
};

/* ---- Driver ---- */

static void evaluate(const char *source)
{
    int first = vm.protos.len;
    lex.at = source;
    advance();
    Node *tree = statements();
    if (lex.kind != T_END)
        fail("unmatched '}'");
    fold(tree);
    compile_function(NULL, "chunk", NULL, tree->a);
    if (!strncmp(source, "#list", 5)) {
        print_tree(tree, 0);
        for (int i = first; i < vm.protos.len; i++)
            print_code(vm.protos.at[i]);
    }
    Value chunk = allocate(FUNC, sizeof(Func));
    chunk.func->proto = vm.protos.at[first];
    apply(chunk, NULL, 0);
}

static void run_chunk(const char *source, int line)
{
    static jmp_buf uncaught;
    vm.handler = &uncaught;
    vm.top = vm.stack;
    vm.calls = 0;
    vm.line = line;
    if (setjmp(uncaught)) {
        vm.scratch.len = 0;
        printf("line %d: %s\n", vm.line, show(vm.thrown, 0));
    } else {
        evaluate(source);
    }
    while (nodes.len > 0)
        free(nodes.at[--nodes.len]);
}

static void run_file(FILE *in)
{
    Text chunk = {0};
    char line[256];
    int number = 0, first = 1;
    bool more;
    do {
        more = fgets(line, sizeof line, in) != NULL;
        number++;
        if (more && strcmp(line, "---\n")) {
            for (const char *p = line; *p; p++)
                APPEND(chunk, *p);
            continue;
        }
        APPEND(chunk, 0);
        run_chunk(chunk.at, first);
        chunk.len = 0;
        first = number + 1;
    } while (more);
    free(chunk.at);
}

int main(int argc, char **argv)
{
    for (int i = 0; i < COUNT(natives); i++) {
        int slot = global_slot(intern(natives[i].name, strlen(natives[i].name)));
        vm.globals.at[slot].value = (Value){.type = NATIVE, .native = &natives[i]};
        vm.globals.at[slot].defined = true;
    }
    for (int i = 1; i < argc; i++) {
        FILE *in = strcmp(argv[i], "-") ? fopen(argv[i], "r") : stdin;
        if (!in) {
            printf("cannot open %s\n", argv[i]);
            continue;
        }
        run_file(in);
        fclose(in);
    }
    printf("%ld steps, %d collections, %d cells\n", vm.steps, vm.collections, vm.cells);

    sweep();
    for (int i = 0; i < vm.protos.len; i++) {
        free(vm.protos.at[i]->code.at);
        free(vm.protos.at[i]->constants.at);
        free(vm.protos.at[i]);
    }
    for (int i = 0; i < vm.names.len; i++)
        free(vm.names.at[i]);
    free(vm.protos.at);
    free(vm.names.at);
    free(vm.globals.at);
    free(vm.scratch.at);
    free(nodes.at);
    return 0;
}
