// One build in Unicorn: its hooks, and running it as far as the next thing that can be compared.

// The work that is counted for starting the emulator, in instructions.
enum { START_WORK = 40 };

static bool overflows(i64 action, i64 a, i64 b, i64 width) {
  __int128 exact = action == ACTION_ADD ? (__int128)a + b : action == ACTION_SUBTRACT ? (__int128)a - b
    : action == ACTION_MULTIPLY ? (__int128)a * b : (__int128)a * ((__int128)1 << (b & 63));
  return exact != extended((u64)exact, width);
}

static void see_operands(Machine *m, const SiteRow *site, u64 left, u64 right) {
  i64 width = site->width, a = extended(left, width), b = extended(right, width);
  switch (site->action) {
  case ACTION_COMPARE: return note_comparison(m, site->address, left, right, width);
  case ACTION_SHIFT: case ACTION_SHIFT_LEFT: {
    // Rotations and wide shifts are made from shifts that are too long, but then most of them are.
    bool is_long = truncated(right, MIN(width, 4)) >= 8 * (u64)width;
    if (site->right) m->run.is_suspect |= is_voting(m) && is_unusual(m, is_long, true) && is_long;
    m->run.shifted_far |= is_long && m == world->candidate;
    if (site->action == ACTION_SHIFT_LEFT) m->run.overflowed |= overflows(site->action, a, b, width);
    return;
  }
  case ACTION_DIVIDE: m->run.is_undefined |= !b; m->run.overflowed |= b == -1 && overflows(ACTION_SUBTRACT, 0, a, width); return;
  case ACTION_TO_SIGNED: case ACTION_TO_UNSIGNED:
    m->run.is_suspect |= !fits_integer(to_real(left, width), site->constant, site->action == ACTION_TO_SIGNED);
    return;
  default: m->run.overflowed |= overflows(site->action, a, b, width);
  }
}

static u64 operand(Machine *m, const SiteRow *site, i64 which) {
  return which > 0 ? read_register(m, which) : (u64)site->constant;
}

static bool is_watched(const Machine *m, const SiteRow *site) {
  bool is_voted_on = site->action == ACTION_SHIFT || site->action == ACTION_SHIFT_LEFT;
  return world->watches_arithmetic || (is_voted_on && is_voting(m));
}

static void visit(Machine *m, const SiteRow *site) {
  Run *run = &m->run;
  if (site->start) note_block(m, site);
  if (site->start == START_FUNCTION) start_frame(m, site->address);
  switch (site->action) {
  case ACTION_NONE: return;
  case ACTION_STUB: run->stub = site->constant; return halt(m, STOP_CALLING);
  case ACTION_CALL: run->last_call = site->address, run->argument_mask = site->constant; return;
  case ACTION_PUSH:
    run->push_pc = site->address, run->unsaved_words = site->constant;
    return;
  case ACTION_TRAP: return halt(m, STOP_TRAPPED);
  case ACTION_UNKNOWN: return halt(m, STOP_UNSUPPORTED);
  case ACTION_TRAP_RETURN: return halt(m, STOP_TRAP_RETURNED);
  case ACTION_SYSTEM: {
    u64 value = site->left > 0 ? read_register(m, site->left) : (u64)site->width;
    u64 port = site->right > 0 ? read_register(m, site->right) : 0;
    return add_event(m, (Event){ACCESS_SYSTEM, site->constant, port, site->address, WORD, RAW_TYPE, value});
  }
  }
  if (m == world->witness || (site->action != ACTION_COMPARE && !is_watched(m, site))) return;
  u64 left = operand(m, site, site->left), right = operand(m, site, site->right);
  if (site->left == OPERAND_LOADED || site->right == OPERAND_LOADED)
    run->pending = site, run->pending_left = left, run->pending_right = right;
  else
    see_operands(m, site, left, right);
}

static void leave_text(Machine *m, u64 address) {
  u64 stub = (address - ADDRESS_RETURN) / ADDRESS_STUB_BYTES;
  if (stub > (u64)world->tables.stub_count || address % (stub ? 4 : ADDRESS_STUB_BYTES)) return fault(m, address);
  m->run.stub = stub - 1;
  halt(m, stub ? STOP_CALLING : STOP_RETURNED);
}

