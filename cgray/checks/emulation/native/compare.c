// Comparing two machines that have each run as far as a call or a return.
//
// A witness is the reference built or placed another way, with other junk in its registers and on
// its stack. Where it disagrees with the reference, the source leaves the outcome open.

typedef struct { Machine *reference, *other, *witness; } Parties;

static bool differ(i64 aspect, i64 number, i64 area, i64 offset, i64 type, u64 left, u64 right) {
  world->difference = (Difference){aspect, 0, number, area, offset, type};
  world->sides[0] = (Side){.value = left}, world->sides[1] = (Side){.value = right};
  return true;
}

static bool differ_in_memory(Parties p, i64 aspect, i64 number, i64 area, u64 x, u64 y, i64 offset, Leaf leaf) {
  i64 back = offset - leaf.start, size = MAX(leaf.size, 1);
  u64 left = peek(p.reference, x - back, size), right = peek(p.other, y - back, size);
  return differ(aspect, number, area, leaf.start, leaf.type, left, right);
}

static bool same_event(Machine *a, Machine *b, i64 number) {
  if (number >= a->run.event_count || number >= b->run.event_count) return false;
  const Event *x = &a->events[number], *y = &b->events[number];
  return x->access == y->access && x->area == y->area && x->offset == y->offset && x->size == y->size
    && same_bits(a, x->value, b, y->value, TYPE(x->type)->size == x->size ? x->type : RAW_TYPE, 0, x->size);
}

static bool events_differ(Parties p) {
  Machine *both[] = {p.reference, p.other};
  i64 count = MAX(p.reference->run.event_count, p.other->run.event_count);
  // A build that has faulted is better explained by that than by what it has not yet done.
  if (!is_finished(p.other->run.stop)) count = p.other->run.event_count;
  for (i64 i = p.other->run.events_compared; i < count; i++) {
    if (same_event(p.reference, p.other, i)) continue;
    differ(ASPECT_DEVICE, i, 0, 0, RAW_TYPE, 0, 0);
    for (int side = 0; side < 2; side++)
      if (i < both[side]->run.event_count) {
        const Event *event = &both[side]->events[i];
        world->sides[side] = (Side){0, 0, event->value, event->access, event->address, event->size};
      }
    return true;
  }
  p.other->run.events_compared = count;
  return false;
}

// A caller may rely on the whole register of a narrow integer, where the convention extends it.
static u64 compared_piece(Machine *m, const Piece *piece, i64 *size) {
  bool is_extended = piece->reg && world->processor.extends && (piece->fill == FILL_ZERO || piece->fill == FILL_SIGN);
  *size = is_extended ? WORD : piece->size;
  return is_extended ? read_register(m, piece->reg) : read_piece(m, piece);
}

static bool same_piece(Machine *a, Machine *b, const ValueRow *value, const Piece *piece) {
  i64 size;
  u64 x = compared_piece(a, piece, &size), y = compared_piece(b, piece, &size);
  if (size != piece->size) return x == y;
  return same_bits(a, x, b, y, value->type, piece->offset, size);
}

static bool values_differ(Parties p, const ValueRow *value, i64 aspect, i64 number) {
  const TypeRow *type = TYPE(value->type);
  bool is_scalar = type->kind < KIND_RECORD && type->size <= 8;
  u64 x = is_scalar ? read_value(p.reference, value) : 0, y = is_scalar ? read_value(p.other, value) : 0;
  if (type->kind == KIND_FLOAT && are_both_nan(x, y, type->size, true)) return false;
  for (i64 i = 0, size; i < value->count; i++) {
    const Piece *piece = piece_of(value, i);
    if (same_piece(p.reference, p.other, value, piece)) continue;
    // A structure may have members that were never set.
    if (!is_scalar && (!p.witness ? p.other == world->witness : !same_piece(p.reference, p.witness, value, piece))) continue;
    if (is_scalar && x != y) return differ(aspect, number, 0, 0, value->type, x, y);
    return differ(aspect, number, 0, piece->offset, RAW_TYPE, compared_piece(p.reference, piece, &size), compared_piece(p.other, piece, &size));
  }
  return false;
}

