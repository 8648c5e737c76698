/* Tools look for these in the image, and no code uses them. */
__attribute__((used)) static const char version[] = "@(#) bare 4.5.6";
#define KEPT __attribute__((__used__))
KEPT const char maker[] = "made by nobody";

int never_called(int x) { return x * x * x / 7 + x % 13; }

int build_number(void) {
  __attribute__((used)) static const char stamp[] = "@(#) build 78";
  return 78;
}