static void on_instruction(uc_engine *uc, u64 address, u32 size, void *machine) {
  Machine *m = machine;
  Run *run = &m->run;
  const SiteRow *pending = run->pending;
  if (m->is_starting) return;
  if (pending) {  // An operand in memory is known only once its instruction has run.
    run->pending = NULL;
    bool is_left = pending->left == OPERAND_LOADED;
    see_operands(m, pending, is_left ? run->last_load : run->pending_left, is_left ? run->pending_right : run->last_load);
  }
  if (!run->stop) {
    run->pc = address;
    if (--run->fuel < 0) halt(m, STOP_OUT_OF_TIME);
    else if (address - m->text_start >= m->text_bytes) leave_text(m, address);
    else if (m->site_at[address - m->text_start]) visit(m, m->program.sites + m->site_at[address - m->text_start] - 1);
  }
  if (run->stop) uc_emu_stop(uc);
}

// For a hook's sake Unicorn 2.1 stores the state of an IT block, and then applies it to later code.
static void clear_it_state(Machine *m) {
  u64 status = read_register(m, UC_ARM_REG_CPSR), it_bits = 0x0600FC00;
  if (status & it_bits) write_register(m, UC_ARM_REG_CPSR, status & ~it_bits);
}

static void on_access(uc_engine *uc, uc_mem_type type, u64 address, int size, i64 value, void *machine) {
  Machine *m = machine;
  if (world->processor.code_bit) clear_it_state(m);
  before_access(m, address, size, type == UC_MEM_WRITE, value);
  if (m->run.pending && type == UC_MEM_READ && address < GUEST_BYTES - 8) m->run.last_load = stored(m, address, size);
}

static bool on_bad_access(uc_engine *uc, uc_mem_type type, u64 address, int size, i64 value, void *machine) {
  Machine *m = machine;
  if (!m->run.stop && (type == UC_MEM_FETCH_UNMAPPED || type == UC_MEM_FETCH_PROT)) m->run.pc = address;
  return fault(m, address), false;
}

static void on_exception(uc_engine *uc, u32 number, void *machine) {
  Machine *m = machine;
  if (m->is_starting) return m->is_starting = false, write_register(m, world->processor.program_counter, m->run.pc | world->processor.code_bit);
  uc_arch architecture = world->processor.architecture;
  bool is_illegal = architecture == UC_ARCH_X86 ? number == 6 : architecture == UC_ARCH_RISCV ? number == 2
    : number == 1 || number == 17;  // Arm's undefined instruction, and its missing coprocessor.
  halt(machine, is_illegal ? STOP_UNSUPPORTED : STOP_TRAPPED);
  uc_emu_stop(uc);
}

static void *reserve(u64 bytes) {
  void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return start == MAP_FAILED ? NULL : start;
}

// Stores are far quicker where there can be no code.
static bool map_memory(Machine *m) {
  u64 stubs[2] = {ADDRESS_RETURN, ADDRESS_RETURN + 2 * MOST_STUBS * ADDRESS_STUB_BYTES};
  u64 text[2] = {m->text_start, m->text_start + m->text_bytes};
  const u64 *first = text[0] < stubs[0] ? text : stubs, *last = first == text ? stubs : text;
  u64 edges[] = {0, first[0], first[1], last[0], last[1], GUEST_BYTES};
  u64 used = stubs[0] + (world->tables.stub_count + 1) * ADDRESS_STUB_BYTES;
  for (u64 at = stubs[0]; at < used; at += 4) memcpy(m->memory + at, &world->processor.filler, 4);
  for (int i = 0; i < 5; i++) {
    u32 rights = UC_PROT_READ | UC_PROT_WRITE | (i % 2 ? UC_PROT_EXEC : 0);
    if (edges[i] != edges[i + 1] && uc_mem_map_ptr(m->uc, edges[i], edges[i + 1] - edges[i], rights, m->memory + edges[i])) return false;
  }
  return true;
}

static bool start_unicorn(Machine *m) {
  const Processor *processor = &world->processor;
  uc_hook hook;
  if (uc_open(processor->architecture, processor->mode, &m->uc)) return false;
  if (uc_ctl_set_cpu_model(m->uc, (int)processor->model) || uc_ctl_set_tcg_buffer_size(m->uc, 64 << 20)) return false;
  if (uc_ctl_exits_enable(m->uc) || !map_memory(m)) return false;
  uc_hook_add(m->uc, &hook, UC_HOOK_CODE, on_instruction, m, 1, 0);
  uc_hook_add(m->uc, &hook, UC_HOOK_MEM_READ | UC_HOOK_MEM_WRITE, on_access, m, 1, 0);
  uc_hook_add(m->uc, &hook, UC_HOOK_MEM_INVALID, on_bad_access, m, 1, 0);
  uc_hook_add(m->uc, &hook, UC_HOOK_INTR, on_exception, m, 1, 0);
  for (i64 i = 0; i < world->tables.register_count; i++)
    if (world->tables.registers[i].roles & ROLE_SET_UP) write_register(m, world->tables.registers[i].reg, world->tables.registers[i].value);
  if (processor->thread_pointer) write_register(m, processor->thread_pointer, m->program.pointers[0]);
  if (processor->global_pointer) write_register(m, processor->global_pointer, m->program.pointers[1]);
  return !uc_context_alloc(m->uc, &m->clean) && !uc_context_save(m->uc, m->clean);
}

