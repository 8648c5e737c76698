/* Counts the words of a sentence by length, and finds the longest. */
int printf(const char *, ...);

struct tally {
  int by_length[12];
  const char *longest;
  int longest_length;
};

static int is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

void record(struct tally *tally, const char *word, int length) {
  if (length > 11)
    tally->by_length[11]++;
  else
    tally->by_length[length]++;
  if (length > tally->longest_length) {
    tally->longest = word;
    tally->longest_length = length;
  }
}

int count(struct tally *tally, const char *text) {
  int words = 0;
  while (*text) {
    int length = 0;
    while (is_letter(text[length]))
      length++;
    if (length) {
      record(tally, text, length);
      words++;
    }
    text += length ? length : 1;
  }
  return words;
}

int main(void) {
  struct tally tally = {0};
  int words = count(&tally, "A search reorders passes, and then checks its extraordinary claims.");
  printf("%d words; the longest is %.*s\n", words, tally.longest_length, tally.longest);
  for (int length = 1; length < 12; length++)
    if (tally.by_length[length])
      printf("%2d: %d\n", length, tally.by_length[length]);
  return 0;
}
