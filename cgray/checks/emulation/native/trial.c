// Running one input on the builds in step, and deciding whether a difference is the candidate's.

enum { TRIAL_WORK = 100, LARGE = 1 << 15, MOST_REPAIRS = 24, HANG_FUEL = 4000000 };

static void record_difference(i64 step) {
  Machine *both[] = {world->reference, world->candidate};
  world->difference.step = step;
  const Run *x = &world->reference->run, *y = &world->candidate->run;
  world->may_be_devirtualised = x->tables_read != y->tables_read || (x->tables_read && x->slots_read != y->slots_read);
  for (int side = 0; side < 2; side++) {
    const Run *run = &both[side]->run;
    world->sides[side].stop = run->stop, world->sides[side].stub = run->stub;
    if (world->difference.aspect == ASPECT_STOP) world->sides[side].address = run->stop == STOP_FAULTED ? run->fault_address : run->pc;
    for (i64 i = 0, start = MAX(0, run->output_length - MOST_TEXT); i < MOST_TEXT; i++)
      world->texts[side][i] = run->output[(start + i) % MOST_TEXT];
  }
}

static bool is_usable(const Machine *m) { return is_finished(m->run.stop) && !m->run.is_undefined && !m->run.overlapped; }

// A run that loops for ever among devices or calls, as firmware does, is compared as far as it goes.
static bool is_over(const Machine *m) {
  bool leaves = m->run.stop == STOP_CALLING && world->tables.stubs[m->run.stub].operation == OPERATION_LEAVE;
  return leaves || m->run.stop == STOP_BUSY || m->run.call_count == MOST_CALLS;
}

static bool start_step(Machine *m, i64 step) {
  if (step < 0) {
    // A build whose compiler ran the constructors itself has none left, and returns at once.
    enter(m, m->program.constructor_count ? m->program.constructors[m->run.constructor++] : ADDRESS_RETURN, NULL, 0);
    return true;
  }
  i64 entry = input.steps[step].entry;
  m->run.constructor = m->program.constructor_count;
  enter(m, m->program.entries[entry], &world->tables.signatures[world->tables.entries[entry].signature], input.steps[step].label);
  return m->program.entries[entry];
}

// Either of `candidate` and `witness` may be null.
static Judgement run_together(Machine *candidate, Machine *witness, i64 other_fuel) {
  Machine *reference = world->reference, *all[] = {reference, witness, candidate};
  bool has_constructors = false, has_differed = false;
  Difference difference;
  Side sides[2];
  // A witness that traps is not optimised.
  i64 fuels[] = {input.fuel, other_fuel * (world->witness_traps ? 4 : 1), other_fuel};
  run_stamp++, world->work += TRIAL_WORK + input.cell_count / 2;
  clear_feedback(), index_cells();
  for (int i = 0; i < 3; i++)
    if (all[i]) reset_machine(all[i], fuels[i]), has_constructors |= all[i]->program.constructor_count;
  input.keeps_initial_values |= has_constructors;
  has_constructors &= !world->tables.entries[input.steps[0].entry].is_reset;
  for (i64 step = has_constructors ? -1 : 0; step < input.step_count; step++) {
    const SignatureRow *signature = step < 0 ? NULL : &world->tables.signatures[world->tables.entries[input.steps[step].entry].signature];
    if (step > 0) add_feature(mix(input.steps[step - 1].entry, ~input.steps[step].entry), 1);
    for (int i = 0; i < 3; i++)
      if (all[i] && !start_step(all[i], step)) return DISCARDED;
    for (;;) {
      advance(reference);
      if (!is_usable(reference)) return DISCARDED;
      if (witness && (advance(witness), !is_usable(witness) || machines_differ((Parties){reference, witness}, signature))) return DISCARDED;
      if (all[2]) {
        advance(candidate);
        if (candidate->run.stop == STOP_UNSUPPORTED || is_input_full) return DISCARDED;
        // After a difference the reference goes on, as the input counts only if it finishes.
        if ((has_differed = machines_differ((Parties){reference, candidate, witness}, signature)))
          record_difference(step), difference = world->difference, memcpy(sides, world->sides, sizeof sides), all[2] = NULL;
      }
      if (reference->run.stop != STOP_CALLING || is_over(reference)) break;
      for (int i = 0; i < 3; i++)
        if (all[i]) answer_call(all[i]);
    }
    if (is_over(reference)) break;
  }
  if (has_differed) world->difference = difference, memcpy(world->sides, sides, sizeof sides);
  return has_differed ? DIFFERED : AGREED;
}

