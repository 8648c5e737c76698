// A guest's memory, which is filled from the input as it is first read.

enum {  // A byte's shadow. The first byte of a line also speaks for the line.
  DEFINED = 1, WRITTEN = 2,
  UNREAD = 4,  // On the stack: written, and not read since. Such a byte is meant for a callee.
  PUSHED = 8, LINE_LISTED = 64, LINE_CHANGED = 128,
};

static u8 junk_byte(Machine *m, u64 address) {
  return m->junk == JUNK_ZEROS ? 0 : m->junk == JUNK_ONES ? 0xFF : mix(address, 7);
}

static u64 junk_word(Machine *m, u64 reg) {
  return m->junk == JUNK_ZEROS ? 0 : m->junk == JUNK_ONES ? -1ULL : mix(reg, 9);
}

static const SectionRow *section_at(const Machine *m, u64 address) {
  const SectionRow *rows = m->program.sections;
  i64 low = 0, high = m->program.section_count;
  while (low < high) {
    i64 middle = (low + high) / 2;
    if ((u64)rows[middle].start <= address) low = middle + 1; else high = middle;
  }
  return low && address < (u64)rows[low - 1].end ? &rows[low - 1] : NULL;
}

// Of several names for one thing, the last.
static const SymbolRow *symbol_at(const Machine *m, u64 address) {
  const SymbolRow *rows = m->program.symbols;
  i64 low = 0, high = m->program.symbol_count;
  while (low < high) {
    i64 middle = (low + high) / 2;
    if ((u64)rows[middle].start <= address) low = middle + 1; else high = middle;
  }
  return low && address - rows[low - 1].start < (u64)rows[low - 1].size ? &rows[low - 1] : NULL;
}

static bool is_on_stack(const Machine *m, u64 address) {
  return m->stack_top - 1 - address < ADDRESS_STACK_BYTES / 2;
}

static bool is_shared(i64 variable) {
  const Tables *tables = &world->tables;
  return variable >= 0 && tables->variables[variable].is_shared
    && !tables->entries[input.steps[0].entry].is_reset;
}

static Place locate(const Machine *m, u64 address) {
  if (is_on_stack(m, address)) return (Place){ZONE_STACK};
  i64 region = region_of(address);
  if (region >= 0)
    return (Place){ZONE_INPUT, region, address - region_address(region), input.regions[region].type};
  u64 import = (address - ADDRESS_IMPORTS) / ADDRESS_IMPORT_BYTES;
  if (import < (u64)MIN(m->program.variable_count, MOST_IMPORTS)) {
    i64 start = m->program.variables[import], type = world->tables.variables[import].type;
    if ((u64)(start - ADDRESS_IMPORTS) / ADDRESS_IMPORT_BYTES == import)
      return (Place){ZONE_INPUT, AREA(SPACE_VARIABLE, import), address - start, type};
  }
  const SectionRow *section = section_at(m, address);
  if (!section) {
    bool is_ours = address >= ADDRESS_PROGRAMS && address < 0x80000000;
    bool is_device = address < GUEST_BYTES - 8 && !is_ours && world->is_device_page[address >> 16];
    return (Place){is_device ? ZONE_DEVICE : ZONE_NOWHERE, AREA(SPACE_DEVICE, (u32)address)};
  }
  Place place = {section->is_writable ? ZONE_PRIVATE : ZONE_CONSTANT, .symbol = symbol_at(m, address)};
  if (place.symbol) {
    place.offset = address - place.symbol->start, place.type = place.symbol->type;
    if (section->is_writable && is_shared(place.symbol->variable))
      place.zone = ZONE_INPUT, place.area = AREA(SPACE_VARIABLE, place.symbol->variable);
  }
  return place;
}

static u64 address_of(const Machine *m, i64 area, i64 offset) {
  i64 number = NUMBER_OF(area);
  return offset + (SPACE_OF(area) == SPACE_REGION ? region_address(number) : (u64)m->program.variables[number]);
}

static void list_line(Machine *m, u64 address) {
  u64 line = address & -(u64)LINE_BYTES;
  if (m->shadow[line] & LINE_LISTED) return;
  if (m->run.line_count >= MOST_LINES - 64) halt(m, STOP_OUT_OF_TIME);
  if (m->run.line_count == MOST_LINES) return;
  m->shadow[line] |= LINE_LISTED, m->lines[m->run.line_count++] = line;
}

