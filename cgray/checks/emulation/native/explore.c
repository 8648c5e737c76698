// The search for inputs that reach new code, and the functions that Python calls.

enum {
  FIRST_FUEL = 6000, LONG_RUNS = 5, TURN_WORK = 20000, MUTANTS = 24, MOST_SPECIMENS = 1 << 15, MOST_CORPUS_BYTES = 96 << 20,
};

// A function whose runs do not finish gets a few longer ones. Elliptic curves need the longest.
static const i64 LONG_FUELS[LONG_RUNS] = {200000, 200000, 2000000, 2000000, 16000000};

static bool covers_more(void) {
  bool is_more = false;
  for (u32 i = 0; i < world->run_site_count; i++) is_more |= !world->covered[world->run_sites[i]];
  return is_more;
}

static void mark_covered(void) {
  for (u32 i = 0; i < world->run_site_count; i++) world->covered[world->run_sites[i]] = true;
}

static void keep(i64 entry, i64 cost, bool has_finished, bool is_essential) {
  drop_unused_cells();
  if (world->corpus_count == MOST_SPECIMENS || world->corpus_bytes > MOST_CORPUS_BYTES) return;
  Input *copy = malloc(input_bytes(&input));
  copy_input(copy, &input);
  world->corpus[world->corpus_count++] = (Specimen){copy, entry, cost, has_finished, is_essential};
  world->corpus_bytes += input_bytes(&input);
}

static void note_obstacle(i64 entry) {
  const Machine *m = world->candidate && world->candidate->run.stop == STOP_UNSUPPORTED ? world->candidate : world->reference;
  i64 *obstacle = &world->obstacles[2 * entry];
  if (obstacle[0] != STOP_UNSUPPORTED) obstacle[0] = m->run.stop, obstacle[1] = m->run.pc;
}

static bool has_long_run(const Progress *progress) {
  return progress->long_runs < LONG_RUNS && world->long_work + LONG_FUELS[progress->long_runs] <= world->most_long_work;
}

static bool deserves_long_run(const Progress *progress) {
  const Run *run = &world->reference->run;
  bool is_cut_short = run->stop == STOP_OUT_OF_TIME && run->fuel < 0 && input.style == STYLE_SMALL;
  return is_cut_short && has_long_run(progress) && (!progress->finished || covers_more());
}

// Run the input in hand, and keep it if it shows something new.
static Judgement try_input(i64 entry) {
  Progress *progress = &world->progress[entry];
  Machine *reference = world->reference;
  i64 before = world->work;
  Judgement judgement = run_repaired(world->candidate);
  if (world->is_learning && deserves_long_run(progress)) {
    i64 start = world->work;
    input.fuel = MAX(LONG_FUELS[progress->long_runs++], 2 * input.fuel);
    judgement = run_repaired(NULL);
    if (judgement == DISCARDED) input.fuel = progress->fuel;
    else input.fuel = 2 * (input.fuel - reference->run.fuel), reference->run.fuel = input.fuel / 2;
    if (!progress->finished) progress->fuel = input.fuel;
    progress->long_spent += world->work - start, world->long_work += world->work - start;
  }
  if (judgement == DIFFERED && (judgement = confirm()) != AGREED) return judgement;
  i64 cost = input.fuel - reference->run.fuel + TRIAL_WORK;
  if (world->is_learning && input.step_count == 1)
    progress->reads |= reference->run.state_read, progress->writes |= reference->run.state_written;
  if (judgement == AGREED && (is_novel(true, false) || !progress->finished)) {
    // The input counts only if the witness shows that the source defines what it does.
    world->watches_arithmetic = !world->witness_traps;
    judgement = run_together(world->candidate, world->witness, usual_fuel());
    world->watches_arithmetic = false;
    if (judgement == AGREED) {
      bool is_essential = covers_more() || !progress->finished;
      is_novel(true, true), mark_covered(), keep(entry, cost, true, is_essential);
      progress->finished++;
      // What is new only in its comparisons earns less time than new code does.
      i64 spent = progress->spent - progress->long_spent;
      progress->last_gain = is_essential ? spent + world->work - before : MIN(spent, progress->last_gain + 4 * cost);
      return AGREED;
    }
    if (judgement == DIFFERED) return DISCARDED;
  }
  if (judgement == DISCARDED) {
    note_obstacle(entry);
    if (is_novel(false, true) && !is_input_full) keep(entry, cost, false, false);
  }
  return judgement;
}

