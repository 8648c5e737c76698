/* A scripting engine runs a script that draws on most of the language. */
#include "lauxlib.h"
#include "lualib.h"
#include "report.h"

static const char script[] =
    "local t = {} for i = 1, 300 do t[i] = draw() % 1000 end\n"
    "table.sort(t, function(a, b) return a > b end) note(table.concat(t, ','))\n"
    "table.insert(t, 3, table.remove(t)) note(table.unpack(table.move(t, 1, 5, 2), 1, 6))\n"
    "local words, keys = {}, {}\n"
    "for w in prose():gmatch('%a+') do words[w] = (words[w] or 0) + 1 end\n"
    "for k in pairs(words) do keys[#keys + 1] = k end table.sort(keys)\n"
    "for i, k in ipairs(keys) do note(('%-9s%3d %q'):format(k:upper(), words[k], k:reverse())) end\n"
    "note(prose():gsub('(%w)(%w*)', '%2%1')) note(prose():find('[a-c]+ ', 5))\n"
    "local V = {} V.__index = V V.__add = function(a, b) return setmetatable({x = a.x + b.x}, V) end\n"
    "local v = setmetatable({x = draw()}, V) note((v + v).x, v.x // 7, v.x / 8, v.x >> 3 ~ 5, 2 ^ 5)\n"
    "local c = coroutine.wrap(function(n) while true do n = coroutine.yield(n * 3 % 101) end end)\n"
    "for i = 1, 50 do note(c(t[i])) end\n"
    "note(pcall(function() return t.missing.field end)) note(pcall(error, 'stop'))\n"
    "note(load('return 1 +')) note(string.unpack('<i2z', string.pack('<i2z', t[1], keys[1])))\n"
    "local f = load(string.dump(function(n) local s = 0.5 for i = n, 1, -1 do s = s + i end\n"
    "  return s end)) note(f(t[2]), tonumber('0x1f') + tonumber('2.5e1'))\n"
    "for _, p in utf8.codes(utf8.char(t[1], 8364, 70000)) do note(p) end\n"
    "do local x <close> = setmetatable({}, {__close = function() note('closed') end}) end\n"
    "local weak = setmetatable({}, {__mode = 'v'})\n"
    "for _, mode in ipairs{'generational', 'incremental'} do collectgarbage(mode)\n"
    "  for i = 1, 3000 do weak[i % 50] = {i .. 'x'} end collectgarbage() note(next(weak)) end\n";

static int draw(lua_State *lua) {
  lua_pushinteger(lua, random_word() >> 8);
  return 1;
}

static int prose(lua_State *lua) {
  char text[600];
  random_text(text, sizeof text);
  lua_pushlstring(lua, text, sizeof text);
  return 1;
}

static int note(lua_State *lua) {
  for (int i = 1, count = lua_gettop(lua); i <= count; i++) {
    record_text(luaL_tolstring(lua, i, NULL));
    lua_pop(lua, 1);
  }
  return 0;
}

int main(void) {
  static const luaL_Reg libraries[] = {
      {"_G", luaopen_base},   {"string", luaopen_string},       {"table", luaopen_table},
      {"utf8", luaopen_utf8}, {"coroutine", luaopen_coroutine},
  };
  lua_State *lua = luaL_newstate();
  REQUIRE(lua);
  for (int i = 0; i < 5; i++) luaL_requiref(lua, libraries[i].name, libraries[i].func, 1);
  lua_register(lua, "draw", draw);
  lua_register(lua, "prose", prose);
  lua_register(lua, "note", note);
  REQUIRE(!luaL_loadbuffer(lua, script, sizeof script - 1, "=script"));
  REQUIRE(!lua_pcall(lua, 0, 0, 0));
  lua_close(lua);
  return verdict(0x91790d29);
}