static void define_byte(Machine *m, u64 address, u8 value) {
  if (m->shadow[address] & DEFINED) return;
  if (is_on_stack(m, address)) m->run.lowest_stack = MIN(m->run.lowest_stack, address);
  else list_line(m, address);
  m->memory[address] = value, m->shadow[address] |= DEFINED;
}

// An external function may have filled any part of the stack that was given to it.
static const Escape *escape_below(const Machine *m, u64 address) {
  const Escape *found = NULL;
  for (const Escape *escape = m->escapes; escape < m->escapes + m->run.escape_count; escape++)
    if (address - escape->address < escape->size && (!found || escape->address >= found->address))
      found = escape;
  return found;
}

static bool is_plain_number(i64 type) {
  const TypeRow *row = TYPE(type);
  return row->kind > KIND_RAW && row->kind <= KIND_FLOAT && !(row->traits & (TRAIT_CONST | TRAIT_VOLATILE));
}

// Whether an external function that is given a structure may be made to store a new value here.
static bool may_be_changed(Leaf leaf) { return !leaf.traits && leaf.mask == 0xFF && is_plain_number(leaf.type); }

static i64 changed_bytes(i64 type) { return MIN(TYPE(type)->size, 256); }

// Give a byte its first value. `access_bytes` is how much the access reads from here on.
static void touch(Machine *m, u64 address, i64 access_bytes) {
  Place place = locate(m, address);
  const Escape *escape = place.zone == ZONE_STACK ? escape_below(m, address) : NULL;
  if (escape) place = (Place){ZONE_INPUT, escape->area, address - escape->address, escape->type};
  if (place.zone == ZONE_STACK) return define_byte(m, address, junk_byte(m, address));
  if (place.zone != ZONE_INPUT || (place.symbol && input.keeps_initial_values)) return;
  if (SPACE_OF(place.area) == SPACE_REGION && input.regions[place.area].traits & TRAIT_FRESH)
    return define_byte(m, address, m->blocks[place.area].is_zeroed ? 0 : junk_byte(m, address));
  Leaf leaf = leaf_at(place.type, place.offset);
  const Block *block = SPACE_OF(place.area) == SPACE_REGION ? &m->blocks[place.area] : NULL;
  bool is_changed = block && block->changer && leaf.start >= 0 && leaf.start < changed_bytes(place.type) && may_be_changed(leaf);
  const Cell *cell = cell_for(is_changed ? block->changer : place.area, leaf, access_bytes);
  u64 start = address + cell->offset - place.offset;
  for (i64 i = 0; i < cell->size; i++)
    if (!place.symbol || start + i - place.symbol->start < (u64)place.symbol->size)
      define_byte(m, start + i, (u64)cell->value >> 8 * i);
}

static void touch_all(Machine *m, u64 address, i64 size) {
  for (i64 i = 0; i < size; i++)
    if (!(m->shadow[address + i] & DEFINED)) touch(m, address + i, size - i);
}

static void mark_read(Machine *m, u64 address, i64 size) {
  for (i64 i = 0; i < size; i++) m->shadow[address + i] &= ~UNREAD;
}

static u64 stored(const Machine *m, u64 address, i64 size) {
  u64 value = 0;
  memcpy(&value, m->memory + address, MIN(size, 8));
  return value;
}

static void mark_written(Machine *m, u64 address, i64 size) {
  for (i64 i = 0; i < size; i++) m->shadow[address + i] |= DEFINED | WRITTEN | UNREAD;
  if (is_on_stack(m, address)) {
    m->run.lowest_stack = MIN(m->run.lowest_stack, address);
    return;
  }
  for (u64 line = address & -(u64)LINE_BYTES; line < address + size; line += LINE_BYTES)
    list_line(m, line), m->shadow[line] |= LINE_CHANGED;
}

static void add_event(Machine *m, Event event) {
  if (m->run.event_count == MOST_EVENTS) return halt(m, STOP_BUSY);
  m->events[m->run.event_count++] = event;
}