// A block from `malloc` has no type, so its size must tell which structure it holds.
static bool is_block_padding(i64 size, i64 offset) {
  for (i64 i = 0; i < world->tables.type_count; i++)
    if (TYPE(i)->kind == KIND_RECORD && TYPE(i)->size == size && leaf_within(i, 0, offset).mask != 0xFF) return true;
  return false;
}

static bool is_visible(Parties p, Place place, bool is_last) {
  if (place.zone != ZONE_INPUT) return false;
  if (SPACE_OF(place.area) != SPACE_REGION) return true;
  const Block *x = &p.reference->blocks[place.area], *y = &p.other->blocks[place.area];
  u8 traits = input.regions[place.area].traits;
  if (x->is_freed || y->is_freed || x->is_allocated != y->is_allocated || traits & TRAIT_SCRATCH) return false;
  // A compiler may move a store past a call that it knows can't see the memory.
  return is_last || !(traits & (TRAIT_RESTRICT | TRAIT_FRESH));
}

// Whether the witness disagrees on any byte of the number at a place.
static bool is_left_open(Parties p, Place place, Leaf leaf) {
  i64 start = leaf.size ? leaf.start : place.offset & -4, end = start + (leaf.size ?: 4);
  for (i64 at = start; at < end; at++) {
    u64 x = address_of(p.reference, place.area, at), w = address_of(p.witness, place.area, at);
    bool counts = at == place.offset || p.reference->shadow[x] & p.witness->shadow[w] & WRITTEN;
    if (counts && !same_byte(p.reference, x, p.witness, w, leaf_at(place.type, at), at, POINTER_DEPTH)) return true;
  }
  return false;
}

static bool line_differs(Parties p, Machine *writer, u64 line, bool is_last) {
  Machine *a = p.reference, *b = p.other;
  for (u64 address = line; address < line + LINE_BYTES; address++) {
    if (!(writer->shadow[address] & WRITTEN)) continue;
    bool is_agreed = line >= ADDRESS_REGIONS && line < 0x80000000 && a->memory[address] == b->memory[address];
    if (is_agreed && a->shadow[address] & b->shadow[address] & DEFINED) continue;
    Place place = locate(writer, address);
    if (!is_visible(p, place, is_last)) continue;
    u64 x = address_of(a, place.area, place.offset), y = address_of(b, place.area, place.offset);
    Leaf leaf = leaf_at(place.type, place.offset);
    if (leaf.traits & TRAIT_VOLATILE || same_byte(a, x, b, y, leaf, place.offset, POINTER_DEPTH)) continue;
    const Block *block = SPACE_OF(place.area) == SPACE_REGION ? &a->blocks[place.area] : NULL;
    if (block && block->is_allocated && is_block_padding(block->size, place.offset)) continue;
    if (p.witness && is_left_open(p, place, leaf)) continue;
    return differ_in_memory(p, ASPECT_MEMORY, 0, place.area, x, y, place.offset, leaf);
  }
  return false;
}

static bool memory_differs(Parties p, bool is_last) {
  Machine *both[] = {p.reference, p.other};
  for (int side = 0; side < 2; side++)
    for (i64 i = 0; i < both[side]->run.line_count; i++) {
      u64 line = both[side]->lines[i];
      if (!is_last && !(both[side]->shadow[line] & LINE_CHANGED)) continue;
      both[side]->shadow[line] &= ~LINE_CHANGED, world->work += 4;
      if (line_differs(p, both[side], line, is_last)) return true;
    }
  for (i64 i = 0; is_last && (p.reference->run.has_blocks || p.other->run.has_blocks) && i < MOST_REGIONS; i++) {
    const Block *x = &p.reference->blocks[i], *y = &p.other->blocks[i];
    if (x->is_allocated == y->is_allocated && x->freed_at != y->freed_at)
      return differ(ASPECT_FREED, 0, i, 0, RAW_POINTER, x->freed_at, y->freed_at);
  }
  return false;
}

