// The library functions that compilers add, remove or replace, with their real meanings.

static u64 length_of(Machine *m, u64 text, u64 most) {
  u64 length = 0;
  while (length < most && load(m, text + length, 1)) length++;
  require_room(m, text, length + (length != most));
  return length;
}

static i64 chunk_at(u64 address, u64 left) { return address % WORD || left < (u64)WORD ? 1 : WORD; }

static void move_bytes(Machine *m, u64 to, u64 from, u64 size) {
  require_room(m, to, size), require_room(m, from, size);
  if (to > from && to - from < size) {
    for (u64 i = size; i-- && !m->run.stop;) store(m, to + i, 1, load(m, from + i, 1));
    return;
  }
  for (u64 i = 0, chunk; i < size && !m->run.stop; i += chunk)
    chunk = chunk_at(from + i, size - i), store(m, to + i, chunk, load(m, from + i, chunk));
}

static void copy_bytes(Machine *m, u64 to, u64 from, u64 size) {
  m->run.overlapped |= to != from && MAX(to, from) - MIN(to, from) < size;
  move_bytes(m, to, from, size);
}

static void fill_bytes(Machine *m, u64 to, u8 value, u64 size) {
  require_room(m, to, size);
  for (u64 i = 0, chunk; i < size && !m->run.stop; i += chunk)
    chunk = size - i < 8 ? 1 : 8, store(m, to + i, chunk, value * 0x0101010101010101);
}

static u64 compare_bytes(Machine *m, u64 left, u64 right, u64 most, bool is_text, bool folds) {
  for (u64 i = 0; i < most && !m->run.stop; i++) {
    int a = load(m, left + i, 1), b = load(m, right + i, 1);
    if (folds) a += 32 * (a >= 'A' && a <= 'Z'), b += 32 * (b >= 'A' && b <= 'Z');
    if (i < 32) note_comparison(m, mix(m->run.last_call, i), a, b, 1);
    if (a != b || (is_text && !a)) return a - b;
  }
  return 0;
}

static u64 find_byte(Machine *m, u64 start, u8 wanted, u64 size, bool is_last) {
  u64 found = 0;
  for (u64 i = 0; i < size && !m->run.stop && (is_last || !found); i++) {
    u8 byte = load(m, start + i, 1);
    note_comparison(m, m->run.last_call, byte, wanted, 1);
    if (byte == wanted) found = start + i;
  }
  return found;
}

static u64 find_character(Machine *m, u64 text, u8 wanted, bool is_last) {
  return find_byte(m, text, wanted, length_of(m, text, UNBOUNDED) + 1, is_last);
}

// The same block has the same address in every build, unless one of its size was optimised away.
static u64 allocate(Machine *m, u64 size, bool is_zeroed, bool may_fail) {
  Run *run = &m->run;
  if (size > ADDRESS_REGION_BYTES - ADDRESS_REGION_MARGIN || run->block_count == MOST_BLOCKS)
    return halt(m, STOP_OUT_OF_TIME), 0;
  Leaf leaf = {.type = BLOCK_POINTER, .size = WORD, .mask = 0xFF};
  for (i64 i = 0; i < run->block_count; i++) leaf.start += 8 * (m->block_sizes[i] == (i64)size);
  m->block_sizes[run->block_count++] = size;
  run->has_blocks = true;
  u64 address = cell_for(AREA(SPACE_ALLOCATION, size), leaf, WORD)->value;
  if (address) m->blocks[region_of(address)] = (Block){size, true, is_zeroed};
  else if (may_fail) run->failed_allocations = mix(run->failed_allocations, size);
  else halt(m, STOP_OUT_OF_TIME);
  return address;
}

static void release(Machine *m, u64 address) {
  i64 region = region_of(address);
  if (!address) return;
  if (region < 0 || m->blocks[region].is_freed) return fault(m, address);
  m->run.has_blocks = m->blocks[region].is_freed = true, m->blocks[region].freed_at = address;
}

