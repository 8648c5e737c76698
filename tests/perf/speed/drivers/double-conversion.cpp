// Prints doubles in the shortest, fixed and rounded forms, and reads their digits back.
#include "bignum-dtoa.cc"
#include "bignum.cc"
#include "cached-powers.cc"
#include "double-to-string.cc"
#include "fast-dtoa.cc"
#include "fixed-dtoa.cc"
#include "strtod.cc"

#include "driver.h"

using namespace double_conversion;

static void convert(double value) {
  const DoubleToStringConverter &converter = DoubleToStringConverter::EcmaScriptConverter();
  char text[256];
  StringBuilder builder(text, sizeof text);
  converter.ToShortest(value, &builder);
  converter.ToFixed(value, 4, &builder);
  converter.ToPrecision(value, 9, &builder);
  fold_bytes(text, builder.position());
  builder.Finalize();

  bool negative;
  int length, point;
  DoubleToStringConverter::DoubleToAscii(value, DoubleToStringConverter::PRECISION, 17, text,
                                         sizeof text, &negative, &length, &point);
  double read = Strtod(Vector<const char>(text, length), point - length);
  REQUIRE((negative ? -read : read) == value);
}

int main(int argc, char **argv) {
  int rounds = driver_start(argc, argv), count = take_integer();
  const double *values = static_cast<double *>(take_bytes(count * sizeof *values));
  while (rounds--)
    for (int i = 0; i < count; i++) convert(values[i]);
  return driver_finish();
}
