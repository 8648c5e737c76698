/* Finds nearest neighbours in both precisions, with and without a mask and a bound. */
#include "driver.h"

enum { POINTS = 1200, QUERIES = 60, NEAREST = 5 };

/* The library has no header. */
#define EXERCISE(real)                                                                           \
  void *construct_tree_##real(real *, int8_t, uint32_t, uint32_t);                               \
  void search_tree_##real(void *, real *, real *, uint32_t, uint32_t, real, real, uint8_t *,     \
                          uint32_t *, real *);                                                   \
  void delete_tree_##real(void *);                                                               \
  static void exercise_##real(int dimensions) {                                                  \
    static real points[POINTS * 4], queries[QUERIES * 4], distances[QUERIES * NEAREST];          \
    static uint32_t found[QUERIES * NEAREST];                                                    \
    static uint8_t mask[POINTS];                                                                 \
    for (size_t i = 0; i < COUNT(points); i++) points[i] = below(4) ? uniform() : below(3) / 2.; \
    for (size_t i = 0; i < COUNT(queries); i++) queries[i] = 1.4 * uniform() - 0.2;              \
    for (size_t i = 0; i < POINTS; i++) mask[i] = !below(3);                                     \
    void *tree = construct_tree_##real(points, dimensions, POINTS, 4 * dimensions);              \
    for (int masked = 0; masked < 2; masked++) {                                                 \
      search_tree_##real(tree, points, queries, QUERIES, NEAREST, masked ? 0.05 : 100,           \
                         masked * 0.1, masked ? mask : NULL, found, distances);                  \
      show("neighbours", found, sizeof found);                                                   \
      show("distances", distances, sizeof distances);                                            \
    }                                                                                            \
    delete_tree_##real(tree);                                                                    \
  }

EXERCISE(float)
EXERCISE(double)

int main(void) {
  for (int dimensions = 2; dimensions <= 4; dimensions++)
    exercise_float(dimensions), exercise_double(dimensions);
}