static u64 reallocate(Machine *m, u64 old, u64 size) {
  u64 address = allocate(m, size, false, true);
  i64 region = region_of(old);
  // Nothing says how large an input's block is, so a part of it stands for the whole.
  u64 kept = region >= 0 && m->blocks[region].is_allocated ? m->blocks[region].size : 64;
  if (address && old) move_bytes(m, address, old, MIN(size, kept)), release(m, old);
  return address;
}

static u64 copy_string(Machine *m, u64 to, u64 from, u64 most, bool pads) {
  u64 length = length_of(m, from, most);
  copy_bytes(m, to, from, length);
  fill_bytes(m, to + length, 0, pads ? most - length : 1);
  return to + length;
}

// The same arguments give the same result, wherever a compiler moves the call.
static void answer_pure_call(Machine *m, const SignatureRow *signature, const u64 *arguments) {
  u64 hash = 0;
  for (i64 i = 0; i < signature->parameters; i++) {
    const TypeRow *type = TYPE(parameter_of(signature, i)->type);
    Place place = type->kind == KIND_POINTER ? locate(m, arguments[i]) : (Place){ZONE_NOWHERE};
    if (place.zone && TYPE(type->target)->size == 1)
      for (u64 at = arguments[i], byte; (byte = load(m, at, 1)); at++) hash = mix(hash, byte);
    else
      hash = mix(hash, place.zone ? mix(place.area, place.offset) : arguments[i]);
  }
  write_from_input(m, result_of(signature), AREA(SPACE_RESULT, (hash >> 33 | 1ULL << 31) << 16 | m->run.stub));
}

// GCC's switch tables for Thumb-1 follow the call. `width` is negative for signed entries.
static void follow_table(Machine *m, i64 width, u64 index) {
  u64 table = read_register(m, world->processor.link) & ~1ULL, size = labs(width);
  if (size == 4) table = (table + 3) & ~3ULL;
  i64 entry = load(m, table + size * index, size);
  m->run.pc = (u32)(table + (width < 0 ? extended(entry, size) : entry) * (size == 4 ? 1 : 2)) & ~1ULL;
}

// RISC-V's shared prologues and epilogues, for the return address and `count` more registers.
static void spill(Machine *m, i64 count, bool is_saving) {
  const Processor *processor = &world->processor;
  u64 bytes = ((count + 1) * WORD + 15) & -16, top = stack_pointer(m) + (is_saving ? 0 : bytes);
  for (i64 i = 0; i <= count; i++) {
    i64 reg = i ? register_for(ROLE_PRESERVED, i - 1) : processor->link;
    if (is_saving) store(m, top - (i + 1) * WORD, WORD, read_register(m, reg));
    else write_register(m, reg, load(m, top - (i + 1) * WORD, WORD));
  }
  write_register(m, processor->stack_pointer, is_saving ? top - bytes : top);
  m->run.pc = read_register(m, is_saving ? processor->alternate_link : processor->link);
}

