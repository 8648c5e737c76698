// The cells of an input: finding them, and making new ones from their types.

static struct { u32 stamp, cell; } cell_slots[CELL_SLOTS];
static u32 cell_stamp, cell_order[MOST_CELLS];
static u8 is_cell_used[MOST_CELLS];
static i64 cells_used;
static bool is_input_full;
static i64 plainness;  // How far the input may be trusted to be a sensible one.

static bool is_pointer(i64 type) { return TYPE(type)->kind == KIND_POINTER; }
static bool is_integer(i64 type) { return TYPE(type)->kind <= KIND_UNSIGNED; }

static Leaf padding_at(i64 offset) { return (Leaf){.start = offset, .size = 1}; }

// `offset` is within the type, or in the open array that ends it. `start` counts from `base`.
static Leaf leaf_within(i64 number, i64 base, i64 offset) {
  Leaf leaf = {.mask = 0xFF};
  for (;;) {
    const TypeRow *type = TYPE(number);
    const MemberRow *members = world->tables.members + type->first;
    leaf.traits |= type->traits & (TRAIT_VOLATILE | TRAIT_CONST);
    if (type->kind == KIND_ARRAY) {
      i64 step = TYPE(type->target)->size, within = step ? offset % step : offset;
      base += offset - within, offset = within, number = type->target, leaf.is_element = true;
    } else if (type->kind == KIND_RECORD) {
      i64 low = 0, high = type->count;
      while (low < high) {
        i64 middle = (low + high) / 2;
        if (members[middle].offset <= offset) low = middle + 1; else high = middle;
      }
      if (!low) return padding_at(base + offset);
      const MemberRow *member = members + low - 1;
      bool is_array = TYPE(member->type)->kind == KIND_ARRAY;
      i64 size = TYPE(member->type)->size;
      if (offset - member->offset >= size && !(is_array && !size)) return padding_at(base + offset);
      if (member->mask) leaf.mask = member->mask;
      if (is_array) leaf.array = type->first + low;
      base += member->offset, offset -= member->offset, number = member->type;
      leaf.is_element = false;
    } else if (type->kind == KIND_UNION) {
      leaf.mask = 0, leaf.start = base + offset;
      for (i64 i = 0; i < type->count; i++) {
        if (offset >= TYPE(members[i].type)->size) continue;
        Leaf option = leaf_within(members[i].type, base, offset);
        leaf.mask |= option.mask, leaf.traits |= option.traits & TRAIT_VOLATILE;
        i64 kind = TYPE(option.type)->kind;
        bool is_address = kind == KIND_POINTER || kind == KIND_CALLBACK;
        if (!leaf.pointer) leaf.pointer = is_address ? option.type : option.pointer;
      }
      return leaf;
    } else {
      bool is_raw = type->kind == KIND_RAW;
      leaf.type = is_raw ? RAW_TYPE : number;
      leaf.start = is_raw ? base + offset : base, leaf.size = is_raw ? 0 : type->size;
      return leaf;
    }
  }
}

static bool has_open_end(const TypeRow *type) {
  if (type->kind != KIND_RECORD || !type->count) return false;
  const TypeRow *last = TYPE(world->tables.members[type->first + type->count - 1].type);
  return last->kind == KIND_ARRAY && !last->size;
}

// A pointer may lead to an array of its type, so any offset has a leaf.
static Leaf leaf_at(i64 number, i64 offset) {
  const TypeRow *type = TYPE(number);
  if (!type->size || has_open_end(type))
    return leaf_within(offset < 0 ? RAW_TYPE : number, 0, offset);
  i64 within = (offset % type->size + type->size) % type->size;
  Leaf leaf = leaf_within(number, offset - within, within);
  leaf.is_element |= type->kind < KIND_RECORD && (offset != within || type->size == 1);
  return leaf;
}

static u64 region_address(i64 number) {
  return ADDRESS_REGIONS + number * ADDRESS_REGION_BYTES + ADDRESS_REGION_MARGIN + input.regions[number].shift;
}

// Gives -1 for an address that is in no region of the input.
static i64 region_of(u64 address) {
  u64 number = (address - ADDRESS_REGIONS) / ADDRESS_REGION_BYTES;
  return number < MOST_REGIONS && input.regions[number].is_used ? (i64)number : -1;
}

static i64 depth_of(i64 area) {
  return SPACE_OF(area) == SPACE_REGION ? input.regions[NUMBER_OF(area)].depth + 1 : 0;
}

static u64 new_region(i64 pointer, i64 area) {
  for (i64 i = 0; i < MOST_REGIONS; i++)
    if (!input.regions[i].is_used) {
      const TypeRow *type = TYPE(pointer);
      input.regions[i] = (Region){type->target, 0, true, MIN(depth_of(area), 200), type->traits};
      // Code may subtract any two pointers of one type, so they differ by whole elements.
      i64 step = 16 * TYPE(type->target)->size;
      if (step && step <= 4096) input.regions[i].shift = (step - region_address(i) % step) % step;
      return region_address(i);
    }
  is_input_full = true;
  return 0;
}

