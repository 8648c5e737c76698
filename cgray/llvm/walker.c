// Walks a module through LLVM's stable C API, which walker.py hands over as a table of addresses.
// It includes no libc or LLVM header, so the bundled clang builds it in a moment on any machine.

#include <stddef.h>
#include <stdint.h>

void *calloc(size_t, size_t);
void *realloc(void *, size_t);
void free(void *);
void *memcpy(void *, const void *, size_t);
size_t strlen(const char *);
char *strchr(const char *, int);
char *strstr(const char *, const char *);
_Noreturn void abort(void);

typedef void *Ref;

#define API(X)                                 \
  X(Ref, ConstInt, Ref, uint64_t, int)         \
  X(uint64_t, ConstIntGetZExtValue, Ref)       \
  X(Ref, ConstNull, Ref)                       \
  X(Ref, ConstVector, Ref *, unsigned)         \
  X(void, DisposeMessage, char *)              \
  X(Ref, GetCalledFunctionType, Ref)           \
  X(Ref, GetCalledValue, Ref)                  \
  X(const char *, GetDataLayoutStr, Ref)       \
  X(Ref, GetFirstBasicBlock, Ref)              \
  X(Ref, GetFirstFunction, Ref)                \
  X(Ref, GetFirstGlobal, Ref)                  \
  X(Ref, GetFirstInstruction, Ref)             \
  X(Ref, GetFirstParam, Ref)                   \
  X(Ref, GetFirstUse, Ref)                     \
  X(int, GetInstructionOpcode, Ref)            \
  X(unsigned, GetIntTypeWidth, Ref)            \
  X(Ref, GetLastInstruction, Ref)              \
  X(int, GetMaskValue, Ref, unsigned)          \
  X(Ref, GetModuleContext, Ref)                \
  X(Ref, GetNextBasicBlock, Ref)               \
  X(Ref, GetNextFunction, Ref)                 \
  X(Ref, GetNextGlobal, Ref)                   \
  X(Ref, GetNextInstruction, Ref)              \
  X(Ref, GetNextParam, Ref)                    \
  X(Ref, GetNextUse, Ref)                      \
  X(unsigned, GetNumMaskElements, Ref)         \
  X(int, GetNumOperands, Ref)                  \
  X(unsigned, GetNumSuccessors, Ref)           \
  X(Ref, GetOperand, Ref, unsigned)            \
  X(Ref, GetPoison, Ref)                       \
  X(Ref, GetSuccessor, Ref, unsigned)          \
  X(Ref, GetSwitchCaseValue, Ref, unsigned)    \
  X(const char *, GetTarget, Ref)              \
  X(int, GetTypeKind, Ref)                     \
  X(Ref, GetUser, Ref)                         \
  X(int, GetValueKind, Ref)                    \
  X(const char *, GetValueName2, Ref, size_t *) \
  X(Ref, GlobalGetValueType, Ref)              \
  X(Ref, Int32TypeInContext, Ref)              \
  X(int, IsNull, Ref)                          \
  X(char *, PrintModuleToString, Ref)          \
  X(char *, PrintTypeToString, Ref)            \
  X(char *, PrintValueToString, Ref)           \
  X(Ref, ScalableVectorType, Ref, unsigned)    \
  X(Ref, TypeOf, Ref)

#define FIELD(result, name, ...) result (*name)(__VA_ARGS__);
#define NAME(result, name, ...) #name " "
typedef const struct { API(FIELD) } Api;
const char *api_names(void) { return API(NAME); }

// LLVMOpcode, LLVMValueKind and LLVMTypeKind, whose numbers the C API keeps stable.
enum { RET = 1, BR, SWITCH, UNREACHABLE = 7, ADD, XOR = 25, PHI = 44, CALL, SHUFFLE = 52 };
enum { OPCODES = 128 };
enum { ARGUMENT, BLOCK, FUNCTION = 5, CONSTANT_INT = 18, METADATA = 22, INLINE_ASM, INSTRUCTION };
enum { INTEGER_TYPE = 8, STRUCT_TYPE = 10, SCALABLE_VECTOR_TYPE = 17 };

