// Changing an input, at random or so that one of its comparisons comes out another way.

#define RANDOM(limit) below(&world->guide.random, limit)

static u64 next_random(void) { return draw(&world->guide.random); }

static void new_input(i64 entry, i64 fuel) {
  memset(&input, 0, offsetof(Input, cells));
  input.seed = next_random(), input.style = RANDOM(3), input.fuel = fuel, input.keeps_initial_values = !RANDOM(8);
  input.has_busy_callees = RANDOM(2);
  input.steps[input.step_count++] = (Step){entry, 0};
}

// Set a cell, unless its type can't hold the value.
static bool set_cell(Cell *cell, u64 value) {
  const TypeRow *type = TYPE(cell->type);
  value = truncated(value, cell->size);
  bool is_valid = type->kind <= KIND_UNSIGNED || type->kind == KIND_FLOAT || (type->kind == KIND_BOOL && value < 2);
  for (i64 i = 0; type->kind == KIND_ENUM && i < type->count; i++)
    is_valid |= truncated(world->tables.members[type->first + i].offset, cell->size) == value;
  if (type->kind == KIND_POINTER || type->kind == KIND_CALLBACK) is_valid = !value && !(type->traits & TRAIT_NOT_NULL);
  i64 region = type->kind == KIND_POINTER ? region_of(value) : -1;
  if (region >= 0 && may_share(cell->type, cell->area, region))
    is_valid = (i64)(value - region_address(region)) % MAX(TYPE(type->target)->size, 1) == 0;
  // An integer that looks like one of the guest's addresses would work as one only by chance.
  if (type->kind <= KIND_UNSIGNED && value - ADDRESS_PROGRAMS < ADDRESS_REGIONS - ADDRESS_PROGRAMS && section_at(world->reference, value)) is_valid = false;
  if (!is_valid || (u64)cell->value == value) return false;
  return cell->value = value, true;
}

static void regenerate(Cell *cell) {
  Style style = RANDOM(2) ? input.style : RANDOM(3);
  cell->value = truncated(make_value(&world->guide.random, cell, RANDOM(2), style), cell->size);
}

// Prefers those that were first used shortly before `end`.
static Cell *recent_cell(i64 end) {
  return &input.cells[RANDOM(4) ? end - 1 - RANDOM(MIN(end, 1 << RANDOM(4))) : RANDOM(end)];
}

static void change_cell(Cell *cell) {
  const TypeRow *type = TYPE(cell->type);
  i64 step = type->kind == KIND_POINTER ? MAX(TYPE(type->target)->size, 1) : 1;
  bool has_changed = false;
  switch (RANDOM(8)) {
  case 0: has_changed = set_cell(cell, cell->value + step * (RANDOM(2) ? 1 : -1)); break;
  case 1: has_changed = set_cell(cell, cell->value + step * (RANDOM(33) - 12)); break;
  case 2: has_changed = type->kind < KIND_FLOAT && set_cell(cell, cell->value ^ 1ULL << RANDOM(RANDOM(2) ? 8 : 8 * cell->size)); break;
  case 3: has_changed = set_cell(cell, 0); break;
  case 4: {
    const Cell *other = &input.cells[RANDOM(input.cell_count)];
    has_changed = TYPE(other->type)->kind == type->kind && other->size == cell->size && set_cell(cell, other->value);
  }
  }
  if (!has_changed) regenerate(cell);
}

// Bytes of a buffer that the code joins into one number, in either order.
static bool replace_bytes(const Cell *first, u64 old, u64 wanted, i64 width) {
  while (width > 2 && !((old | wanted) >> 4 * width)) width /= 2;
  for (int is_big = 0; is_big < 2; is_big++) {
    Cell *cells[8];
    i64 i = 0;
    for (; i < width; i++) {
      cells[i] = find_cell(first->area, first->offset + (is_big ? -i : i));
      if (!cells[i] || cells[i]->size != 1 || cells[i]->value != (u8)(old >> 8 * i)) break;
    }
    if (i < width) continue;
    while (i--) set_cell(cells[i], wanted >> 8 * i);
    return true;
  }
  return false;
}

static bool replace_value(Cell *cell, u64 old, u64 wanted, i64 width) {
  i64 size = MIN(cell->size, width);
  if (cell->size == 1 && (old | wanted) >> 8 && replace_bytes(cell, old, wanted, width)) return true;
  // A wide number is compared a half at a time.
  for (i64 shift = 0; shift < 8 * cell->size; shift += 8 * size) {
    u64 mask = truncated(-1ULL, size) << shift;
    if ((cell->value & mask) == (old << shift & mask) && (!shift || RANDOM(2)))
      return set_cell(cell, size < cell->size && size < 4 ? truncated(wanted, size) : (cell->value & ~mask) | (wanted << shift & mask));
  }
  return false;
}