// A device gives a new value at each read. So does a volatile variable that the code waits on.
static void read_device(Machine *m, Place place, u64 address, i64 size, i64 type) {
  i64 reads = 0, is_waiting = false;
  for (i64 i = MAX(0, m->run.event_count - 64); i < m->run.event_count; i++)
    if (m->events[i].area == place.area && m->events[i].offset == place.offset)
      reads += is_waiting = m->events[i].access == ACCESS_READ;
  bool may_change = is_waiting && !input.keeps_initial_values && TYPE(type)->kind <= KIND_ENUM;
  if (place.zone == ZONE_DEVICE || (may_change && (!type || TYPE(type)->size == size))) {
    i64 name = place.zone == ZONE_DEVICE ? address : (u32)mix(place.area, place.offset) | 1LL << 32;
    Leaf leaf = {.type = type, .start = 8 * reads, .size = MIN(size, 8), .mask = 0xFF};
    u64 value = cell_for(AREA(SPACE_DEVICE, name), leaf, size)->value;
    list_line(m, address), list_line(m, address + size - 1);
    memcpy(m->memory + address, &value, leaf.size);
  }
  add_event(m, (Event){ACCESS_READ, place.area, place.offset, address, size, type});
}

static bool is_allowed(Machine *m, Place place, u64 address, i64 size, bool is_write) {
  if (place.zone == ZONE_STACK)
    return !is_write || address + size <= m->run.entry_sp + m->run.argument_bytes;
  if (place.zone == ZONE_INPUT && SPACE_OF(place.area) == SPACE_REGION) {
    const Block *block = &m->blocks[place.area];
    // A compiler may read all of an aligned word when it needs a part of it.
    i64 end = place.offset + (is_write ? size : 1);
    return !block->is_freed && !(block->is_allocated && (place.offset < 0 || end > block->size));
  }
  return place.zone != ZONE_NOWHERE && !(is_write && place.zone == ZONE_CONSTANT);
}

// The reference's local variable that holds an address, and the offset in it.
static const LocalRow *local_at(Machine *m, u64 address, u64 *offset) {
  const LocalRow *rows = m->program.locals, *end = rows + m->program.local_count;
  i64 depth = top_frame(m) - m->frames;
  while (depth > 0 && m->frames[depth].entry_sp <= address) depth--;
  Frame *frame = &m->frames[depth];
  for (i64 count = end - rows; count;)
    if ((u64)rows[count / 2].function < frame->function) rows += count / 2 + 1, count -= count / 2 + 1; else count /= 2;
  for (; rows < end && (u64)rows->function == frame->function; rows++) {
    if (rows->base && depth == m->run.frame_count - 1) frame->base = read_register(m, rows->base);
    *offset = address - rows->offset - (rows->base ? frame->base : frame->entry_sp + (world->processor.link ? 0 : WORD));
    if (*offset < (u64)TYPE(rows->type)->size) return rows;
  }
  return NULL;
}

// Which of the reference's local arrays holds an address, or 0.
static u32 local_home(Machine *m, u64 address) {
  u64 offset;
  const LocalRow *local = local_at(m, address, &offset);
  return local && local->has_array ? mix(local - m->program.locals, leaf_within(local->type, 0, offset).array) | 1 : 0;
}

// The type of the local variable that starts at an address, if all that share the place have it.
static i64 local_type(Machine *m, u64 address) {
  u64 offset;
  const LocalRow *local = is_on_stack(m, address) ? local_at(m, address, &offset) : NULL;
  if (!local || offset) return RAW_TYPE;
  for (const LocalRow *x = local; x < m->program.locals + m->program.local_count && x->function == local->function; x++)
    if (x->offset == local->offset && x->type != local->type) return RAW_TYPE;
  return local->type;
}

// How many bytes are left of the local array of `element` at an address. Variables of different
// scopes may share a place, so it is the least of those that start there.
static i64 local_array_bytes(Machine *m, u64 address, i64 element) {
  u64 offset;
  const LocalRow *local = is_on_stack(m, address) ? local_at(m, address, &offset) : NULL;
  i64 size = local ? TYPE(local->type)->size - offset : 0;
  for (const LocalRow *x = local; size && x < m->program.locals + m->program.local_count && x->function == local->function; x++) {
    if (x->offset != local->offset) continue;
    const TypeRow *type = TYPE(x->type);
    bool fits = type->kind == KIND_ARRAY && (!TYPE(element)->size || TYPE(type->target)->size == TYPE(element)->size);
    size = fits ? MIN(size, MAX(type->size - (i64)offset, 0)) : 0;
  }
  return size;
}

#define UNBOUNDED ((u64)-1)

