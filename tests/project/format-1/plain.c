#define MIX(n) unsigned mix##n(unsigned h) { return h * 33 + n + (h >> 3) * h / 7; }
MIX(0) MIX(1) MIX(2)
