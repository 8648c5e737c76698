/* Solves a cone program: minimises c.x, where h - Gx is in a product of cones. */
#include "src/cone.c"
#include "src/ecos.c"
#include "src/equil.c"
#include "src/expcone.c"
#include "src/kkt.c"
#include "src/preproc.c"
#include "src/spla.c"
#include "src/splamm.c"
#include "src/timer.c"
#include "src/wright_omega.c"
#include "external/ldl/src/ldl.c"
#include "external/amd/src/amd_1.c"
#include "external/amd/src/amd_2.c"
#include "external/amd/src/amd_aat.c"
#include "external/amd/src/amd_defaults.c"
#include "external/amd/src/amd_global.c"
#include "external/amd/src/amd_info.c"
#include "external/amd/src/amd_order.c"
#include "external/amd/src/amd_post_tree.c"
#include "external/amd/src/amd_postorder.c"
#include "external/amd/src/amd_preprocess.c"
#include "external/amd/src/amd_valid.c"

#include "driver.h"

static void *copy_of(const void *data, size_t size) { return memcpy(malloc(size), data, size); }

int main(int argc, char **argv) {
  int rounds = driver_start(argc, argv);
  idxint columns = take_integer(), rows = take_integer();
  idxint linear = take_integer(), cones = take_integer();
  idxint *cone_sizes = take_bytes(cones * sizeof(idxint));
  idxint *starts = take_bytes((columns + 1) * sizeof(idxint)), entries = starts[columns];
  idxint *indices = take_bytes(entries * sizeof(idxint));
  size_t size = (entries + columns + rows) * sizeof(pfloat);
  const pfloat *numbers = take_bytes(size);
  while (rounds--) {
    /* The solver scales its data in place. */
    pfloat *g = copy_of(numbers, size), *c = g + entries, *h = c + columns;
    pwork *work = ECOS_setup(columns, rows, 0, linear, cones, cone_sizes, 0, g, starts, indices,
                             NULL, NULL, NULL, c, h, NULL);
    REQUIRE(work);
    work->stgs->verbose = 0;
    REQUIRE(ECOS_solve(work) == ECOS_OPTIMAL);
    fold(work->info->iter);
    fold_bytes(work->x, columns * sizeof *work->x);
    ECOS_cleanup(work, 0);
    free(g);
  }
  return driver_finish();
}
