// Formatted output. Compilers turn `printf` into `puts` and the like, so only the text is compared.

// A buffer of the guest's or, without one, a stream.
typedef struct { u64 buffer, room, length; bool is_buffer; } Sink;
typedef struct { i64 integers, floats, stack; } Cursor;

static void put(Machine *m, Sink *sink, u8 character) {
  if (--m->run.fuel < 0) halt(m, STOP_OUT_OF_TIME);
  if (!sink->is_buffer) {
    m->run.output_hash = mix(m->run.output_hash, character);
    if (m->run.stream) m->run.streamed++, m->run.stream_hash = mix(m->run.stream_hash, m->run.stream);
    m->run.output[m->run.output_length++ % MOST_TEXT] = character;
  } else if (sink->length + 1 < sink->room) {
    store(m, sink->buffer + sink->length, 1, character);
  }
  sink->length++;
}

static u64 next_argument(Machine *m, Cursor *cursor, i64 size, bool is_real) {
  if (is_real && register_for(ROLE_FLOAT_ARGUMENT, 0)) {
    i64 reg = register_for(ROLE_FLOAT_ARGUMENT, cursor->floats++);
    if (reg) return read_register(m, reg);
  } else {
    bool is_pair = size > WORD;
    cursor->integers += is_pair && cursor->integers % 2;
    i64 low = register_for(ROLE_INTEGER_ARGUMENT, cursor->integers++);
    i64 high = is_pair ? register_for(ROLE_INTEGER_ARGUMENT, cursor->integers++) : 0;
    if (low) return truncated(read_register(m, low) | (high ? read_register(m, high) << 32 : 0), size);
  }
  i64 slot = MAX(size, WORD), offset = (cursor->stack + slot - 1) / slot * slot;
  cursor->stack = offset + slot;
  return stack_bytes(m, stack_pointer(m) + offset, size);
}

static int read_count(Machine *m, u64 *at, Cursor *cursor) {
  if (load(m, *at, 1) == '*') return ++*at, (int)next_argument(m, cursor, 4, false);
  int count = 0;
  for (u8 digit; (digit = load(m, *at, 1) - '0') < 10 && count < 10000; ++*at) count = 10 * count + digit;
  return count;
}

static void put_padded(Machine *m, Sink *sink, u64 text, int width, int most) {
  int length = 0;
  while (length != most && load(m, text + length, 1)) length++;
  require_room(m, text, length + (length != most));
  for (int i = length; i < width; i++) put(m, sink, ' ');
  for (int i = 0; i < length; i++) put(m, sink, load(m, text + i, 1));
  for (int i = length; i < -width; i++) put(m, sink, ' ');
}

// One conversion, which starts after its `%`. Returns where the format goes on.
static u64 convert(Machine *m, Sink *sink, u64 at, Cursor *cursor) {
  char format[16] = "%", text[1024];
  int flags = 1, precision = -1, length = 0;
  u8 letter;
  for (; (letter = load(m, at, 1)) && strchr("-+ #0", letter) && flags < 6; at++) format[flags++] = letter;
  int width = read_count(m, &at, cursor);
  if (load(m, at, 1) == '.') at++, precision = read_count(m, &at, cursor);
  i64 size = 4, longs = 0;
  for (; (letter = load(m, at++, 1)) && strchr("hljzt", letter);)
    size = letter == 'h' ? MAX(1, size / 2) : letter == 'j' || longs++ ? 8 : WORD;
  if (width < -512 || width > 512 || precision > 512 || !letter || (longs && strchr("sc", letter))) letter = '?';
  if (letter == 's') {
    put_padded(m, sink, next_argument(m, cursor, WORD, false), strchr(format, '-') ? -abs(width) : width, precision);
  } else if (strchr("diuoxXp", letter)) {
    u64 value = next_argument(m, cursor, letter == 'p' ? WORD : MAX(size, 4), false);
    if (letter == 'p' && locate(m, value).zone != ZONE_INPUT) value = !!value;
    else if (letter != 'p') value = strchr("di", letter) ? (u64)extended(value, size) : truncated(value, size);
    sprintf(format + flags, "*.*ll%c", letter == 'p' ? 'x' : letter);
    length = snprintf(text, sizeof text, format, width, precision, (long long)value);
  } else if (strchr("aAeEfFgG", letter)) {
    double real = to_real(next_argument(m, cursor, 8, true), 8);
    sprintf(format + flags, "*.*%c", letter);
    length = snprintf(text, sizeof text, format, width, precision, isnan(real) ? NAN : real);
  } else if (letter == 'c' || letter == '%') {
    int character = letter == 'c' ? (int)next_argument(m, cursor, 4, false) : '%';
    length = snprintf(text, sizeof text, strchr(format, '-') ? "%-*c" : "%*c", width, character);
  } else {
    halt(m, STOP_OUT_OF_TIME);
  }
  for (int i = 0; i < MIN(length, (int)sizeof text - 1); i++) put(m, sink, text[i]);
  return at;
}

static u64 put_formatted(Machine *m, Sink sink, const SignatureRow *signature, u64 at) {
  Cursor cursor = {signature->integers, signature->floats, signature->stack};
  for (u8 character; (character = load(m, at++, 1));)
    if (character == '%') at = convert(m, &sink, at, &cursor); else put(m, &sink, character);
  if (sink.is_buffer && sink.room) store(m, sink.buffer + MIN(sink.length, sink.room - 1), 1, 0);
  return sink.length;
}
