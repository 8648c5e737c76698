extern "C" void note(char letter);

static struct First {
  First() { note('f'); }
  ~First() { note('F'); }
} first;

int use_first() { return 1; }