static bool is_local(const Machine *m, u64 address) {
  i64 region = region_of(address);
  return is_on_stack(m, address) || (region >= 0 && input.regions[region].traits & (TRAIT_FRESH | TRAIT_RESTRICT));
}

// What a callee can read through a pointer to the caller's own memory. A pointer to what is not
// constant may be for its output, and a union may be partly set, so then only those bytes are
// compared that the reference stored for no other reader.
static bool pointee_differs(Parties p, const SignatureRow *signature, i64 number) {
  const ValueRow *value = parameter_of(signature, number);
  u64 x = read_value(p.reference, value), y = read_value(p.other, value), w = p.witness ? read_value(p.witness, value) : 0;
  if (is_result_address(value) || !is_local(p.reference, x) || !is_local(p.other, y)) return false;
  i64 target = TYPE(value->type)->target, size = TYPE(target)->size;
  i64 room = MIN((u64)MOST_CONTENT, room_at(p.reference, x));
  bool is_constant = TYPE(target)->traits & TRAIT_CONST, is_text = size == 1 && is_constant;
  if (size <= 1 && is_constant && number + 1 < signature->parameters && is_integer(value[1].type) && TYPE(value[1].type)->size >= 2) {
    u64 length = read_value(p.reference, value + 1);
    // The number may count bits, or be no length at all.
    if (length <= (u64)room) size = length, is_text = false;
  }
  i64 single = size == 1 && !is_constant ? 0 : size;
  size = is_text ? size : MAX(single, local_array_bytes(p.reference, x, target));
  for (i64 i = 0; i < (is_text ? room : MIN(size, MOST_CONTENT)); i++) {
    bool is_set = p.reference->shadow[x + i] & WRITTEN;
    if (is_text && !is_set) break;
    Leaf leaf = leaf_at(target, i);
    if (!is_constant || (i >= single && !is_text) || (leaf.mask && !leaf.size && TYPE(target)->size)) is_set = p.reference->shadow[x + i] & UNREAD;
    if (is_set && !same_byte(p.reference, x + i, p.other, y + i, leaf, i, 1)
        && (!p.witness || same_byte(p.reference, x + i, p.witness, w + i, leaf, i, 1)))
      return differ_in_memory(p, ASPECT_ARGUMENT_MEMORY, number, 0, x + i, y + i, i, leaf);
    if (is_text && !p.reference->memory[x + i]) break;
  }
  return false;
}

// A callee that takes `void *`, or any arguments, may read the whole of a local variable.
static bool local_differs(Parties p, i64 number, u64 x, u64 y, u64 w) {
  i64 type = local_type(p.reference, x);
  for (i64 i = 0; is_on_stack(p.other, y) && i < MIN(TYPE(type)->size, MOST_CONTENT); i++) {
    Leaf leaf = leaf_at(type, i);
    bool is_meant = p.reference->shadow[x + i] & UNREAD && leaf.size;
    if (is_meant && !same_byte(p.reference, x + i, p.other, y + i, leaf, i, 1) && (!p.witness || same_byte(p.reference, x + i, p.witness, w + i, leaf, i, 1)))
      return differ_in_memory(p, ASPECT_ARGUMENT_MEMORY, number, 0, x + i, y + i, i, leaf);
  }
  return false;
}