// `library.py` says what `detail` means for each operation.
static u64 perform(Machine *m, const StubRow *stub, const u64 *x) {
  const SignatureRow *signature = &world->tables.signatures[stub->signature];
  i64 count = signature->parameters, detail = stub->detail;
  u64 third = count > 2 ? x[2] : UNBOUNDED, second = count > 1 ? x[1] : UNBOUNDED, at;
  Sink stream = {0};
  switch (stub->operation) {
  case OPERATION_COPY: copy_bytes(m, x[0], x[1], x[2]); return x[0] + (detail ? x[2] : 0);
  case OPERATION_MOVE: move_bytes(m, x[detail], x[!detail], x[2]); return x[0];
  case OPERATION_FILL: fill_bytes(m, x[0], count > 2 ? x[3 - detail] : 0, x[detail]); return x[0];
  case OPERATION_COMPARE_BYTES: return compare_bytes(m, x[0], x[1], x[2], false, false);
  case OPERATION_COMPARE_STRINGS: return compare_bytes(m, x[0], x[1], third, true, detail);
  case OPERATION_LENGTH:
    for (at = 0; detail && load(m, x[0] + detail * at, detail);) at++;
    return detail ? at : length_of(m, x[0], second);
  case OPERATION_FIND_BYTE: return find_byte(m, x[0], x[1], x[2], detail);
  case OPERATION_FIND_CHARACTER: return find_character(m, x[0], x[1], detail);
  case OPERATION_FIND_STRING:
    second = length_of(m, x[1], UNBOUNDED);
    for (at = x[0]; compare_bytes(m, at, x[1], second, true, false); at++)
      if (!load(m, at, 1)) return 0;
    return at;
  case OPERATION_SPAN:
    for (at = x[0]; load(m, at, 1) && !find_character(m, x[1], load(m, at, 1), false) == !!detail;) at++;
    return detail < 2 ? at - x[0] : load(m, at, 1) ? at : 0;
  case OPERATION_COPY_STRING: at = copy_string(m, x[0], x[1], third, count > 2); return detail ? at : x[0];
  case OPERATION_APPEND: copy_string(m, x[0] + length_of(m, x[0], UNBOUNDED), x[1], third, false); return x[0];
  case OPERATION_DUPLICATE:
    if ((at = allocate(m, length_of(m, x[0], second) + 1, false, true))) copy_string(m, at, x[0], second, false);
    return at;
  case OPERATION_ALLOCATE:
    if (count > 1 && (x[0] | x[1]) >> 24) return halt(m, STOP_OUT_OF_TIME), 0;
    return allocate(m, count > 1 ? x[0] * x[1] : x[0], count > 1, !detail);
  case OPERATION_REALLOCATE: return reallocate(m, x[0], x[1]);
  case OPERATION_FREE: release(m, x[0]); return 0;
  case OPERATION_PRINT: m->run.stream = detail ? x[0] : 0; return put_formatted(m, stream, signature, x[count - 1]);
  case OPERATION_FORMAT: return put_formatted(m, (Sink){x[0], detail ? x[1] : UNBOUNDED, 0, true}, signature, x[count - 1]);
  case OPERATION_PUT_STRING:
    m->run.stream = count > 1 ? x[1] : 0;
    put_padded(m, &stream, x[0], 0, -1);
    if (count == 1) put(m, &stream, '\n');
    return 1;
  case OPERATION_PUT_CHARACTER: m->run.stream = count > 1 ? x[1] : 0; put(m, &stream, x[0]); return (u8)x[0];
  case OPERATION_WRITE:
    m->run.stream = x[3];
    for (at = 0; at < x[1] * x[2] && !m->run.stop; at++) put(m, &stream, load(m, x[0] + at, 1));
    return x[1] ? x[2] : 0;
  case OPERATION_GUARD: if (detail) store(m, x[0], 1, 1); return !load(m, x[0], 1);
  case OPERATION_THREAD_POINTER: return m->program.pointers[0];
  case OPERATION_LOAD: return load(m, x[0], WORD);
  default: return detail;
  }
}

// Run the stub that the machine has reached, unless it is a call that the builds must both make.
static void run_stub(Machine *m) {
  const StubRow *stub = &world->tables.stubs[m->run.stub];
  const SignatureRow *signature = signature_of(m->run.stub);
  i64 operation = stub->operation;
  if (operation == OPERATION_CALL || operation == OPERATION_LEAVE) return;
  m->run.stop = operation == OPERATION_ABORT ? STOP_TRAPPED : operation == OPERATION_UNKNOWN ? STOP_UNSUPPORTED : STOP_RUNNING;
  if (m->run.stop) return;
  u64 arguments[MOST_PARAMETERS], high = 0;
  for (i64 i = 0; i < signature->parameters; i++) arguments[i] = read_value(m, parameter_of(signature, i));
  if (operation == OPERATION_SWITCH) return follow_table(m, stub->detail, arguments[0]);
  if (operation == OPERATION_SAVE || operation == OPERATION_RESTORE)
    return spill(m, stub->detail, operation == OPERATION_SAVE);
  if (operation == OPERATION_PURE) return return_to_caller(m), answer_pure_call(m, signature, arguments);
  u64 low = operation >= OPERATION_ADD ? calculate(m, stub, arguments, &high) : perform(m, stub, arguments);
  return_to_caller(m);
  if (operation < OPERATION_THREAD_POINTER) fill_with_junk(m, ROLE_SCRATCH);
  write_value(m, result_of(signature), low, high);
}
