/* Builds a k-d tree of points, and finds the nearest neighbours of other points. */
#include "_kdtree_core.c"

#include "driver.h"

enum { LEAF = 16 };

int main(int argc, char **argv) {
  int rounds = driver_start(argc, argv);
  size_t dimensions = take_integer(), count = take_integer();
  size_t queries = take_integer(), nearest = take_integer();
  double *points = take_bytes(count * dimensions * sizeof *points);
  double *places = take_bytes(queries * dimensions * sizeof *places);
  uint32_t *found = malloc(queries * nearest * sizeof *found);
  double *distances = malloc(queries * nearest * sizeof *distances);
  while (rounds--) {
    Tree_double *tree = construct_tree_double(points, dimensions, count, LEAF);
    search_tree_double(tree, points, places, queries, nearest, DBL_MAX, 0, NULL, found, distances);
    fold_bytes(found, queries * nearest * sizeof *found);
    fold_bytes(distances, queries * nearest * sizeof *distances);
    delete_tree_double(tree);
  }
  return driver_finish();
}