// Prefers one that is recent, finished, quick, and reached new code.
static const Specimen *choose_specimen(i64 entry) {
  const Specimen *chosen = NULL;
  u64 total = 0, rank = 0;
  for (const Specimen *x = world->corpus; x < world->corpus + world->corpus_count; x++) {
    if (x->entry != entry) continue;
    u64 weight = 1 + (x->is_essential ? 8 : x->is_finished ? 2 : 1) * (8 + ++rank) * 4000 / (x->cost + 1000);
    if (RANDOM(total += weight) < weight) chosen = x;
  }
  world->work += world->corpus_count / 16 + rank / 4;
  return chosen;
}

static bool take_turn(i64 entry) {
  static Input parent;
  static Hint known[MOST_HINTS];
  Progress *progress = &world->progress[entry];
  const Specimen *specimen = progress->spent && RANDOM(8) ? choose_specimen(entry) : NULL;
  i64 start = world->work, spent = progress->spent, count = 0;
  if (specimen) {
    copy_input(&input, specimen->input);
    run_together(world->candidate, NULL, usual_fuel());
    drop_unused_cells(), copy_input(&parent, &input);
    memcpy(known, hints, (count = hint_count) * sizeof *hints);
  }
  for (int i = 0; i < MUTANTS && (!i || world->work < start + TURN_WORK); i++) {
    if (specimen) copy_input(&input, &parent), mutate(known, count); else new_input(entry, progress->fuel);
    // The first input has the program's own data, and small arguments.
    if (!spent && !i) input.keeps_initial_values = true, input.style = STYLE_SMALL;
    if (try_input(entry) == DIFFERED) return true;
    progress->spent = spent + world->work - start;
  }
  return false;
}

// The functions take turns, so that a total that runs out is shared evenly.
static bool explore(Effort effort) {
  i64 limit = world->work - world->long_work + effort.total;
  for (i64 round = 1, is_active = true; is_active; round++) {
    is_active = false;
    for (i64 entry = 0; entry < world->tables.entry_count; entry++) {
      const Progress *progress = &world->progress[entry];
      i64 spent = progress->spent - progress->long_spent;
      bool is_stale = spent > 2 * progress->last_gain + effort.patience || spent > effort.each;
      bool is_absent = world->candidate && !world->candidate->program.entries[entry];
      if (is_stale || is_absent || (world->work - world->long_work > limit && (round > 1 || !world->is_learning))) continue;
      is_active = true;
      if (spent < round * TURN_WORK && take_turn(entry)) return true;
    }
  }
  return false;
}

// The inputs that reached new code are always run, and the others while there is time.
static bool replay(i64 work) {
  i64 limit = world->work + work, count = world->corpus_count;
  for (int is_essential = 1; is_essential >= 0; is_essential--)
    for (i64 i = 0; i < count && (is_essential || world->work < limit); i++) {
      const Specimen *specimen = &world->corpus[is_essential ? i : i * 32771 % count];
      if (!specimen->is_finished || specimen->is_essential != is_essential) continue;
      copy_input(&input, specimen->input);
      Judgement judgement = judge();
      if (specimen->cost > TURN_WORK) world->progress[specimen->entry].spent += 2 * specimen->cost;
      if (judgement == DIFFERED) return true;
      if (judgement == AGREED) is_novel(true, true), mark_covered(); else note_obstacle(specimen->entry);
    }
  return false;
}