// The bytes that are left of the variable at an address, as far as that is known.
static u64 room_at(Machine *m, u64 address) {
  const SymbolRow *symbol = symbol_at(m, address);
  u64 offset, room = symbol ? symbol->start + symbol->size - address : UNBOUNDED;
  const LocalRow *local = is_on_stack(m, address) ? local_at(m, address, &offset) : NULL;
  if (local) room = 0;
  // Variables of different scopes may share a place.
  for (const LocalRow *x = local; x && x < m->program.locals + m->program.local_count && x->function == local->function; x++)
    if (x->offset <= local->offset + (i64)offset) room = MAX((i64)room, x->offset + TYPE(x->type)->size - local->offset - (i64)offset);
  return room;
}

// No sanitiser that only traps sees a library function overrun a variable.
static void require_room(Machine *m, u64 address, u64 size) {
  m->run.is_undefined |= m == world->reference && size && size > room_at(m, address);
}

static void vote_on_access(Machine *m, u32 home) {
  m->run.is_suspect |= is_unusual(m, home, home);
}

// An instruction that was ever seen in a local array has no business outside all of them.
static void vote_on_local(Machine *m, u32 home) {
  vote_on_access(m, home);
  m->run.is_suspect |= !home && !world->is_learning && has_gone_near(m);
}

static void access_stack(Machine *m, u64 address, i64 size, bool is_write) {
  Run *run = &m->run;
  bool is_junk = !is_write && !(m->shadow[address] & DEFINED) && !escape_below(m, address);
  if (is_write && address + size > run->entry_sp + run->argument_bytes) fault(m, address);
  if (is_write) {
    u8 shadow = run->pc != run->push_pc ? DEFINED | WRITTEN | UNREAD : run->unsaved_words ? (run->unsaved_words--, 0) : DEFINED | PUSHED;
    memset(m->shadow + address, shadow, size);
    run->lowest_stack = MIN(run->lowest_stack, address);
  } else {
    touch_all(m, address, size), mark_read(m, address, size);
  }
  if (!m->program.local_count || !is_voting_on_stack(m) || run->pc == run->push_pc) return;
  u32 home = local_home(m, address);
  vote_on_local(m, home), run->has_read_junk |= is_junk && home;
}

// Whether an address came from a word of the input that has no type, and so is no device's.
static bool is_made_up(u64 address) {
  for (i64 i = MAX(0, cells_used - 64); i < cells_used; i++) {
    const Cell *cell = &input.cells[cell_order[i]];
    if (!cell->type && cell->size == WORD && address - cell->value < 4096) return true;
  }
  return false;
}

// Called before each access, of at most eight bytes.
static void before_access(Machine *m, u64 address, i64 size, bool is_write, u64 value) {
  if (is_on_stack(m, address)) return access_stack(m, address, size, is_write);
  Place place = locate(m, address);
  if (place.zone == ZONE_DEVICE && is_made_up(address)) place.zone = ZONE_NOWHERE;
  if (!is_allowed(m, place, address, size, is_write)) fault(m, address);
  if (address >= GUEST_BYTES - 8) return;
  if (!is_write && place.zone != ZONE_CONSTANT && place.zone != ZONE_PRIVATE) touch_all(m, address, size);
  if (is_write) mark_written(m, address, size);
  if (m->run.stop) return;
  bool needs_leaf = is_voting(m) || (place.zone == ZONE_INPUT && (world->has_volatile_types || world->is_confirming));
  Leaf leaf = needs_leaf ? leaf_at(place.type, place.offset) : (Leaf){0};
  // A compiler knows the class of a member or a variable, and in an image all the classes that
  // there are, so it may call a virtual function without reading the table that the input made.
  bool is_class_known = world->is_image || place.offset || SPACE_OF(place.area) != SPACE_REGION;
  if (!is_write && is_class_known && TYPE(leaf.type)->traits & TRAIT_VIRTUAL) m->run.tables_read += mix(place.area, place.offset);
  bool is_slot = place.zone == ZONE_INPUT && SPACE_OF(place.area) == SPACE_REGION && input.regions[place.area].traits & TRAIT_VIRTUAL;
  if (is_slot) m->run.slots_read += mix(place.area, place.offset);
  bool is_own = place.symbol || place.zone == ZONE_PRIVATE || place.zone == ZONE_CONSTANT;
  u32 owner = place.symbol ? place.symbol->start : is_own ? section_at(m, address)->start : 0;
  bool is_record = TYPE(place.type)->kind == KIND_RECORD || TYPE(place.type)->kind == KIND_UNION;
  if (is_voting(m)) vote_on_access(m, owner + 7919 * leaf.array);
  // An access that starts within one number and ends in the next comes from a misaligned pointer.
  m->run.is_suspect |= is_voting(m) && is_record && address % size && leaf.start != place.offset && leaf.start + leaf.size < place.offset + size;
  if (place.zone == ZONE_PRIVATE)
    *(is_write ? &m->run.state_written : &m->run.state_read) |= 1ULL << mix(owner, 0) % 64;
  if (place.zone != ZONE_DEVICE && !(place.zone == ZONE_INPUT && leaf.traits & TRAIT_VOLATILE)) return;
  if (is_write)
    add_event(m, (Event){ACCESS_WRITE, place.area, place.offset, address, size, leaf.type, truncated(value, size)});
  else
    read_device(m, place, address, size, leaf.type);
}