static i64 usual_fuel(void) { return 4 * input.fuel + 100000; }

// A word of no known type that was used as an address becomes a pointer, so that the run gets on.
static bool repair(void) {
  const Run *run = &world->reference->run;
  for (i64 i = cells_used; run->stop == STOP_FAULTED && i--;) {
    Cell *cell = &input.cells[cell_order[i]];
    bool is_near = run->fault_address - cell->value < (cell->type ? 256 : 1024);
    bool is_word = cell->size == WORD && (!cell->type || TYPE(cell->type)->kind == KIND_UNSIGNED);
    if (run->pc == run->fault_address && !cell->type && cell->size == WORD && (u64)(cell->value ^ run->pc) <= 1)
      return cell->type = RAW_CALLBACK, cell->value = callback_address(RAW_CALLBACK, i % 64);
    if (is_pointer(cell->type) && !cell->value && run->fault_address < NULL_ZONE)
      return cell->value = new_region(cell->type, cell->area);
    if (is_word && is_near && (!cell->type || cell->value >= NULL_ZONE || i + 1 == cells_used))
      return cell->type = RAW_POINTER, cell->value = new_region(RAW_POINTER, cell->area);
  }
  return false;
}

static Judgement run_repaired(Machine *candidate) {
  Judgement judgement;
  for (int i = 0; (judgement = run_together(candidate, NULL, usual_fuel())) == DISCARDED && i < MOST_REPAIRS && repair(); i++) {}
  return judgement;
}

// Bring the integers that are outside a range into it. Returns whether there were any.
static bool make_small(i64 least, i64 most, bool is_signed_only) {
  bool has_changed = false;
  for (Cell *cell = input.cells; cell < input.cells + input.cell_count; cell++) {
    i64 value = extended(cell->value, cell->size);
    bool is_concerned = is_integer(cell->type) && cell->size > 1 && !(is_signed_only && (TYPE(cell->type)->kind == KIND_UNSIGNED || cell->size < 4));
    if (is_concerned && (value < least || value > most)) cell->value &= 0xFF, has_changed = true;
  }
  return has_changed;
}

// The source may add to a null pointer, or use it on a path where the reference happens not to.
// That shows as a reference which takes the same path when the pointer is valid.
static bool is_null_unchecked(void) {
  static Input original;
  u64 path = world->reference->run.path;
  bool is_unchecked = false;
  copy_input(&original, &input);
  for (i64 i = 0, tries = 0; i < original.cell_count && tries < MOST_REPAIRS && !is_unchecked; i++) {
    Cell *cell = &input.cells[i];
    if (cell->value || !is_pointer(cell->type)) continue;
    cell->value = new_region(cell->type, cell->area), tries++;
    is_unchecked = run_together(world->candidate, NULL, usual_fuel()) == AGREED && world->reference->run.path == path;
    copy_input(&input, &original);
  }
  return is_unchecked;
}

static Judgement run_with_junk(Junk of_reference, Junk of_witness, i64 fuel) {
  world->reference->junk = of_reference, world->witness->junk = of_witness, world->watches_arithmetic = !world->witness_traps;
  world->is_confirming = true;
  Judgement judgement = run_together(world->candidate, world->witness, fuel);
  world->is_confirming = false;
  world->reference->junk = JUNK_RANDOM, world->witness->junk = JUNK_ZEROS, world->watches_arithmetic = false;
  return judgement;
}