#define EACH(item, Kind, owner) \
  for (Ref item = llvm->GetFirst##Kind(owner); item; item = llvm->GetNext##Kind(item))

static int is_constant(int kind) {
  return kind >= FUNCTION && (kind < METADATA || kind > INSTRUCTION);
}

static Ref direct_callee(Api *llvm, Ref call) {
  Ref callee = llvm->GetCalledValue(call);
  if (llvm->GetValueKind(callee) != FUNCTION) return NULL;
  return llvm->GlobalGetValueType(callee) == llvm->GetCalledFunctionType(call) ? callee : NULL;
}

// Counts

#define TALLIES(X)                                                                            \
  X(TotalInsts) X(TotalBlocks) X(TotalFuncs) X(BBNumArgsHi) X(BBNumArgsLo) X(ArgsPhi)         \
  X(onePred) X(onePredOneSuc) X(onePredTwoSuc) X(oneSuccessor) X(twoPred) X(twoPredOneSuc)    \
  X(twoEach) X(twoSuccessor) X(morePreds) X(BB03Phi) X(BBHiPhi) X(BBNoPhi) X(BeginPhi)        \
  X(returnInt) X(CriticalCount) X(NumEdges) X(const32Bit) X(const64Bit) X(numConstZeroes)     \
  X(numConstOnes) X(UncondBranches) X(binaryConstArg) X(BlockMid) X(BlockLow)

#define TALLY_FIELD(name) int64_t name;
#define TALLY_NAME(name) #name " "
typedef struct { int64_t opcodes[OPCODES]; TALLIES(TALLY_FIELD) } Counts;
const char *tally_names(void) { return TALLIES(TALLY_NAME); }

// A call into a build with assertions costs ten times a load. So with `is_direct`, the commonest
// questions are answered from the objects' memory, as the one pinned build of LLVM lays it out.
typedef struct Use { Ref value; struct Use *next, **previous; Ref user; } Use;
typedef struct Value {
  uint8_t subclass, flags;
  uint16_t data;
  uint32_t operands : 27, others : 3, has_hung_off_uses : 1;
  Ref type;
  Use *uses;
  char *previous, *next;  // Of an instruction. Each points at its neighbour's `previous`.
} Value;

typedef struct {
  Api *llvm;
  int is_direct;
  uint8_t kinds[256], opcodes[256];  // By subclass, as the C API first gave them, plus one.
} Reader;

static int kind_of(Reader *reader, Value *value) {
  if (!reader->is_direct) return reader->llvm->GetValueKind(value);
  uint8_t *known = reader->kinds + value->subclass;
  return (*known ? *known : (*known = reader->llvm->GetValueKind(value) + 1)) - 1;
}

static int opcode_of(Reader *reader, Value *value) {
  if (!reader->is_direct) return reader->llvm->GetInstructionOpcode(value);
  uint8_t *known = reader->opcodes + value->subclass;
  return (*known ? *known : (*known = reader->llvm->GetInstructionOpcode(value) + 1)) - 1;
}

static Ref operand_of(Reader *reader, Value *user, int index) {
  if (!reader->is_direct) return reader->llvm->GetOperand(user, index);
  return (user->has_hung_off_uses ? ((Use **)user)[-1] : (Use *)user - user->operands)[index].value;
}

// `instruction` is not the last of its block.
static Ref after(Reader *reader, Value *instruction) {
  if (!reader->is_direct) return reader->llvm->GetNextInstruction(instruction);
  return instruction->next - offsetof(Value, previous);
}

// Counts a block's predecessors up to three, as no feature tells three from more.
static int predecessors(Reader *reader, Value *block) {
  Api *llvm = reader->llvm;
  int count = 0, is_direct = reader->is_direct;
  for (Use *use = is_direct ? block->uses : llvm->GetFirstUse(block); use && count < 3;
       use = is_direct ? use->next : llvm->GetNextUse(use))
    count += kind_of(reader, is_direct ? use->user : llvm->GetUser(use)) == INSTRUCTION;
  return count;
}

static void count_integer(Api *llvm, Ref value, Counts *counts) {
  Ref type = llvm->TypeOf(value);
  if (llvm->GetTypeKind(type) != INTEGER_TYPE) return;  // A splat is a ConstantInt too.
  unsigned width = llvm->GetIntTypeWidth(type);
  counts->const32Bit += width == 32;
  counts->const64Bit += width == 64;
  if (width <= 64) {
    uint64_t number = llvm->ConstIntGetZExtValue(value);
    counts->numConstZeroes += number == 0;
    counts->numConstOnes += number == 1;
  } else {
    counts->numConstZeroes += llvm->IsNull(value);
    counts->numConstOnes += value == llvm->ConstInt(type, 1, 0);
  }
}

static int count_operands(Reader *reader, Value *instruction, int opcode, Counts *counts) {
  Api *llvm = reader->llvm;
  int operands = reader->is_direct ? instruction->operands : llvm->GetNumOperands(instruction);
  int constants = 0;
  for (int i = 0; i < operands; i++) {
    Ref operand = operand_of(reader, instruction, i);
    int kind = kind_of(reader, operand);
    constants |= is_constant(kind);
    if (kind == CONSTANT_INT) count_integer(llvm, operand, counts);
  }
  counts->binaryConstArg += constants && opcode >= ADD && opcode <= XOR;
  counts->UncondBranches += opcode == BR && operands == 1;
  if (opcode == SWITCH && llvm->GetSwitchCaseValue)
    for (int i = 1; i < operands - 1; i++)
      count_integer(llvm, llvm->GetSwitchCaseValue(instruction, i), counts);
  if (opcode == CALL && llvm->GetTypeKind(llvm->TypeOf(instruction)) == INTEGER_TYPE)
    counts->returnInt += direct_callee(llvm, instruction) != NULL;
  return operands;
}

static void count_edges(Reader *reader, Ref block, Ref terminator, Counts *counts) {
  Api *llvm = reader->llvm;
  unsigned in = predecessors(reader, block), out = llvm->GetNumSuccessors(terminator);
  counts->onePred += in == 1;
  counts->twoPred += in == 2;
  counts->morePreds += in > 2;
  counts->oneSuccessor += out == 1;
  counts->twoSuccessor += out == 2;
  counts->onePredOneSuc += in == 1 && out == 1;
  counts->onePredTwoSuc += in == 1 && out == 2;
  counts->twoPredOneSuc += in == 2 && out == 1;
  counts->twoEach += in == 2 && out == 2;
  counts->NumEdges += out;
  for (unsigned i = 0; out > 1 && i < out; i++)
    counts->CriticalCount += predecessors(reader, llvm->GetSuccessor(terminator, i)) > 1;
}

// Without `detailed`, this counts only opcodes and totals, which takes half the time.
void count(Api *llvm, Ref module, int detailed, int is_direct, Counts *counts) {
  Reader reader = {llvm, is_direct};
  EACH(function, Function, module) {
    counts->TotalFuncs++;
    EACH(block, BasicBlock, function) {
      int size = 0, phis = 0, inputs = 0;
      Ref last = llvm->GetLastInstruction(block);
      for (Ref instruction = llvm->GetFirstInstruction(block); instruction;
           instruction = instruction == last ? NULL : after(&reader, instruction)) {
        int opcode = opcode_of(&reader, instruction);
        counts->opcodes[opcode < OPCODES ? opcode : 0]++;
        size++;
        int operands = detailed ? count_operands(&reader, instruction, opcode, counts) : 0;
        if (opcode == PHI) phis++, inputs += operands;
      }
      counts->TotalBlocks++;
      counts->TotalInsts += size;
      if (!detailed) continue;
      count_edges(&reader, block, last, counts);
      counts->BlockLow += size < 15;
      counts->BlockMid += size >= 15 && size <= 500;
      counts->BBNoPhi += phis == 0;
      counts->BB03Phi += phis >= 1 && phis <= 3;
      counts->BBHiPhi += phis > 3;
      counts->BeginPhi += phis > 0;
      counts->BBNumArgsLo += inputs >= 1 && inputs <= 5;
      counts->BBNumArgsHi += inputs > 5;
      counts->ArgsPhi += inputs;
    }
  }
}

// The ProGraML graph

typedef struct { char *data; size_t size, capacity; } Buffer;
typedef struct { const char *start; size_t size; } Span;
typedef struct { int32_t kind, function, block; } Node;
typedef struct { int32_t source, target, flow, position; } Edge;
// `labels` holds two strings a node, and `names` the triple, the layout and each function's name.
typedef struct { Buffer nodes, edges, labels, names; } Graph;

enum { INSTRUCTION_NODE, VARIABLE_NODE, CONSTANT_NODE };
enum { CONTROL_FLOW, DATA_FLOW, CALL_FLOW };

// What is known about a value, block or type.
typedef struct {
  Ref key, terminator;
  Span text;
  int32_t node, first_exit, exits, used;
} Entry;

typedef struct {
  Api *llvm;
  Graph *graph;
  Ref module;
  Buffer entries, constants, calls, exits, messages;
  int32_t *slots;  // An open-addressed table of entry numbers, from 1.
  size_t mask;
  int32_t function, block;
} Walk;

#define ITEMS(Type, buffer) ((Type *)(buffer).data)
#define LENGTH(Type, buffer) ((int32_t)((buffer).size / sizeof(Type)))
#define PUSH(Type, buffer, ...) append(&(buffer), &(Type){__VA_ARGS__}, sizeof(Type))
#define ENTRY(number) (ITEMS(Entry, walk->entries) + (number))
// An edge may start at an entry that has no node yet. `resolve` fills these in at the end.
#define LATER(number) (-1 - (number))

static void append(Buffer *buffer, const void *data, size_t size) {
  if (buffer->size + size >= buffer->capacity) {
    buffer->capacity = 2 * (buffer->size + size) + 1024;
    if (!(buffer->data = realloc(buffer->data, buffer->capacity))) abort();
  }
  memcpy(buffer->data + buffer->size, data, size);
  buffer->size += size;
}

static Span span(const char *text) { return (Span){text, strlen(text)}; }

static void write_text(Buffer *buffer, Span text, char end) {
  append(buffer, text.start, text.size);
  append(buffer, &end, 1);
}

// Takes over a string that LLVM made, until the end of the walk.
static Span keep(Walk *walk, char *message) {
  PUSH(Ref, walk->messages, message);
  return span(message);
}

static int32_t *slot(Walk *walk, Ref key) {
  size_t at = (uintptr_t)key * 0x9E3779B97F4A7C15u >> 32;
  while (walk->slots[at &= walk->mask] && ENTRY(walk->slots[at] - 1)->key != key) at++;
  return walk->slots + at;
}

static int32_t find(Walk *walk, Ref key) {
  int32_t length = LENGTH(Entry, walk->entries);
  if (2 * (size_t)length >= walk->mask) {
    free(walk->slots);
    walk->mask = walk->mask ? 4 * walk->mask + 3 : 1023;
    if (!(walk->slots = calloc(walk->mask + 1, sizeof(int32_t)))) abort();
    for (int32_t i = 0; i < length; i++) *slot(walk, ENTRY(i)->key) = i + 1;
  }
  int32_t *found = slot(walk, key);
  if (!*found) {
    PUSH(Entry, walk->entries, .key = key);
    *found = length + 1;
  }
  return *found - 1;
}

// The entry that this returns is valid until the next look-up.
static Entry *entry(Walk *walk, Ref key) {
  int32_t number = find(walk, key);
  return ENTRY(number);
}

static Span type_text(Walk *walk, Ref value) {
  Ref type = walk->llvm->TypeOf(value);
  Entry *known = entry(walk, type);
  if (!known->text.start) {
    known->text = keep(walk, walk->llvm->PrintTypeToString(type));
    const char *body = strstr(known->text.start, " = type ");  // A named struct has a body.
    if (body) known->text.size = body - known->text.start;
  }
  return known->text;
}

static int32_t add_node(Walk *walk, int kind, int32_t block, Span text) {
  PUSH(Node, walk->graph->nodes, kind, walk->function, block);
  write_text(&walk->graph->labels, text, 0);
  return LENGTH(Node, walk->graph->nodes) - 1;
}

static void add_edge(Walk *walk, int32_t source, int32_t target, int flow, int position) {
  PUSH(Edge, walk->graph->edges, source, target, flow, position);
}

// A variable's full text is its type and `name`. A constant's is `name` alone.
static int32_t add_data_node(Walk *walk, int kind, Ref value, Span name) {
  int is_struct = walk->llvm->GetTypeKind(walk->llvm->TypeOf(value)) == STRUCT_TYPE;
  Span type = is_struct ? span("struct") : type_text(walk, value);
  int32_t node = add_node(walk, kind, walk->block, type);
  if (kind == VARIABLE_NODE) write_text(&walk->graph->labels, type, ' ');
  write_text(&walk->graph->labels, name, 0);
  return node;
}

// LLVM renumbers a whole function to print one of its instructions. So the module is printed
// once, and this cuts the next statement that begins with `prefix` out of that text.
static Span cut(const char **cursor, const char *prefix) {
  const char *start = *cursor;
  do {
    if (!(start = strstr(start, prefix))) abort();
    start += strlen(prefix);
  } while (*start == ' ');  // A debug record.
  const char *end = strchr(start, '\n');
  // A switch, invoke or landingpad goes on over lines that are indented further.
  while (end[1] == ' ' && (end[3] == ']' || (end[3] == ' ' && end[5] != '#')))
    end = strchr(end + 1, '\n');
  *cursor = end;
  return (Span){start, end - start};
}

static Span result_name(Span statement) {
  const char *start = statement.start;
  const char *end = start[1] == '"' ? strchr(start + 2, '"') + 1 : strchr(start, ' ');
  return (Span){start, end - start};
}

static void use_constant(Walk *walk, Ref value, int32_t user, int position) {
  int32_t number = find(walk, value);
  if (!ENTRY(number)->used++) PUSH(int32_t, walk->constants, number);
  add_edge(walk, LATER(number), user, DATA_FLOW, position);
}

static Ref shuffle_mask(Walk *walk, Ref shuffle) {
  Api *llvm = walk->llvm;
  Ref i32 = llvm->Int32TypeInContext(llvm->GetModuleContext(walk->module));
  unsigned length = llvm->GetNumMaskElements(shuffle);
  if (llvm->GetTypeKind(llvm->TypeOf(shuffle)) == SCALABLE_VECTOR_TYPE) {
    Ref type = llvm->ScalableVectorType(i32, length);
    return llvm->GetMaskValue(shuffle, 0) ? llvm->GetPoison(type) : llvm->ConstNull(type);
  }
  Buffer lanes = {0};
  for (unsigned i = 0; i < length; i++) {
    int lane = llvm->GetMaskValue(shuffle, i);
    PUSH(Ref, lanes, lane < 0 ? llvm->GetPoison(i32) : llvm->ConstInt(i32, lane, 0));
  }
  Ref mask = llvm->ConstVector(ITEMS(Ref, lanes), length);
  free(lanes.data);
  return mask;
}

// Positions are those of LLVM 10, where case values and masks were operands.
static void add_operands(Walk *walk, Ref instruction, int opcode, int32_t node) {
  Api *llvm = walk->llvm;
  int operands = llvm->GetNumOperands(instruction);
  for (int i = 0; i < operands; i++) {
    Ref operand = llvm->GetOperand(instruction, i);
    int kind = llvm->GetValueKind(operand);
    if (kind == INSTRUCTION) {
      int32_t definition = find(walk, operand);
      Span name = result_name(ENTRY(definition)->text);
      int32_t variable = add_data_node(walk, VARIABLE_NODE, operand, name);
      add_edge(walk, LATER(definition), variable, DATA_FLOW, 0);
      add_edge(walk, variable, node, DATA_FLOW, i);
    } else if (kind == ARGUMENT) {
      add_edge(walk, LATER(find(walk, operand)), node, DATA_FLOW, i);
    } else if (kind != FUNCTION && is_constant(kind)) {
      use_constant(walk, operand, node, i);
    }
  }
  if (opcode == SWITCH && llvm->GetSwitchCaseValue)
    for (int i = 1; i < operands - 1; i++)
      use_constant(walk, llvm->GetSwitchCaseValue(instruction, i), node, 2 * i);
  if (opcode == SHUFFLE) use_constant(walk, shuffle_mask(walk, instruction), node, 2);
}

static void add_block(Walk *walk, Ref block, const char *const *opcode_names) {
  Api *llvm = walk->llvm;
  int32_t previous = 0;
  Ref last = NULL;
  EACH(instruction, Instruction, block) {
    int opcode = llvm->GetInstructionOpcode(instruction);
    Span name = span(opcode_names[opcode < OPCODES ? opcode : 0]);
    int32_t node = add_node(walk, INSTRUCTION_NODE, walk->block, name);
    Entry *known = entry(walk, instruction);
    known->node = node;
    write_text(&walk->graph->labels, known->text, 0);
    if (last)
      add_edge(walk, previous, node, CONTROL_FLOW, 0);
    else
      entry(walk, block)->node = node;
    add_operands(walk, instruction, opcode, node);
    Ref callee = opcode == CALL ? direct_callee(llvm, instruction) : NULL;
    if (callee) PUSH(Edge, walk->calls, node, find(walk, callee));
    previous = node, last = instruction;
  }
  entry(walk, block)->terminator = last;
  walk->block++;
}

// As in ProGraML, a block that the entry can't reach leads nowhere, and is no exit.
static void link_blocks(Walk *walk, Ref first) {
  Api *llvm = walk->llvm;
  Buffer queue = {0};
  PUSH(Ref, queue, first);
  for (int32_t i = 0; i < LENGTH(Ref, queue); i++) {
    Ref terminator = entry(walk, ITEMS(Ref, queue)[i])->terminator;
    int32_t node = entry(walk, terminator)->node;
    unsigned successors = llvm->GetNumSuccessors(terminator);
    for (unsigned j = 0; j < successors; j++) {
      Entry *next = entry(walk, llvm->GetSuccessor(terminator, j));
      add_edge(walk, node, next->node, CONTROL_FLOW, 0);
      if (!next->used++) PUSH(Ref, queue, next->key);
    }
    if (!successors) PUSH(int32_t, walk->exits, node);
  }
  free(queue.data);
}

static void add_arguments(Walk *walk, Ref function) {
  Api *llvm = walk->llvm;
  unsigned unnamed = 0;
  EACH(argument, Param, function) {
    size_t named;
    llvm->GetValueName2(argument, &named);
    unsigned number = named ? 0 : unnamed++;
    if (!llvm->GetFirstUse(argument)) continue;
    char digits[16], *end = digits + sizeof digits, *start = end;
    do *--start = '0' + number % 10;
    while (number /= 10);
    *--start = '%';
    Span name = {start, end - start};
    if (named) {  // LLVM knows which names need quotes.
      Span printed = keep(walk, llvm->PrintValueToString(argument));
      name = span(printed.start + type_text(walk, argument).size + 1);
    }
    int32_t node = add_data_node(walk, VARIABLE_NODE, argument, name);
    entry(walk, argument)->node = node;
  }
}

static void add_function(Walk *walk, Ref function, const char **cursor, const char *const *names) {
  Api *llvm = walk->llvm;
  Span name;
  name.start = llvm->GetValueName2(function, &name.size);
  write_text(&walk->graph->names, span(name.size ? name.start : ""), 0);
  int32_t first = LENGTH(Node, walk->graph->nodes), first_exit = LENGTH(int32_t, walk->exits);
  if (llvm->GetFirstBasicBlock(function)) {
    // A phi may use a result that comes later, so all the text is cut first.
    EACH(block, BasicBlock, function)
      EACH(instruction, Instruction, block) entry(walk, instruction)->text = cut(cursor, "\n  ");
    EACH(block, BasicBlock, function) add_block(walk, block, names);
    link_blocks(walk, llvm->GetFirstBasicBlock(function));
    add_arguments(walk, function);
  } else {
    PUSH(int32_t, walk->exits, add_node(walk, INSTRUCTION_NODE, 0, span("; undefined function")));
    write_text(&walk->graph->labels, span(""), 0);
  }
  int32_t number = find(walk, function);
  ENTRY(number)->node = first;
  ENTRY(number)->first_exit = first_exit;
  ENTRY(number)->exits = LENGTH(int32_t, walk->exits) - first_exit;
  PUSH(Edge, walk->calls, 0, number);
  walk->function++;
}

static void add_constants(Walk *walk) {
  walk->function = 0;
  for (int32_t i = 0; i < LENGTH(int32_t, walk->constants); i++) {
    int32_t number = ITEMS(int32_t, walk->constants)[i];
    Entry known = *ENTRY(number);
    if (!known.text.start) known.text = keep(walk, walk->llvm->PrintValueToString(known.key));
    known.text.size -= known.text.start[known.text.size - 1] == '\n';  // An alias has one.
    int32_t node = add_data_node(walk, CONSTANT_NODE, known.key, known.text);
    ENTRY(number)->node = node;
  }
}

static void add_calls(Walk *walk) {
  for (int32_t i = 0; i < LENGTH(Edge, walk->calls); i++) {
    Edge call = ITEMS(Edge, walk->calls)[i];
    Entry *callee = ENTRY(call.target);
    add_edge(walk, call.source, callee->node, CALL_FLOW, 0);
    for (int32_t j = callee->first_exit; j < callee->first_exit + callee->exits; j++)
      add_edge(walk, ITEMS(int32_t, walk->exits)[j], call.source, CALL_FLOW, 0);
  }
}

static void resolve(Walk *walk) {
  for (int32_t i = 0; i < LENGTH(Edge, walk->graph->edges); i++) {
    Edge *edge = ITEMS(Edge, walk->graph->edges) + i;
    if (edge->source < 0) edge->source = ENTRY(LATER(edge->source))->node;
  }
}

void build_graph(Api *llvm, Ref module, const char *const *opcode_names, Graph *graph) {
  Walk state = {.llvm = llvm, .graph = graph, .module = module}, *walk = &state;
  const char *cursor = keep(walk, llvm->PrintModuleToString(module)).start;
  write_text(&graph->names, span(llvm->GetTarget(module)), 0);
  write_text(&graph->names, span(llvm->GetDataLayoutStr(module)), 0);
  add_node(walk, INSTRUCTION_NODE, 0, span("[external]"));
  write_text(&graph->labels, span(""), 0);
  EACH(global, Global, module) {
    Span rest = cut(&cursor, "\n@");
    entry(walk, global)->text = (Span){rest.start - 1, rest.size + 1};
  }
  EACH(function, Function, module) add_function(walk, function, &cursor, opcode_names);
  add_constants(walk);
  add_calls(walk);
  resolve(walk);

  for (int32_t i = 0; i < LENGTH(Ref, walk->messages); i++)
    llvm->DisposeMessage(ITEMS(Ref, walk->messages)[i]);
  void *owned[] = {state.entries.data, state.constants.data, state.calls.data,
                   state.exits.data,   state.messages.data,  state.slots};
  for (size_t i = 0; i < sizeof owned / sizeof *owned; i++) free(owned[i]);
}

void free_graph(Graph *graph) {
  free(graph->nodes.data);
  free(graph->edges.data);
  free(graph->labels.data);
  free(graph->names.data);
}