static bool follow_hint(const Hint *hint) {
  i64 end = MIN(hint->cells_used, input.cell_count), width = hint->width;
  if (!end) return false;
  i64 nudge = hint->left != hint->right && RANDOM(has_seen(hint->site, EQUAL) ? 2 : 6) ? 0 : RANDOM(2) ? 1 : -1;
  bool is_swapped = !RANDOM(3);
  for (int side = 0; side < 2 && RANDOM(8); side++, is_swapped = !is_swapped) {
    u64 old = is_swapped ? hint->right : hint->left, wanted = (is_swapped ? hint->left : hint->right) + nudge;
    for (i64 i = end, skips = RANDOM(3) ? 0 : RANDOM(4); i-- && i > end - 256;) {
      Cell *cell = &input.cells[i];
      if (!old && !cell->value && is_pointer(cell->type) && !skips--) return regenerate(cell), true;
      bool is_match = (u8)cell->value == (u8)old || cell->size > width;
      if (is_match && skips-- <= 0 && replace_value(cell, old, wanted, width)) {
        if (cell->size == 1 && wanted < 256) world->guide.characters[world->guide.character_count++ % 256] = wanted;
        return true;
      }
    }
  }
  // The code may compare a sum, a multiple or a part of a cell.
  Cell *cell = recent_cell(end);
  i64 gap = extended(hint->right - hint->left + nudge, width), shift = RANDOM(4) ? 0 : RANDOM(8 * cell->size);
  if (RANDOM(4) == 0) return set_cell(cell, cell->value ^ (hint->left ^ hint->right) << shift);
  if (shift && RANDOM(2)) return set_cell(cell, cell->value + (gap >> RANDOM(4)));
  return set_cell(cell, cell->value + (u64)(RANDOM(4) ? gap : -gap) * (1ULL << shift));
}

static bool is_settled(const Hint *hint) {
  bool is_below = has_seen(hint->site, BELOW) || has_seen(hint->site, JUST_BELOW);
  bool is_above = has_seen(hint->site, ABOVE) || has_seen(hint->site, JUST_ABOVE);
  return has_seen(hint->site, EQUAL) && is_above && (is_below || !hint->right);
}

// A unit's own variables are seen only through its functions, so an input may call several.
static bool add_step(void) {
  i64 count = world->tables.entry_count, entry = RANDOM(count);
  bool is_after = RANDOM(2);
  u64 reads = 0, writes = 0;
  for (i64 i = 0; i < input.step_count; i++)
    reads |= world->progress[input.steps[i].entry].reads, writes |= world->progress[input.steps[i].entry].writes;
  if (input.step_count == MOST_STEPS || !(is_after ? writes : reads) || world->tables.entries[input.steps[0].entry].is_reset) return false;
  for (i64 i = 0; i < count; i++, entry = (entry + 1) % count) {
    const Progress *other = &world->progress[entry];
    if (!(is_after ? other->reads & writes : other->writes & reads) || world->tables.entries[entry].is_reset) continue;
    if (!is_after) memmove(input.steps + 1, input.steps, input.step_count * sizeof(Step));
    input.steps[is_after ? input.step_count : 0] = (Step){entry, input.step_count};
    input.step_count++, input.fuel += other->fuel;
    return true;
  }
  return false;
}

// New data along much the same path, as wrong arithmetic may not show on the values in hand.
static void refresh_data(void) {
  i64 kept = 0, odds = 1 + RANDOM(4);
  bool with_arguments = input.cell_count < 4 || !RANDOM(4);
  input.style = RANDOM(2) ? STYLE_RANDOM : STYLE_MIXED;
  for (i64 i = 0; i < input.cell_count; i++) {
    Cell *cell = &input.cells[i];
    bool is_data = TYPE(cell->type)->kind <= KIND_FLOAT && (SPACE_OF(cell->area) != SPACE_ARGUMENT || with_arguments);
    if (!is_data || RANDOM(odds)) input.cells[kept++] = *cell;
  }
  input.cell_count = kept;
}

// `known` are the comparisons of the input's own run.
static void mutate(const Hint *known, i64 count) {
  input.seed = next_random();
  index_cells();
  if (!RANDOM(5) && add_step() && RANDOM(2)) return;
  if (!RANDOM(40)) input.has_busy_callees ^= true;
  if (!input.cell_count) { input.keeps_initial_values = false; return; }
  if (!RANDOM(world->is_learning ? 16 : 4)) return refresh_data();
  for (i64 changes = 1 + RANDOM(2) * RANDOM(4); changes--;) {
    const Hint *hint = count && RANDOM(3) ? &known[RANDOM(count)] : NULL;
    for (int i = 0; hint && i < 6 && is_settled(hint); i++) hint = &known[RANDOM(count)];
    if (hint && follow_hint(hint)) continue;
    change_cell(hint && hint->cells_used ? recent_cell(MIN(hint->cells_used, input.cell_count)) : &input.cells[RANDOM(input.cell_count)]);
  }
}
