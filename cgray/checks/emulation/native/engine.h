// What the engine's files share. They are compiled as one unit, after the header from tables.py.

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unicorn/unicorn.h>

typedef uint8_t u8;
typedef uint32_t u32;
typedef uint64_t u64;

#define MIN(a, b) ({ __typeof__((a) + (b)) a_ = (a), b_ = (b); a_ < b_ ? a_ : b_; })
#define MAX(a, b) ({ __typeof__((a) + (b)) c_ = (a), d_ = (b); c_ > d_ ? c_ : d_; })
#define AREA(space, number) ((i64)(space) << 48 | (i64)(number))
#define SPACE_OF(area) ((area) >> 48)
#define NUMBER_OF(area) ((area) & 0xFFFFFFFFFFFF)
#define GUEST_BYTES (1ULL << 32)
#define WORD (world->processor.word)
#define TYPE(number) (&world->tables.types[number])

enum {
  RAW_TYPE, RAW_POINTER, BLOCK_POINTER, RAW_CALLBACK,  // The first rows of types.
  LINE_BYTES = 64, MOST_LINES = 16384,   // Memory is reset and compared in lines.
  MOST_EVENTS = 2048, MOST_CALLS = 128, MOST_ESCAPES = 32, MOST_HINTS = 128, MOST_BLOCKS = 256, MOST_FRAMES = 64,
  FEATURES = 1 << 17, VOTES = 1 << 19, CELL_SLOTS = 4 * MOST_CELLS, NULL_ZONE = 0x10000,
};

typedef enum { STYLE_SMALL, STYLE_MIXED, STYLE_RANDOM } Style;
typedef enum { JUNK_RANDOM, JUNK_ZEROS, JUNK_ONES } Junk;
typedef enum { DISCARDED, AGREED, DIFFERED } Judgement;

typedef struct { u32 type; uint16_t shift; u8 is_used, depth, traits; } Region;

// All that decides a run. A cell that a run needs, and does not find, is made from the seed.
typedef struct {
  u64 seed;
  Style style;
  bool keeps_initial_values, has_busy_callees;
  i64 fuel, step_count, cell_count;
  Step steps[MOST_STEPS];
  Region regions[MOST_REGIONS];
  Cell cells[MOST_CELLS];  // Last, so that a copy can leave out those that are not in use.
} Input;

// The scalar or the padding at an offset in a type.
typedef struct {
  i64 type, start, size, traits;
  i64 pointer;  // In a union, the type of a pointer that may be here.
  i64 array;    // The innermost member around it that is an array, or 0.
  u8 mask;      // The bits of this byte that mean something.
  bool is_element;
} Leaf;

typedef enum { ZONE_NOWHERE, ZONE_STACK, ZONE_INPUT, ZONE_PRIVATE, ZONE_CONSTANT, ZONE_DEVICE } Zone;

// An address, in terms that hold from one build to another.
typedef struct {
  Zone zone;
  i64 area, offset, type;
  const SymbolRow *symbol;
} Place;

typedef struct { i64 access, area, offset, address, size, type; u64 value; } Event;
typedef struct { u64 address, size; i64 area, type; } Escape;
typedef struct { u64 function, callers, entry_sp, base; } Frame;
typedef struct { u64 left, right, site; i64 width, cells_used; } Hint;
typedef struct { i64 size; bool is_allocated, is_zeroed, is_freed; u64 freed_at; i64 changer; } Block;
typedef struct { u32 key, stamp, count; } Vote;

// One build, as Python loaded it.
typedef struct {
  const SectionRow *sections; i64 section_count;
  const SymbolRow *symbols;   i64 symbol_count;
  const SiteRow *sites;       i64 site_count;
  const i64 *entries;         i64 entry_count;  // An address for each row of entries, or 0.
  const i64 *variables;       i64 variable_count;
  const i64 *constructors;    i64 constructor_count;
  const LocalRow *locals;     i64 local_count;
  const i64 *pointers;        i64 pointer_count;  // The thread pointer and the global pointer.
} Program;

// What one run of a machine has done so far.
typedef struct {
  i64 stop, fuel, stub, constructor, line_count, event_count, events_compared, escape_count;
  i64 frame_count, call_count, block_count, output_length, argument_mask, argument_bytes;
  u64 pc, push_pc, unsaved_words, fault_address, entry_sp, lowest_stack, last_load, last_block, last_call, path;
  u64 failed_allocations, output_hash, stream, stream_hash, streamed, tables_read, slots_read, pending_left, pending_right, state_read, state_written;
  const SiteRow *pending;
  bool overflowed, shifted_far, is_suspect, is_undefined, has_read_junk, overlapped, has_blocks;
  char output[MOST_TEXT];
} Run;

