// Solves assignment problems of many sizes, with and without tied costs.
#include "driver.h"
#include "lapjv.h"

int main() {
  static cost_t costs[100][100], *rows[100];
  int_t columns_of[100], rows_of[100];
  for (uint_t size = 1; size <= 100; size += 3) {
    for (uint_t i = 0; i < size; i++) {
      rows[i] = costs[i];
      for (uint_t j = 0; j < size; j++) costs[i][j] = below(size % 2 ? 20 : 5000) + i * j % 17;
    }
    printf("%d\n", lapjv_internal(size, rows, columns_of, rows_of));
    show("columns", columns_of, size * sizeof(int_t));
    show("rows", rows_of, size * sizeof(int_t));
  }
}