// Whether a pointer of this type may point into a region that another pointer made.
static bool may_share(i64 pointer, i64 area, i64 region) {
  const TypeRow *type = TYPE(pointer), *ours = TYPE(type->target);
  const Region *other = &input.regions[region];
  const TypeRow *theirs = TYPE(other->type);
  bool is_alone = (type->traits | other->traits) & (TRAIT_RESTRICT | TRAIT_SCRATCH | TRAIT_FRESH);
  bool is_alike = ours->plain == theirs->plain && !((ours->traits ^ theirs->traits) & TRAIT_VOLATILE);
  // Memory of no known type may hold any structure, so only arguments share it.
  return other->is_used && !is_alone && is_alike && (ours->plain || (!other->depth && SPACE_OF(area) == SPACE_ARGUMENT));
}

static u64 shared_region(u64 *random, i64 pointer, i64 area) {
  const TypeRow *target = TYPE(TYPE(pointer)->target);
  u64 found = 0, count = 0;
  for (i64 i = 0; i < 48; i++)
    if (may_share(pointer, area, i) && !below(random, ++count)) found = region_address(i);
  bool is_buffer = target->kind < KIND_RECORD && target->kind != KIND_RAW;
  return found && is_buffer && below(random, 4) ? found + target->size * below(random, 24) : found;
}

static u64 make_pointer(u64 *random, i64 pointer, i64 area) {
  const TypeRow *type = TYPE(pointer);
  i64 depth = depth_of(area);
  bool is_linked = TYPE(type->target)->kind >= KIND_POINTER;
  u64 odds_of_null = depth > 3 ? 2 : depth > 1 && is_linked ? 5 : 24;
  if (!(type->traits & TRAIT_NOT_NULL) && !below(random, odds_of_null)) return 0;
  bool is_text = TYPE(type->target)->size == 1;
  u64 shared = below(random, is_text && depth ? 3 : 10) ? 0 : shared_region(random, pointer, area);
  return shared ? shared : new_region(pointer, area);
}

static u64 make_character(u64 *random) {
  static const char usual[] = "0123456789abcxyzAEZ _-+.,:/\n\t";
  const Guide *guide = &world->guide;
  if (!below(random, 4 << (input.seed >> 8) % 5)) return 0;
  u64 choice = below(random, 8);
  if (input.style == STYLE_RANDOM || (input.style == STYLE_MIXED && choice < 2)) return draw(random);
  if (choice < 5 && guide->character_count)
    return guide->characters[below(random, MIN(guide->character_count, 256))];
  return choice == 7 ? below(random, 8) : (u64)usual[below(random, sizeof usual - 1)];
}

static u64 make_integer(u64 *random, i64 size, bool is_data, Style style) {
  u64 choice = below(random, 20);
  if (style == STYLE_RANDOM && (is_data || choice < 8)) return draw(random);
  if (style == STYLE_MIXED && is_data && choice < 10) return draw(random);
  if (style == STYLE_SMALL || choice < 12)
    return below(random, choice % 4 == 0 ? 2 : choice % 4 == 3 ? 40 : 9);
  if (choice < 14) return below(random, 300);
  if (choice < 16) return -below(random, 5);
  if (choice < 17) return (1ULL << (8 * size - 1)) - below(random, 2);
  if (choice < 19) return (1ULL << below(random, 8 * size)) + below(random, 3) - 1;
  return draw(random) >> (64 - 8 * size + below(random, 8 * size));
}

static double make_real(u64 *random, Style style) {
  static const double special[] = {0.0, -0.0, INFINITY, -INFINITY, NAN, 0.5, 1e-30, 1e30};
  double unit = (double)below(random, 1ULL << 53) / (1ULL << 53), sign = below(random, 4) ? 1 : -1;
  u64 choice = below(random, style == STYLE_SMALL ? 20 : 25);
  if (choice < 5) return sign * below(random, 9);
  if (choice < 20) return sign * unit * (choice < 13 ? 1 : choice < 17 ? 10 : 1000);
  return choice < 24 ? sign * ldexp(unit, (int)below(random, 80) - 40) : special[below(random, 8)];
}

static u64 callback_address(i64 type, i64 variant) {
  return ADDRESS_RETURN + ADDRESS_STUB_BYTES * (1 + TYPE(type)->target) + 4 * variant + world->processor.code_bit;
}

static u64 make_value(u64 *random, const Cell *cell, bool is_element, Style style) {
  const TypeRow *type = TYPE(cell->type);
  switch (type->kind) {
  case KIND_BOOL: return below(random, 2);
  case KIND_ENUM: return world->tables.members[type->first + below(random, type->count)].offset;
  case KIND_FLOAT: return from_real(make_real(random, style), cell->size);
  case KIND_POINTER: return make_pointer(random, cell->type, cell->area);
  case KIND_CALLBACK:
    if (!below(random, 12)) return 0;
    return callback_address(cell->type, below(random, ADDRESS_STUB_BYTES / 4));
  }
  if (cell->size == 1 && is_element) return make_character(random);
  // Most functions say that all went well with a zero, and most loops wait for a flag.
  if (SPACE_OF(cell->area) == SPACE_RESULT && below(random, 3) == 0) return 0;
  if (SPACE_OF(cell->area) == SPACE_DEVICE && below(random, 4)) return draw(random);
  return make_integer(random, cell->size, is_element || (!cell->type && input.seed & 64), style);
}