static void close_machine(Machine *m) {
  if (!m) return;
  if (m->clean) uc_context_free(m->clean);
  if (m->uc) uc_close(m->uc);
  if (m->memory) munmap(m->memory, GUEST_BYTES);
  if (m->shadow) munmap(m->shadow, GUEST_BYTES);
  if (m->pristine) munmap(m->pristine, m->high - m->low);
  if (m->site_at) munmap(m->site_at, 4 * m->text_bytes);
  free(m);
}

// `content` has the bytes of each section in turn. `number` tells the machine from the others.
static Machine *open_machine(const Program *program, const u8 *content, i64 number) {
  Machine *m = calloc(1, sizeof *m);
  const SectionRow *sections = program->sections;
  u64 page = 0x10000, text_end = 0;
  m->program = *program, m->salt = number << 24, m->stack_top = ADDRESS_STACKS + (number + 1) * (ADDRESS_STACK_BYTES + 4096);
  m->low = sections[0].start & -page, m->text_start = GUEST_BYTES;
  for (i64 i = 0; i < program->section_count; i++) {
    u64 end = (sections[i].end + page) & -page;
    m->high = MAX(m->high, end);
    if (sections[i].is_code) m->text_start = MIN(m->text_start, sections[i].start & -page), text_end = MAX(text_end, end);
  }
  m->text_bytes = text_end - m->text_start;
  m->memory = reserve(GUEST_BYTES), m->shadow = reserve(GUEST_BYTES);
  m->pristine = reserve(m->high - m->low), m->site_at = reserve(4 * m->text_bytes);
  if (!(m->memory && m->shadow && m->pristine && m->site_at && start_unicorn(m))) return close_machine(m), NULL;
  for (i64 i = 0, size; i < program->section_count; i++, content += size) {
    memcpy(m->memory + sections[i].start, content, size = sections[i].end - sections[i].start);
    memcpy(m->pristine + (sections[i].start - m->low), content, size);
  }
  for (i64 i = 0; i < program->site_count; i++) m->site_at[program->sites[i].address - m->text_start] = i + 1;
  return m;
}

static void reset_machine(Machine *m, i64 fuel) {
  reset_memory(m);
  // A run that ended early may have left an exception, a half-done block or a changed mode.
  if (m->run.stop != STOP_RETURNED || m->run.event_count) uc_context_restore(m->uc, m->clean);
  if (m->run.has_blocks) memset(m->blocks, 0, sizeof m->blocks);
  m->run = (Run){.fuel = fuel, .lowest_stack = m->stack_top};
}

// Jumping to an even address leaves Thumb, which is the code's fault and not the emulator's.
static bool has_left_thumb(Machine *m) {
  return world->processor.code_bit && !(read_register(m, UC_ARM_REG_CPSR) & 32);
}

static void advance(Machine *m) {
  Run *run = &m->run;
  i64 fuel = run->fuel;
  while (!run->stop) {
    // Unicorn 2.1 works out the program counter for each access to memory, which is slow, unless an
    // exception's hook has set it. So a run starts at a trap, whose hook jumps to the real start.
    m->is_starting = true;
    uc_err error = uc_emu_start(m->uc, (ADDRESS_RETURN + 8) | world->processor.code_bit, 0, 0, 0);
    run->fuel -= START_WORK;
    if (error == UC_ERR_INSN_INVALID && !has_left_thumb(m)) halt(m, STOP_UNSUPPORTED);
    else if (error) fault(m, run->pc);
    halt(m, STOP_UNSUPPORTED);  // Nothing else ends the emulator but an instruction that waits.
    if (run->stop == STOP_CALLING) run_stub(m);
    if (run->stop == STOP_RETURNED && run->constructor < m->program.constructor_count)
      enter(m, m->program.constructors[run->constructor++], NULL, 0);
  }
  // What follows a function's end is no instruction that the emulator lacks.
  if (run->stop == STOP_UNSUPPORTED && !symbol_at(m, run->pc)) run->stop = STOP_FAULTED, run->fault_address = run->pc;
  if (is_input_full) run->stop = STOP_OUT_OF_TIME;
  world->work += fuel - run->fuel;
}
