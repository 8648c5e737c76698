/* A script that uses the compiler, the interpreter, the collector and most libraries. */
#include "driver.h"
#include "lauxlib.h"
#include "lualib.h"

static const char script[] =
    "local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end print(fib(18))\n"
    "local t = {} for i = 1, 300 do t[i] = i * 7919 % 307 end table.sort(t) print(table.concat(t))\n"
    "print(('The quick fox'):gsub('(%a+) (%a+)', '%2 %1'), ('%5.2f %q'):format(math.pi, 'a\\n'))\n"
    "local c = coroutine.wrap(function(x) while true do x = x + coroutine.yield(x) end end)\n"
    "print(c(1), c(2), pcall(error, 'e'), utf8.len('abc'), string.unpack('<i2', 'ab'), 7 // 2 ~ 1)\n"
    "for i = 1, 5000 do t = setmetatable({i}, {__index = function() return i end}) end print(t.x)\n"
    "print(load(string.dump(load('return 2^10 .. #\"abc\"')))(), load('x = = 1'))\n";

int main(void) {
  lua_State *state = luaL_newstate();
  luaL_openlibs(state);
  int status = luaL_dostring(state, script);
  lua_close(state);
  return status;
}
