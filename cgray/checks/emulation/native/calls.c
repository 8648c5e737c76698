// Passing arguments and results, and standing in for a function that is outside the unit.

static const SignatureRow *signature_of(i64 stub) {
  return &world->tables.signatures[world->tables.stubs[stub].signature];
}

static const ValueRow *result_of(const SignatureRow *signature) { return &world->tables.values[signature->result]; }
static const ValueRow *parameter_of(const SignatureRow *signature, i64 number) { return result_of(signature) + 1 + number; }
static const Piece *piece_of(const ValueRow *value, i64 number) { return &world->tables.pieces[value->first + number]; }

// Of the registers that have this role, the one with this number, or 0.
static i64 register_for(i64 role, i64 number) {
  for (i64 i = 0; i < world->tables.register_count; i++)
    if (world->tables.registers[i].roles & role && !number--) return world->tables.registers[i].reg;
  return 0;
}

static u64 stack_bytes(Machine *m, u64 address, i64 size) {
  if (!is_on_stack(m, address)) return 0;
  touch_all(m, address, size), mark_read(m, address, size);
  return stored(m, address, size);
}

static u64 read_piece(Machine *m, const Piece *piece) {
  if (piece->reg) return truncated(read_register(m, piece->reg), piece->size);
  return stack_bytes(m, stack_pointer(m) + piece->stack, piece->size);
}

static void write_piece(Machine *m, const Piece *piece, u64 value) {
  value = truncated(value, piece->size);
  if (piece->fill == FILL_SIGN) value = extended(value, piece->size);
  if (piece->fill == FILL_ONES) value |= ~truncated(-1ULL, piece->size);
  if (piece->reg) write_register(m, piece->reg, value);
  else store(m, m->run.entry_sp + piece->stack, piece->fill ? MAX(WORD, piece->size) : piece->size, value);
}

// The first eight bytes of a value.
static u64 read_value(Machine *m, const ValueRow *value) {
  u64 bits = 0;
  for (i64 i = 0; i < value->count && piece_of(value, i)->offset < 8; i++)
    bits |= read_piece(m, piece_of(value, i)) << 8 * piece_of(value, i)->offset;
  return bits;
}

static void write_value(Machine *m, const ValueRow *value, u64 low, u64 high) {
  unsigned __int128 bits = (unsigned __int128)high << 64 | low;
  for (i64 i = 0; i < value->count; i++)
    write_piece(m, piece_of(value, i), bits >> 8 * piece_of(value, i)->offset);
}

static void write_from_input(Machine *m, const ValueRow *value, i64 area) {
  for (i64 i = 0; i < value->count; i++) {
    const Piece *piece = piece_of(value, i);
    write_piece(m, piece, area_bytes(area, value->type, piece->offset, piece->size));
  }
}

static void fill_with_junk(Machine *m, i64 roles) {
  for (const RegisterRow *row = world->tables.registers; row < world->tables.registers + world->tables.register_count; row++)
    if (row->roles & roles) write_register(m, row->reg, junk_word(m, row->reg));
}

// Without a signature, it starts a constructor.
static void enter(Machine *m, u64 address, const SignatureRow *signature, i64 label) {
  const Processor *processor = &world->processor;
  Run *run = &m->run;
  forget_stack_below(m, m->stack_top);
  run->stop = STOP_RUNNING, run->pc = address, run->last_call = run->last_block = run->frame_count = 0;
  run->entry_sp = m->stack_top - 8192 - (processor->link ? 0 : WORD);
  run->argument_bytes = signature ? signature->stack : WORD;
  fill_with_junk(m, ROLE_PRESERVED | ROLE_SCRATCH);
  write_register(m, processor->stack_pointer, run->entry_sp);
  if (processor->link) write_register(m, processor->link, ADDRESS_RETURN + processor->code_bit);
  else store(m, run->entry_sp, WORD, ADDRESS_RETURN);
  for (i64 i = 0; signature && i < signature->parameters; i++)
    write_from_input(m, parameter_of(signature, i), AREA(SPACE_ARGUMENT, label << 8 | i));
}

static void return_to_caller(Machine *m) {
  const Processor *processor = &world->processor;
  if (processor->link) {
    m->run.pc = read_register(m, processor->link) & ~processor->code_bit;
    return;
  }
  u64 sp = stack_pointer(m);
  m->run.pc = load(m, sp, WORD);
  write_register(m, processor->stack_pointer, sp + WORD);
}