static void drop_specimens(i64 kept) {
  while (world->corpus_count > kept) {
    Input *dropped = world->corpus[--world->corpus_count].input;
    world->corpus_bytes -= input_bytes(dropped), free(dropped);
  }
}

void close_world(World *closed) {
  world = closed;
  close_machine(world->reference), close_machine(world->witness), drop_specimens(0);
  free(world->corpus), free(world->progress), free(world->site_stamps), free(world->run_sites), free(world);
}

// The caller keeps the rows of the tables and programs. Gives null if the emulator can't start.
World *open_world(const Processor *processor, const Tables *tables, const Program *reference, const u8 *content,
                  const Program *witness, const u8 *witness_content, bool witness_traps) {
  world = calloc(1, sizeof *world);
  world->processor = *processor, world->tables = *tables, world->witness_traps = witness_traps;
  for (i64 i = 0; i < tables->device_page_count; i++) world->is_device_page[tables->device_pages[i]] = true;
  for (i64 i = 0; i < tables->entry_count; i++) world->is_image |= tables->entries[i].is_reset;
  for (i64 i = 0; i < tables->type_count; i++) world->has_volatile_types |= tables->types[i].traits & TRAIT_VOLATILE;
  world->corpus = calloc(MOST_SPECIMENS, sizeof(Specimen)), world->progress = calloc(tables->entry_count + 1, sizeof(Progress));
  world->site_stamps = calloc(reference->site_count + 1, 4), world->run_sites = calloc(reference->site_count + 1, 4);
  for (i64 i = 0; i < tables->entry_count; i++) world->progress[i].fuel = FIRST_FUEL;
  world->reference = open_machine(reference, content, 0), world->witness = open_machine(witness, witness_content, 1);
  if (!world->reference || !world->witness) return close_world(world), NULL;
  world->witness->junk = JUNK_ZEROS;
  return world;
}

// Find inputs for the reference. `covered` has a byte for each site, and `obstacles` two numbers
// for each entry.
void learn(World *chosen, const Effort *effort, u64 seed, u8 *covered, i64 *obstacles) {
  world = chosen;
  world->guide.random = seed, world->covered = covered, world->obstacles = obstacles, world->is_learning = true;
  world->most_long_work = effort->long_runs;
  explore(*effort);
  world->is_learning = false;
}

// Gives 1 for a difference, 0 for none and -1 if the emulator can't start. It leaves the world as
// it was, so that no verdict depends on an earlier one.
int compare(World *chosen, const Tables *tables, const Program *candidate, const u8 *content, const Effort *effort,
            u8 *covered, i64 *obstacles) {
  static Guide guide;
  world = chosen;
  Tables own = world->tables;
  i64 kept = world->corpus_count, count = tables->entry_count;
  Progress *learnt = world->progress;
  world->tables = *tables, world->covered = covered, world->obstacles = obstacles;
  if (!(world->candidate = open_machine(candidate, content, 2))) return world->tables = own, -1;
  guide = world->guide, world->progress = calloc(count + 1, sizeof(Progress));
  for (i64 i = 0; i < count; i++) world->progress[i] = learnt[i], world->progress[i].spent = 1, world->progress[i].long_spent = 0;
  // A function that took long to explore has more to go wrong.
  for (i64 i = 0; i < count; i++) world->progress[i].last_gain = learnt[i].finished ? learnt[i].last_gain / 4 : -effort->patience / 2;
  bool differs = replay(effort->total) || explore(*effort);
  if (differs) shrink(effort->each);
  close_machine(world->candidate), drop_specimens(kept), free(world->progress);
  world->candidate = NULL, world->guide = guide, world->progress = learnt, world->tables = own;
  return differs;
}

// These describe the last difference.
const Difference *last_difference(void) { return &world->difference; }
const Side *last_sides(void) { return world->sides; }
const char *last_texts(void) { return world->texts[0]; }
const Step *last_steps(i64 *count) { return *count = input.step_count, input.steps; }
const Cell *last_cells(i64 *count) { return *count = input.cell_count, input.cells; }
int last_region(int number) { return region_address(number); }
