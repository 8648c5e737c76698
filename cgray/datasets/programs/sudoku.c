// Solves the sudoku on each line of standard input with candidate bit masks,
// and says whether the solution is unique.
#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef uint16_t u16;
typedef uint8_t u8;

#define ALL 0x1ff

struct board {
  u16 used[27];  // rows, then columns, then boxes
  u8 cell[81];
};

static u8 units[81][3], members[27][9];
static struct board answer;
static struct { unsigned guesses : 20, depth : 8, solutions : 2; } stats;

static int ones(unsigned m) {
  int n = 0;
  for (; m; m &= m - 1) n++;
  return n;
}

static unsigned lowest(unsigned m) { return m & -m; }

static unsigned options(const struct board *b, int i) {
  const u8 *u = units[i];
  return b->cell[i] ? 0 : ALL & ~(b->used[u[0]] | b->used[u[1]] | b->used[u[2]]);
}

static void put(struct board *b, int i, unsigned bit) {
  b->cell[i] = ones(bit - 1) + 1;
  for (int k = 0; k < 3; k++) b->used[units[i][k]] |= bit;
}

// Places digits that fit one cell of a unit. Returns how many, or -1 if stuck.
static int hidden_singles(struct board *b) {
  int placed = 0;
  for (int u = 0; u < 27; u++) {
    unsigned once = 0, twice = 0;
    for (int k = 0; k < 9; k++) {
      unsigned m = options(b, members[u][k]);
      twice |= once & m;
      once |= m;
    }
    if ((once | b->used[u]) != ALL) return -1;
    if (!(once &= ~twice)) continue;
    for (int k = 0; k < 9; k++) {
      unsigned m = options(b, members[u][k]) & once;
      if (m) put(b, members[u][k], lowest(m)), placed++;
    }
  }
  return placed;
}

static void solve(struct board b, unsigned depth) {
  int best, fewest, progress;
  if (depth > stats.depth) stats.depth = depth;
  do {
    if ((progress = hidden_singles(&b)) < 0) return;
    best = -1, fewest = 10;
    for (int i = 0; i < 81; i++) {
      if (b.cell[i]) continue;
      unsigned m = options(&b, i);
      int n = ones(m);
      if (n == 0) return;
      if (n == 1) put(&b, i, m), progress++;
      else if (n < fewest) fewest = n, best = i;
    }
  } while (progress);

  if (best < 0) {
    if (!stats.solutions++) answer = b;
    return;
  }
  for (unsigned m = options(&b, best); m && stats.solutions < 2; m ^= lowest(m)) {
    struct board next = b;
    stats.guesses++;
    put(&next, best, lowest(m));
    solve(next, depth + 1);
  }
}

static const char *parse(struct board *b, const char *s) {
  memset(b, 0, sizeof *b);
  if (strcspn(s, "\r\n") != 81) return "needs 81 cells";
  for (int i = 0; i < 81; i++) {
    if (s[i] == '.') continue;
    if (s[i] < '1' || s[i] > '9') return "bad character";
    unsigned bit = 1u << (s[i] - '1');
    if (!(options(b, i) & bit)) return "clues clash";
    put(b, i, bit);
  }
  return NULL;
}

int main(void) {
  char line[128];
  for (int i = 0; i < 81; i++) {
    int r = i / 9, c = i % 9, box = r / 3 * 3 + c / 3;
    members[units[i][0] = r][c] = i;
    members[units[i][1] = 9 + c][r] = i;
    members[units[i][2] = 18 + box][r % 3 * 3 + c % 3] = i;
  }
  for (int n = 1; fgets(line, sizeof line, stdin); n++) {
    struct board b;
    const char *why = parse(&b, line);
    if (why) {
      printf("#%d: %s\n", n, why);
      continue;
    }
    memset(&stats, 0, sizeof stats);
    solve(b, 0);
    printf("#%d: %s, %d guesses, depth %d\n", n,
           stats.solutions == 0 ? "impossible" : stats.solutions == 1 ? "unique" : "ambiguous",
           stats.guesses, stats.depth);
    for (int i = 0; stats.solutions && i < 81; i++)
      printf("%d%s", answer.cell[i], i % 9 == 8 ? "\n" : i % 3 == 2 ? " | " : " ");
  }
  return 0;
}
