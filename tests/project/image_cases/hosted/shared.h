extern "C" void note(char letter);

struct Problem {
  int code;
};

struct Guard {
  ~Guard() { note('g'); }
};

inline int counter() {
  static int count;
  return ++count;
}
