// Arithmetic on big numbers, and the library's exact printing of doubles, which is built on it.
#include "bignum-dtoa.cc"
#include "driver.h"

using namespace double_conversion;

static void print(const Bignum &number) {
  char text[1000];
  puts(number.ToHexString(text, below(20) ? sizeof text : 8) ? text : "too long");
}

static Vector<const char> digits(const char *alphabet) {
  static char text[80];
  int length = 1 + below(sizeof text);
  for (int i = 0; i < length; i++) text[i] = alphabet[below(strlen(alphabet))];
  return {text, length};
}

int main() {
  for (int round = 0; round < 300; round++) {
    Bignum a, b, c;
    a.AssignDecimalString(digits("0123456789"));
    b.AssignHexString(digits("0123456789abcdefABCDEF"));
    c.AssignPowerUInt16(1 + below(31), below(90));
    a.MultiplyByPowerOfTen(below(60));
    b.ShiftLeft(below(200));
    c.AddUInt64(uint64_t{below(1 << 30)} << below(34));
    c.MultiplyByUInt64(uint64_t{below(1 << 30)} << below(34));
    printf("%d %d\n", Bignum::Compare(a, b), Bignum::PlusCompare(a, b, c));
    a.AddBignum(b);
    a.AddBignum(c);
    a.SubtractBignum(b);
    c.AssignBignum(b);
    c.Square();
    b.AssignUInt16(round);
    b.MultiplyByUInt32(below(3) * 99991);
    print(a), print(b), print(c);

    char text[400];
    int length, point;
    BignumDtoaMode mode = round % 2 ? BIGNUM_DTOA_SHORTEST : BIGNUM_DTOA_PRECISION;
    double value = ldexp(1 + uniform(), static_cast<int>(below(2000)) - 1000);
    BignumDtoa(value, mode, 25, {text, sizeof text}, &length, &point);
    printf("%s %d\n", text, point);
  }
}
