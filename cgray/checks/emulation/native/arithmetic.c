// The library functions that take numbers: soft floats, wide integers and the mathematical ones.

typedef struct { double real; u64 bits; i64 size; bool is_real, is_signed; } Number;

static Number number_of(u64 bits, i64 type) {
  const TypeRow *row = TYPE(type);
  Number number = {0, bits, row->size, row->kind == KIND_FLOAT, row->kind == KIND_SIGNED};
  if (number.is_signed) number.bits = extended(bits, row->size);
  number.real = number.is_real ? to_real(bits, row->size) : number.is_signed ? (double)(i64)number.bits : (double)number.bits;
  return number;
}

static bool fits_integer(double real, i64 size, bool is_signed) {
  double limit = ldexp(1, 8 * size - is_signed);
  return real < limit && trunc(real) >= (is_signed ? -limit : 0);
}

static u64 real_as(Machine *m, double real, const TypeRow *type) {
  if (type->kind == KIND_FLOAT) return from_real(real, type->size);
  if (!fits_integer(real, type->size, type->kind == KIND_SIGNED)) return m->run.is_undefined = true, 0;
  return real < 0 ? (u64)(i64)real : (u64)real;
}

static u64 converted(Machine *m, Number x, const TypeRow *type) {
  if (x.is_real || type->size == 8) return real_as(m, x.real, type);
  // Going by way of a double would round twice.
  return from_real(x.is_signed ? (float)(i64)x.bits : (float)x.bits, 4);
}

static u64 divided(Machine *m, Number x, Number y, bool wants_remainder) {
  bool overflows = x.is_signed && (i64)y.bits == -1 && truncated(x.bits, x.size) == 1ULL << (8 * x.size - 1);
  if (!y.bits || overflows) return m->run.is_undefined = true, 0;
  if (x.is_signed) return wants_remainder ? (i64)x.bits % (i64)y.bits : (i64)x.bits / (i64)y.bits;
  return wants_remainder ? x.bits % y.bits : x.bits / y.bits;
}

// `answers` has a byte each for less, equal, greater and unordered.
static u64 ordered(Machine *m, Number x, Number y, i64 answers) {
  note_comparison(m, m->run.last_call, x.bits, y.bits, x.size);
  int order = x.real < y.real ? 0 : x.real == y.real ? 1 : x.real > y.real ? 2 : 3;
  if (!x.is_real) order = x.bits == y.bits ? 1 : (x.is_signed ? (i64)x.bits < (i64)y.bits : x.bits < y.bits) ? 0 : 2;
  return (int8_t)(answers >> 8 * order);
}

static double host_maths(i64 function, const Number *x, i64 count) {
  if (count == 1) return ((double (*)(double))function)(x[0].real);
  if (count == 2) return ((double (*)(double, double))function)(x[0].real, x[1].real);
  return ((double (*)(double, double, double))function)(x[0].real, x[1].real, x[2].real);
}

// A float's sum, product or quotient is the same when it is rounded from a double's.
static u64 calculate(Machine *m, const StubRow *stub, const u64 *arguments, u64 *second) {
  const SignatureRow *signature = &world->tables.signatures[stub->signature];
  const TypeRow *result = TYPE(result_of(signature)->type);
  Number all[3] = {0};
  for (i64 i = 0; i < MIN(signature->parameters, 3); i++) all[i] = number_of(arguments[i], parameter_of(signature, i)->type);
  Number x = all[0], y = all[1];
  u64 bits = truncated(x.bits, x.size), sign = 1ULL << (8 * x.size - 1);
  int exponent;
  double whole;
  switch (stub->operation) {
  case OPERATION_ADD: return from_real(x.real + y.real, x.size);
  case OPERATION_SUBTRACT: return from_real(stub->detail ? y.real - x.real : x.real - y.real, x.size);
  case OPERATION_MULTIPLY: return x.is_real ? from_real(x.real * y.real, x.size) : x.bits * y.bits;
  case OPERATION_DIVIDE:
    if (x.is_real) return from_real(x.real / y.real, x.size);
    *second = divided(m, x, y, true);
    return x.size == 8 ? divided(m, x, y, false) : (u32)divided(m, x, y, false) | *second << 32;
  case OPERATION_REMAINDER: return divided(m, x, y, true);
  case OPERATION_NEGATE: return x.is_real ? bits ^ sign : -bits;
  case OPERATION_ABSOLUTE: m->run.is_undefined |= bits == sign; return bits & sign ? -bits : bits;
  case OPERATION_CONVERT: return converted(m, x, result);
  case OPERATION_ORDER: return ordered(m, x, y, stub->detail);
  case OPERATION_SHIFT_LEFT: m->run.is_suspect |= y.bits > 63; return bits << y.bits % 64;
  case OPERATION_SHIFT_RIGHT:
    m->run.is_suspect |= y.bits > 63;
    return x.is_signed ? (u64)((i64)x.bits >> y.bits % 64) : bits >> y.bits % 64;
  case OPERATION_LEADING_ZEROS: return bits ? (u64)__builtin_clzll(bits) - (64 - 8 * x.size) : junk_word(m, 0);
  case OPERATION_TRAILING_ZEROS: return bits ? (u64)__builtin_ctzll(bits) : junk_word(m, 0);
  case OPERATION_FIRST_SET: return __builtin_ffsll(bits);
  case OPERATION_COUNT_ONES: return __builtin_popcountll(bits) & stub->detail;
  case OPERATION_SWAP_BYTES: return __builtin_bswap64(bits) >> (64 - 8 * x.size);
  case OPERATION_CHANGE_CASE: return bits - stub->detail < 26 ? bits ^ 32 : bits;
  case OPERATION_IN_RANGE: return bits - (stub->detail >> 8) < (u8)stub->detail;
  case OPERATION_MATHS: return real_as(m, host_maths(stub->detail, all, signature->parameters), result);
  case OPERATION_SCALE: return from_real(ldexp(x.real, (int)y.bits), x.size);
  case OPERATION_FRACTION:
    if (stub->detail) bits = from_real(frexp(x.real, &exponent), x.size), store(m, arguments[1], 4, exponent);
    else bits = from_real(modf(x.real, &whole), x.size), store(m, arguments[1], x.size, from_real(whole, x.size));
    return bits;
  default:
    store(m, arguments[1], x.size, from_real(sin(x.real), x.size));
    store(m, arguments[2], x.size, from_real(cos(x.real), x.size));
    return 0;
  }
}