static u32 *cell_slot(i64 area, i64 offset, bool is_new) {
  for (u64 i = mix(area, offset);; i++) {
    __typeof__(*cell_slots) *slot = &cell_slots[i % CELL_SLOTS];
    if (slot->stamp != cell_stamp) {
      if (is_new) slot->stamp = cell_stamp;
      return is_new ? &slot->cell : NULL;
    }
    const Cell *cell = &input.cells[slot->cell];
    if (cell->area == area && cell->offset == offset) return &slot->cell;
  }
}

static Cell *find_cell(i64 area, i64 offset) {
  u32 *slot = cell_slot(area, offset, false);
  return slot ? &input.cells[*slot] : NULL;
}

static void index_cells(void) {
  cell_stamp++, cells_used = 0, is_input_full = false;
  memset(is_cell_used, 0, input.cell_count);
  plainness = input.style != STYLE_SMALL ? 1 : input.cell_count ? 8 : 128;
  for (i64 i = 0; i < input.cell_count; i++) {
    const Cell *cell = &input.cells[i];
    *cell_slot(cell->area, cell->offset, true) = i;
    if (is_integer(cell->type) && cell->size > 1 && (u64)cell->value > 40) plainness = 1;
  }
}

static const Cell *use_cell(const Cell *cell) {
  i64 number = cell - input.cells;
  if (!is_cell_used[number]) is_cell_used[number] = true, cell_order[cells_used++] = number;
  return cell;
}

// The cell that holds a leaf. Where it has no type, the access that needs it gives the size.
static const Cell *cell_for(i64 area, Leaf leaf, i64 access_bytes) {
  static Cell spare;
  Cell *found = find_cell(area, leaf.start), cell = {area, leaf.start, leaf.size, leaf.type};
  for (i64 back = 1; !found && !leaf.size && back < 8; back++)
    if ((found = find_cell(area, leaf.start - back)) && found->size <= back) found = NULL;
  // What a stub stores, or a device gives, may have had another type before the input was changed.
  bool is_stale = found && leaf.size && (found->size != leaf.size || (found->type != leaf.type && found->type != RAW_POINTER));
  if (found && !is_stale) return use_cell(found);
  u64 random = mix(mix(input.seed, area), leaf.start);
  if (!leaf.size) {
    cell.size = access_bytes >= 8 ? 8 : access_bytes >= 4 ? 4 : access_bytes >= 2 ? 2 : 1;
    while (leaf.start % cell.size) cell.size /= 2;
    for (i64 ahead = cell.size - 1; ahead; ahead--)
      if (find_cell(area, leaf.start + ahead)) cell.size = 1;
    if (leaf.pointer && cell.size == WORD && below(&random, 2)) cell.type = leaf.pointer;
  }
  bool is_element = leaf.is_element || (!leaf.size && cell.size == 1 && input.seed & 32);
  u64 value = leaf.mask == 0xFF ? make_value(&random, &cell, is_element, input.style) : draw(&random);
  cell.value = truncated(value, cell.size);
  if (found) return *found = cell, use_cell(found);
  if (input.cell_count == MOST_CELLS) return is_input_full = true, spare = cell, &spare;
  input.cells[input.cell_count] = cell;
  *cell_slot(area, cell.offset, true) = input.cell_count;
  return use_cell(&input.cells[input.cell_count++]);
}

// Up to eight bytes of an area that is not memory, such as an argument.
static u64 area_bytes(i64 area, i64 type, i64 offset, i64 size) {
  u64 value = 0;
  for (i64 done = 0; done < size;) {
    Leaf leaf = leaf_within(type, 0, offset + done);
    const Cell *cell = cell_for(area, leaf, size - done);
    i64 skipped = offset + done - cell->offset;
    value |= (u64)cell->value >> 8 * skipped << 8 * done;
    done += cell->size - skipped;
  }
  return truncated(value, size);
}

// Keep the cells and regions that the last run used, in the order in which it first used them.
static void drop_unused_cells(void) {
  static Cell kept[MOST_CELLS];
  bool is_named[MOST_REGIONS] = {0};
  for (i64 i = 0; i < cells_used; i++) {
    kept[i] = input.cells[cell_order[i]];
    i64 region = is_pointer(kept[i].type) ? region_of(kept[i].value) : -1;
    if (region >= 0) is_named[region] = true;
    if (SPACE_OF(kept[i].area) == SPACE_REGION) is_named[NUMBER_OF(kept[i].area)] = true;
  }
  memcpy(input.cells, kept, cells_used * sizeof *kept);
  input.cell_count = cells_used;
  for (i64 i = 0; i < MOST_REGIONS; i++) input.regions[i].is_used = is_named[i];
  index_cells();
}

static size_t input_bytes(const Input *of) { return (const u8 *)(of->cells + of->cell_count) - (const u8 *)of; }
static void copy_input(Input *to, const Input *from) { memcpy(to, from, input_bytes(from)); }