// After a difference. It may change the input to a smaller one.
static Judgement confirm(void) {
  const Run *reference = &world->reference->run, *candidate = &world->candidate->run;
  i64 fuel = usual_fuel();
  if (world->sides[1].stop == STOP_OUT_OF_TIME) {
    // The reference may have replaced a long loop by a formula.
    make_small(0, 255, false), fuel += HANG_FUEL;
  }
  // An image may lie at address 0, where a null pointer reads what differs between builds.
  for (i64 i = 0; section_at(world->reference, 0) && i < input.cell_count; i++)
    if (is_pointer(input.cells[i].type) && !input.cells[i].value) input.cells[i].value = new_region(input.cells[i].type, input.cells[i].area);
  Judgement judgement = run_with_junk(JUNK_RANDOM, JUNK_ZEROS, fuel);
  if (judgement != DIFFERED) return judgement;
  if ((reference->overflowed || candidate->overflowed) && make_small(-LARGE, LARGE, true)) return confirm();
  // Unicorn ignores the top bits of an address, so the reference may have missed the same fault.
  if (candidate->stop == STOP_FAULTED && candidate->fault_address >> 48 && make_small(INT32_MIN, UINT32_MAX, false)) return confirm();
  if (candidate->shifted_far && make_small(0, LARGE, true)) return confirm();
  // A run on the program's own data is what the program does, however unusual that looks.
  bool is_own = input.keeps_initial_values && !cells_used;
  if ((reference->is_suspect && !is_own) || reference->failed_allocations != candidate->failed_allocations) return DISCARDED;
  if (world->may_be_devirtualised) return DISCARDED;
  if (candidate->overlapped) return DISCARDED;  // The reference may have inlined that `memcpy`.
  // An element that was never set may hold anything, so both builds must find the same there.
  for (Junk junk = JUNK_ZEROS, has_read = reference->has_read_junk; has_read && junk <= JUNK_ONES; junk++) {
    world->candidate->junk = junk, judgement = run_with_junk(junk, junk, fuel), world->candidate->junk = JUNK_RANDOM;
    if (judgement != DIFFERED) return DISCARDED;
  }
  if (!world->witness_traps && is_null_unchecked()) return DISCARDED;
  if (world->sides[1].stop == STOP_OUT_OF_TIME) fuel = usual_fuel();
  if ((judgement = run_with_junk(JUNK_ZEROS, JUNK_RANDOM, fuel)) != DIFFERED) return judgement;
  return run_with_junk(JUNK_RANDOM, JUNK_ONES, fuel);
}

static Judgement judge(void) {
  Judgement judgement = run_together(world->candidate, NULL, usual_fuel());
  return judgement == DIFFERED ? confirm() : judgement;
}

// Make an input that differs as plain as it can be, within a bound on the work.
static void shrink(i64 work) {
  static Input best;
  i64 limit = world->work + work;
  drop_unused_cells(), copy_input(&best, &input);
  for (i64 step = best.step_count; step-- && best.step_count > 1;) {
    memmove(input.steps + step, input.steps + step + 1, (--input.step_count - step) * sizeof(Step));
    if (judge() == DIFFERED) drop_unused_cells(), copy_input(&best, &input); else copy_input(&input, &best);
  }
  for (i64 i = 0; i < best.cell_count && world->work < limit; i++)
    for (int attempt = 0; attempt < 40 && i < best.cell_count; attempt++) {
      Cell *cell = &input.cells[i];
      i64 kind = TYPE(cell->type)->kind, old = cell->value;
      u64 half = kind == KIND_SIGNED ? (u64)(extended(old, cell->size) / 2) : (u64)old / 2;
      u64 plainer = attempt > 1 ? half : kind == KIND_FLOAT ? from_real(attempt, cell->size) : (u64)attempt;
      if (!old || (kind > KIND_BOOL && kind != KIND_FLOAT) || (attempt > 1 && kind == KIND_FLOAT)) break;
      if ((cell->value = truncated(plainer, cell->size)) == old) break;
      bool still_differs = judge() == DIFFERED;
      if (still_differs) drop_unused_cells(), copy_input(&best, &input); else copy_input(&input, &best);
      if (still_differs ? attempt < 2 : attempt > 1) break;
    }
  judge();
  drop_unused_cells();
}
