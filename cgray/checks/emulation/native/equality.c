// Whether two builds' values mean the same, though their code and data lie at different addresses.

enum { MOST_CONTENT = 256, POINTER_DEPTH = 2 };

static bool same_pointer(Machine *a, u64 x, Machine *b, u64 y, i64 depth);

static bool is_readable(const Machine *m, u64 address) {
  Zone zone = locate(m, address).zone;
  return zone != ZONE_NOWHERE && zone != ZONE_DEVICE;
}

// Reads without a trace, even from a machine that has stopped.
static u64 peek(Machine *m, u64 address, i64 size) {
  if (!is_readable(m, address)) return 0;
  touch_all(m, address, size);
  return stored(m, address, size);
}

// Which NaN an operation gives is up to the compiler. Without a type, only the usual two count.
static bool are_both_nan(u64 x, u64 y, i64 size, bool is_typed) {
  u64 usual = from_real(NAN, size), sign = 1ULL << (8 * size - 1);
  if (!is_typed) return (x & ~sign) == usual && (y & ~sign) == usual;
  return isnan(to_real(x, size)) && isnan(to_real(y, size));
}

static bool same_byte(Machine *a, u64 x, Machine *b, u64 y, Leaf leaf, i64 offset, i64 depth) {
  if (!((peek(a, x, 1) ^ peek(b, y, 1)) & leaf.mask)) return true;
  i64 back = offset - leaf.start;
  if (TYPE(leaf.type)->kind == KIND_FLOAT)
    return are_both_nan(peek(a, x - back, leaf.size), peek(b, y - back, leaf.size), leaf.size, true);
  // Code may keep an address in an integer or in bytes, and need not align it.
  for (back = 0; back < WORD; back++) {
    if (leaf.size == WORD && back != offset - leaf.start) continue;
    u64 left = peek(a, x - back, WORD), right = peek(b, y - back, WORD);
    if (left != right && same_pointer(a, left, b, right, depth)) return true;
  }
  for (i64 size = 4; size <= 8 && !leaf.type; size += 4)
    if (are_both_nan(peek(a, x - size + 1, size), peek(b, y - size + 1, size), size, false)) return true;
  return false;
}

static bool share_a_name(const Machine *a, const SymbolRow *x, const Machine *b, const SymbolRow *y) {
  for (const SymbolRow *i = x; i >= a->program.symbols && i->start == x->start; i--)
    for (const SymbolRow *j = y; j >= b->program.symbols && j->start == y->start; j--)
      if (i->name == j->name) return true;
  return false;
}

static bool has_name(const Machine *m, i64 name) {
  for (i64 i = 0; i < m->program.symbol_count; i++)
    if (m->program.symbols[i].name == name) return true;
  return false;
}

// What two pointers to the units' own data lead to: the rest of a variable, or else a string.
static bool same_content(Machine *a, u64 x, Place p, Machine *b, u64 y, Place q, i64 depth) {
  const SymbolRow *known = p.symbol ? p.symbol : q.symbol;
  i64 size = MOST_CONTENT, type = known ? known->type : RAW_TYPE, offset = p.symbol ? p.offset : q.offset;
  if (p.symbol) size = MIN(size, p.symbol->size - p.offset);
  if (q.symbol) size = MIN(size, q.symbol->size - q.offset);
  bool is_text = !(p.symbol && q.symbol && p.symbol->size - p.offset == q.symbol->size - q.offset);
  for (i64 i = 0; depth && i < size && is_readable(a, x + i); i++) {
    if (!same_byte(a, x + i, b, y + i, leaf_at(type, offset + i), offset + i, depth - 1)) return false;
    if (is_text && !peek(a, x + i, 1)) break;
  }
  return true;
}

static bool same_target(Machine *a, u64 x, Machine *b, u64 y, i64 depth) {
  Place p = locate(a, x), q = locate(b, y);
  if (p.zone == ZONE_NOWHERE || p.zone == ZONE_DEVICE || q.zone == ZONE_NOWHERE || q.zone == ZONE_DEVICE) return false;
  if (p.zone == ZONE_STACK || q.zone == ZONE_STACK) return p.zone == q.zone;
  if (p.zone == ZONE_INPUT || q.zone == ZONE_INPUT) return p.zone == q.zone && p.area == q.area && p.offset == q.offset;
  bool are_named = p.symbol && q.symbol;
  if (are_named && (p.symbol->is_function || q.symbol->is_function)) {
    // A function that was merged with its twin may have lost its name.
    bool is_merged = !has_name(b, p.symbol->name) || !has_name(a, q.symbol->name);
    return p.symbol->is_function == q.symbol->is_function && (is_merged || share_a_name(a, p.symbol, b, q.symbol));
  }
  if (are_named && p.symbol->is_exported && share_a_name(a, p.symbol, b, q.symbol)) return p.offset == q.offset;
  // Equal constants may be merged, so only variables are known by their names.
  bool are_variables = are_named && p.zone == ZONE_PRIVATE && q.zone == ZONE_PRIVATE && has_name(b, p.symbol->name);
  if (are_variables && !(share_a_name(a, p.symbol, b, q.symbol) && p.offset == q.offset)) return false;
  return same_content(a, x, p, b, y, q, depth);
}

static bool same_pointer(Machine *a, u64 x, Machine *b, u64 y, i64 depth) {
  if (x == y || same_target(a, x, b, y, depth)) return true;
  // The end of one variable may be the start of any other.
  const SymbolRow *p = symbol_at(a, x - 1), *q = symbol_at(b, y - 1);
  return p && q && x == (u64)(p->start + p->size) && y == (u64)(q->start + q->size) && share_a_name(a, p, b, q);
}

// Up to eight bytes from `offset` in a type, as a register holds them.
static bool same_bits(Machine *a, u64 x, Machine *b, u64 y, i64 type, i64 offset, i64 size) {
  for (i64 i = 0; i < size && x != y; i++) {
    Leaf leaf = leaf_within(type, 0, offset + i);
    if (!((x ^ y) >> 8 * i & leaf.mask)) continue;
    i64 start = leaf.size ? MAX(leaf.start - offset, 0) : i / WORD * WORD, width = leaf.size ? leaf.size : MIN(size, WORD);
    u64 left = truncated(x >> 8 * start, width), right = truncated(y >> 8 * start, width);
    if (TYPE(leaf.type)->kind == KIND_FLOAT ? !are_both_nan(left, right, width, true)
        : width < 4 || !same_pointer(a, left, b, right, POINTER_DEPTH)) return false;
  }
  return true;
}
