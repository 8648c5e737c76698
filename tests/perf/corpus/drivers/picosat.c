/* Random 3-SAT near the threshold, with assumptions, contexts and minimal cores. */
#include "driver.h"
#include "picosat.h"

static void list(const int *literals) {
  while (literals && *literals) printf("%d ", *literals++);
  puts("");
}

static void add(PicoSAT *solver, int variables, int clauses) {
  while (clauses--) {
    for (int left = below(30) ? 3 : 2; left--;)
      picosat_add(solver, (below(2) ? 1 : -1) * (int)(1 + below(variables)));
    picosat_add(solver, 0);
  }
}

static int solve(PicoSAT *solver, int variables) {
  int result = picosat_sat(solver, -1);
  printf("%d after %llu decisions: ", result, picosat_decisions(solver));
  for (int x = 1; result == PICOSAT_SATISFIABLE && x <= variables; x++)
    putchar("-0+"[1 + picosat_deref(solver, x)]);
  puts("");
  return result;
}

static void assume(PicoSAT *solver) {
  for (int x = 1; x <= 12; x++) picosat_assume(solver, x % 3 ? x : -x);
}

int main(void) {
  for (int round = 0; round < 8; round++) {
    int variables = 30 + 14 * round;
    PicoSAT *solver = picosat_init();
    picosat_set_global_default_phase(solver, round % 4);
    picosat_save_original_clauses(solver);
    picosat_adjust(solver, variables);
    add(solver, variables, 3 * variables);
    if (solve(solver, variables) == PICOSAT_SATISFIABLE)
      printf("%d\n", picosat_deref_partial(solver, 5));
    assume(solver);
    if (solve(solver, variables) == PICOSAT_UNSATISFIABLE) {
      list(picosat_failed_assumptions(solver));
      list(picosat_mus_assumptions(solver, NULL, NULL, 0));
    }
    if (round < 3 && !picosat_inconsistent(solver)) {
      assume(solver);
      list(picosat_maximal_satisfiable_subset_of_assumptions(solver));
    }
    picosat_push(solver);
    add(solver, variables, variables);
    solve(solver, variables);
    picosat_simplify(solver);
    picosat_pop(solver);
    add(solver, variables, variables * 5 / 4);
    solve(solver, variables);
    if (!round) picosat_print(solver, stdout);
    picosat_reset(solver);
  }
}