static void store_from_input(Machine *m, u64 address, i64 area, i64 type) {
  for (i64 at = 0, size; at < TYPE(type)->size && !m->run.stop; at += size)
    size = MIN(8, TYPE(type)->size - at), store(m, address + at, size, area_bytes(area, type, at, size));
}

// A compiler may pass the result's final place, or a temporary one.
static bool is_result_address(const ValueRow *value) { return TYPE(value->type)->traits & TRAIT_FRESH; }

// What an external function may store through one of its arguments.
static void write_through(Machine *m, u64 address, i64 type, i64 area) {
  if (is_on_stack(m, address)) mark_read(m, address, MIN(TYPE(type)->size ?: TYPE(local_type(m, address))->size, 4096));
  if (TYPE(type)->traits & TRAIT_CONST) return;
  Place place = locate(m, address);
  if (place.zone == ZONE_STACK) {
    // The callee may fill one structure, or any number of scalars that the caller has not set.
    i64 size = TYPE(type)->size, most = TYPE(type)->kind >= KIND_RECORD && !has_open_end(TYPE(type)) ? size : 4096;
    if (m->run.escape_count == MOST_ESCAPES) memmove(m->escapes, m->escapes + 1, --m->run.escape_count * sizeof(Escape));
    m->escapes[m->run.escape_count++] = (Escape){address, most, area, type};
    for (i64 i = 0; i < most && address + i < m->run.entry_sp; i++)
      if (i < size || !(m->shadow[address + i] & (WRITTEN | PUSHED))) m->shadow[address + i] = 0;
    return;
  }
  bool is_given = place.zone == ZONE_INPUT && SPACE_OF(place.area) == SPACE_REGION && !(input.regions[place.area].traits & TRAIT_FRESH);
  if (!is_given || !input.has_busy_callees || !TYPE(type)->size || place.offset) return;
  // The numbers in the first element get new values, which are made when they are next read.
  m->blocks[place.area].changer = area, m->run.has_blocks = true;
  for (i64 offset = 0; offset < changed_bytes(place.type);) {
    Leaf leaf = leaf_at(place.type, offset);
    if (may_be_changed(leaf))
      for (i64 i = 0; i < leaf.size; i++) m->shadow[region_address(place.area) + offset + i] &= ~(DEFINED | WRITTEN);
    offset += MAX(leaf.size, 1);
  }
}

// Answer a call of which nothing is known but its signature.
static void answer_call(Machine *m) {
  Run *run = &m->run;
  const SignatureRow *signature = signature_of(run->stub);
  i64 call = run->stub;
  for (i64 i = 0; i < run->call_count; i++) call += (m->calls[i] == run->stub) << 16;
  m->calls[run->call_count++] = run->stub;
  run->stop = STOP_RUNNING;
  for (i64 i = 0; i < signature->parameters; i++) {
    const ValueRow *value = parameter_of(signature, i);
    i64 target = TYPE(value->type)->target, area = AREA(SPACE_OUTPUT, call << 8 | i);
    if (is_result_address(value)) store_from_input(m, read_value(m, value), area, target);
    else if (is_pointer(value->type)) write_through(m, read_value(m, value), target, area);
  }
  for (i64 i = signature->integers, reg; signature->is_open && (reg = register_for(ROLE_INTEGER_ARGUMENT, i)); i++)
    if (world->reference->run.argument_mask >> i & 1)
      write_through(m, read_register(m, reg), RAW_TYPE, AREA(SPACE_OUTPUT, call << 8 | (MOST_PARAMETERS + i)));
  // Code that keeps a global variable in a register across the call must show.
  i64 count = input.has_busy_callees && !input.keeps_initial_values ? world->tables.variable_count : 0;
  for (i64 i = 0, changed = 0; i < MIN(count, 64) && changed < 3; i++) {
    i64 variable = (mix(call, 0) % count + i) % count, type = world->tables.variables[variable].type;
    bool is_in_use = is_shared(variable) && is_plain_number(type) && world->reference->shadow[world->reference->program.variables[variable]] & DEFINED;
    if (is_in_use && m->program.variables[variable])
      store_from_input(m, m->program.variables[variable], AREA(SPACE_OUTPUT, (call << 8 | (255 - changed++))), type);
  }
  return_to_caller(m);
  fill_with_junk(m, ROLE_SCRATCH);
  write_from_input(m, result_of(signature), AREA(SPACE_RESULT, call));
}