typedef struct {
  Program program;
  uc_engine *uc;
  uc_context *clean;
  u8 *memory, *shadow, *pristine;
  u32 *site_at;
  u64 low, high, text_start, text_bytes, stack_top, salt, resets;
  Junk junk;
  bool is_starting;
  Run run;
  u32 lines[MOST_LINES];
  Event events[MOST_EVENTS];
  Frame frames[MOST_FRAMES];
  Escape escapes[MOST_ESCAPES];
  i64 calls[MOST_CALLS], block_sizes[MOST_BLOCKS];
  Block blocks[MOST_REGIONS];
} Machine;

typedef struct {
  const TypeRow *types;           i64 type_count;
  const MemberRow *members;       i64 member_count;
  const Piece *pieces;            i64 piece_count;
  const ValueRow *values;         i64 value_count;
  const SignatureRow *signatures; i64 signature_count;
  const StubRow *stubs;           i64 stub_count;
  const VariableRow *variables;   i64 variable_count;
  const EntryRow *entries;        i64 entry_count;
  const RegisterRow *registers;   i64 register_count;
  const i64 *device_pages;        i64 device_page_count;
} Tables;

// What the search for inputs has learnt. A candidate's search starts from a copy.
typedef struct {
  u64 random;
  u8 seen[2][FEATURES];  // In runs that did not finish, and in those that did.
  u8 characters[256];
  i64 character_count;
} Guide;

typedef struct { Input *input; i64 entry, cost; bool is_finished, is_essential; } Specimen;
typedef struct { i64 spent, long_spent, last_gain, finished, long_runs, fuel; u64 reads, writes; } Progress;

// A reference, and the inputs that were found for it.
typedef struct {
  Processor processor;
  Tables tables;
  Machine *reference, *witness, *candidate;
  bool witness_traps;  // Whether the witness was built to trap on undefined behaviour.
  bool has_volatile_types;
  bool is_learning;    // Whether the reference is being explored without a candidate.
  bool is_image;
  bool may_be_devirtualised;  // Whether the builds that last differed had read other virtual tables.
  bool is_confirming;  // Whether a run that differed is being repeated.
  bool watches_arithmetic;  // It is slow, so only a run that differs is repeated with it.
  Guide guide;
  Vote votes[VOTES];
  u8 is_device_page[1 << 16];
  Specimen *corpus;
  i64 corpus_count, corpus_bytes, work, long_work, most_long_work;
  Progress *progress;
  u8 *covered;  // For each of the reference's sites.
  u32 *site_stamps, *run_sites, run_site_count;
  i64 *obstacles;  // For each entry, why its last run was discarded, and at which address.
  Difference difference;
  Side sides[2];
  char texts[2][MOST_TEXT];
} World;

// The engine has one thread. These describe the run in hand.
static World *world;
static Input input;
static u32 run_stamp;
static Hint hints[MOST_HINTS];
static i64 hint_count;

static u64 mix(u64 a, u64 b) {
  u64 x = (a ^ 0x9E3779B97F4A7C15) * 0xBF58476D1CE4E5B9 + b;
  x = (x ^ x >> 29) * 0x94D049BB133111EB;
  x = (x ^ x >> 32) * 0xBF58476D1CE4E5B9;
  return x ^ x >> 31;
}

static u64 draw(u64 *state) { return *state = mix(*state, 1); }
static u64 below(u64 *state, u64 limit) { return draw(state) % limit; }
static u64 truncated(u64 value, i64 size) { return size >= 8 ? value : value & ((1ULL << 8 * size) - 1); }
static i64 extended(u64 value, i64 size) { return size >= 8 ? (i64)value : (i64)(value << (64 - 8 * size)) >> (64 - 8 * size); }
static bool is_finished(i64 stop) { return stop < STOP_FAULTED; }

static double to_real(u64 bits, i64 size) {
  union { u64 bits; double wide; float narrow; } value = {bits};
  return size == 4 ? value.narrow : value.wide;
}

static u64 from_real(double real, i64 size) {
  union { u64 bits; double wide; float narrow; } value = {0};
  if (size == 4) value.narrow = (float)real; else value.wide = real;
  return value.bits;
}

static u64 read_register(Machine *m, i64 reg) {
  u64 value[2] = {0};
  uc_reg_read(m->uc, (int)reg, value);
  return value[0];
}

static void write_register(Machine *m, i64 reg, u64 low) {
  u64 value[2] = {low};
  uc_reg_write(m->uc, (int)reg, value);
}

static u64 stack_pointer(Machine *m) { return read_register(m, world->processor.stack_pointer); }

static void halt(Machine *m, i64 stop) {
  if (!m->run.stop) m->run.stop = stop;
}

static void fault(Machine *m, u64 address) {
  if (!m->run.stop) m->run.fault_address = address;
  halt(m, STOP_FAULTED);
}
