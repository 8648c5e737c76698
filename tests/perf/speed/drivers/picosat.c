/* Solves formulas in DIMACS form, each of which starts with its own "p cnf" line. */
#include <picosat.c>

#include "driver.h"

static char *solve(char *at) {
  int variables = strtol(at + strlen("p cnf"), &at, 10), clauses = strtol(at, &at, 10);
  PicoSAT *solver = picosat_init();
  picosat_adjust(solver, variables);
  while (clauses) {
    int literal = strtol(at, &at, 10);
    picosat_add(solver, literal);
    clauses -= !literal;
  }
  int result = picosat_sat(solver, -1);
  fold(result);
  fold(picosat_decisions(solver));
  for (int x = 1; result == PICOSAT_SATISFIABLE && x <= variables; x++)
    fold(picosat_deref(solver, x));
  picosat_reset(solver);
  return at;
}

int main(int argc, char **argv) {
  for (int rounds = driver_start(argc, argv); rounds--;)
    for (char *at = input; (at = strchr(at, 'p'));) at = solve(at);
  return driver_finish();
}