// A stub's own read, which faults as the guest's would.
static u64 load(Machine *m, u64 address, i64 size) {
  if (--m->run.fuel < 0) halt(m, STOP_OUT_OF_TIME);
  Place place = locate(m, address);
  if (!is_allowed(m, place, address, size, false)) fault(m, address);
  if (place.zone == ZONE_DEVICE) halt(m, STOP_UNSUPPORTED);
  if (m->run.stop) return 0;
  if (place.zone == ZONE_PRIVATE && place.symbol) m->run.state_read |= 1ULL << mix(place.symbol->start, 0) % 64;
  if (place.zone == ZONE_INPUT || place.zone == ZONE_STACK) touch_all(m, address, size), mark_read(m, address, size);
  return stored(m, address, size);
}

static void store(Machine *m, u64 address, i64 size, u64 value) {
  if (--m->run.fuel < 0) halt(m, STOP_OUT_OF_TIME);
  Place place = locate(m, address);
  if (!is_allowed(m, place, address, size, true)) fault(m, address);
  if (place.zone == ZONE_DEVICE) halt(m, STOP_UNSUPPORTED);
  if (m->run.stop) return;
  if (place.zone == ZONE_PRIVATE && place.symbol) m->run.state_written |= 1ULL << mix(place.symbol->start, 0) % 64;
  mark_written(m, address, size);
  memcpy(m->memory + address, &value, size);
}

// What lies below a new frame was left by functions that have returned.
static void forget_stack_below(Machine *m, u64 sp) {
  if (!is_on_stack(m, sp - 1)) return;
  if (sp > m->run.lowest_stack) memset(m->shadow + m->run.lowest_stack, 0, sp - m->run.lowest_stack);
  m->run.lowest_stack = MAX(m->run.lowest_stack, sp);
  i64 kept = 0;
  for (i64 i = 0; i < m->run.escape_count; i++)
    if (m->escapes[i].address >= sp) m->escapes[kept++] = m->escapes[i];
  m->run.escape_count = kept;
}

static void start_frame(Machine *m, u64 function) {
  u64 sp = stack_pointer(m);
  Run *run = &m->run;
  forget_stack_below(m, sp);
  while (run->frame_count && (m->frames[run->frame_count - 1].entry_sp <= sp || run->frame_count == MOST_FRAMES)) run->frame_count--;
  u64 callers = run->frame_count ? mix(m->frames[0].function, run->last_call) : function;
  m->frames[run->frame_count++] = (Frame){function, callers, sp};
}

static void release_pages(Machine *m) {
  madvise(m->shadow, GUEST_BYTES, MADV_DONTNEED);
  u64 gaps[][2] = {{0, m->low}, {m->high, ADDRESS_RETURN}, {ADDRESS_IMPORTS, GUEST_BYTES}};
  for (int i = 0; i < 3; i++) {
    u64 start = gaps[i][0], end = gaps[i][1];
    bool is_free = start < end && (end <= m->low || start >= m->high) && (end <= ADDRESS_RETURN || start >= ADDRESS_IMPORTS);
    if (is_free) madvise(m->memory + start, end - start, MADV_DONTNEED);
  }
}

static void reset_memory(Machine *m) {
  if (m->run.lowest_stack) forget_stack_below(m, m->stack_top);
  for (i64 i = 0; i < m->run.line_count; i++) {
    u64 line = m->lines[i];
    memset(m->shadow + line, 0, LINE_BYTES);
    if (line >= m->low && line < m->high) memcpy(m->memory + line, m->pristine + (line - m->low), LINE_BYTES);
  }
  // Wild stores would otherwise make ever more of the host's memory resident.
  if (++m->resets % 16384 == 0) release_pages(m);
}