static bool call_differs(Parties p) {
  const SignatureRow *signature = signature_of(p.reference->run.stub);
  for (i64 i = 0; i < signature->parameters; i++)
    if (!is_result_address(parameter_of(signature, i)) && values_differ(p, parameter_of(signature, i), ASPECT_ARGUMENT, i)) return true;
  for (i64 i = signature->integers, reg; signature->is_open && (reg = register_for(ROLE_INTEGER_ARGUMENT, i)); i++) {
    u64 x = read_register(p.reference, reg), y = read_register(p.other, reg);
    if (p.reference->run.argument_mask >> i & 1 && (u32)x != (u32)y && !same_pointer(p.reference, x, p.other, y, POINTER_DEPTH))
      return differ(ASPECT_ARGUMENT, signature->parameters + i - signature->integers, 0, 0, RAW_TYPE, x, y);
  }
  if (p.other == world->witness) return false;
  for (i64 i = 0; i < signature->parameters; i++)
    if (is_pointer(parameter_of(signature, i)->type) && pointee_differs(p, signature, i)) return true;
  for (i64 i = 0; i < signature->parameters; i++) {
    const ValueRow *value = parameter_of(signature, i);
    bool is_untyped = is_pointer(value->type) && !TYPE(TYPE(value->type)->target)->size;
    if (is_untyped && local_differs(p, i, read_value(p.reference, value), read_value(p.other, value), p.witness ? read_value(p.witness, value) : 0)) return true;
  }
  for (i64 i = signature->integers, reg; signature->is_open && (reg = register_for(ROLE_INTEGER_ARGUMENT, i)); i++) {
    u64 x = read_register(p.reference, reg), y = read_register(p.other, reg), w = p.witness ? read_register(p.witness, reg) : 0;
    if (p.reference->run.argument_mask >> i & 1 && local_differs(p, signature->parameters + i - signature->integers, x, y, w)) return true;
  }
  i64 alignment = world->processor.stack_alignment;
  u64 x = (p.reference->run.entry_sp - stack_pointer(p.reference)) % alignment;
  u64 y = (p.other->run.entry_sp - stack_pointer(p.other)) % alignment;
  return !x && y && differ(ASPECT_STACK, 0, 0, 0, RAW_TYPE, x, y);
}

static bool keeps(Machine *m, i64 reg) {
  return read_register(m, reg) == truncated(junk_word(m, reg), 8) || read_register(m, reg) == (u32)junk_word(m, reg);
}

static bool return_differs(Parties p, const SignatureRow *signature) {
  bool is_handler = p.reference->run.stop == STOP_TRAP_RETURNED;
  if (!signature) return false;
  if (!is_handler && values_differ(p, result_of(signature), ASPECT_RESULT, 0)) return true;
  i64 popped = is_handler || world->processor.link ? 0 : WORD;
  u64 x = stack_pointer(p.reference) - p.reference->run.entry_sp - popped;
  u64 y = stack_pointer(p.other) - p.other->run.entry_sp - popped;
  if (x != y) return differ(ASPECT_STACK, 0, 0, 0, RAW_TYPE, x, y);
  for (i64 i = 0; i < world->tables.register_count; i++) {
    const RegisterRow *row = &world->tables.registers[i];
    if (row->roles & (is_handler ? ROLE_PRESERVED | ROLE_SCRATCH : ROLE_PRESERVED) && !keeps(p.other, row->reg) && keeps(p.reference, row->reg))
      return differ(ASPECT_REGISTER, i, 0, 0, RAW_TYPE, 0, 0);
  }
  return false;
}

// `signature` is that of the function that was called. Memory is not compared with a witness's, as
// it only excuses the bytes that it disagrees on.
static bool machines_differ(Parties p, const SignatureRow *signature) {
  const Run *x = &p.reference->run, *y = &p.other->run;
  if (events_differ(p)) return true;
  bool is_other_call = x->stub != y->stub || (x->pc != y->pc && MIN(x->pc, y->pc) - ADDRESS_RETURN < ADDRESS_IMPORTS - ADDRESS_RETURN);
  if (x->stop != y->stop || (x->stop == STOP_CALLING && is_other_call)) return differ(ASPECT_STOP, 0, 0, 0, RAW_TYPE, 0, 0);
  if (x->stop == STOP_BUSY) return false;
  // One build may name the standard output where the other calls a function that implies it.
  bool is_elsewhere = x->streamed == y->streamed && x->stream_hash != y->stream_hash;
  if (x->output_hash != y->output_hash || is_elsewhere) return differ(ASPECT_OUTPUT, x->output_hash == y->output_hash, 0, 0, RAW_TYPE, x->output_length, y->output_length);
  if (x->stop == STOP_CALLING ? call_differs(p) : return_differs(p, signature)) return true;
  return p.other != world->witness && signature && memory_differs(p, x->stop != STOP_CALLING);
}
