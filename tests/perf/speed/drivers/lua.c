/* Runs a Lua script, which gives its results to emit(). */

/* Lua otherwise seeds its hashes and its sort from addresses and the clock. */
#define luai_makeseed(state) 1
#define l_randomizePivot() 1
#include "onelua.c"

#include "driver.h"

static int emit(lua_State *state) {
  for (int i = 1, count = lua_gettop(state); i <= count; i++) {
    size_t size;
    const char *text = luaL_checklstring(state, i, &size);
    fold_bytes(text, size);
  }
  return 0;
}

int main(int argc, char **argv) {
  for (int rounds = driver_start(argc, argv); rounds--;) {
    lua_State *state = luaL_newstate();
    luaL_openlibs(state);
    lua_register(state, "emit", emit);
    if (luaL_dostring(state, input)) {
      fprintf(stderr, "%s\n", lua_tostring(state, -1));
      return 1;
    }
    lua_close(state);
  }
  return driver_finish();
}
