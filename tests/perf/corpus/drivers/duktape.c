/* Scripts that use the compiler, the interpreter, the collector and most built-in objects. */
#include "driver.h"
#include "duktape.h"

static const char *const scripts[] = {
    "function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); } fib(17)",
    "var a = []; for (var i = 0; i < 300; i++) a.push(i * 7919 % 307);"
    "a.sort(function (x, y) { return x - y; }).reverse().splice(5, 40).map(Math.sqrt).join()",
    "JSON.stringify(JSON.parse('{\"a\":[1,2.5e3,null,\"\\\\u00e9\"],\"b\":{\"c\":true}}'), null, 2)",
    "'The quick brown fox'.replace(/(\\w+?)([aeiou]{1,2})\\B/gi, '$2$1').split(/\\s+/).join('|')",
    "[0.1 + 0.2, 1e21, (255).toString(2), (1.005).toFixed(2), parseFloat('3.25e-7'), -7 >>> 3] + ''",
    "new Date(Date.UTC(2001, 1, 28, 23, 59, 59) + 1e8).toISOString() + Date.parse('1999-12-31')",
    "var o = Object.create({get x() { return this.y * 2; }}, {y: {value: 4, enumerable: true}});"
    "for (var k in o) k += o[k]; Object.keys(Object.freeze(o)) + k",
    "var s = ''; try { null.f(); } catch (e) { s = e.name; } finally { s += '!'; }"
    "out: for (i = 0; ; i++) switch (i & 3) { case 1: continue; case 3: break out; default: s += i; } s",
    "var v = new DataView(new ArrayBuffer(16)); v.setFloat64(0, Math.PI); v.setInt16(9, -2, true);"
    "Duktape.enc('base64', v.buffer) + Duktape.enc('hex', new Uint16Array([1, 258]).subarray(1))",
    "var t = new Duktape.Thread(function (x) { for (;;) x += Duktape.Thread.yield(x); });"
    "[1, 2, 3].map(function (x) { return x; }).length + Duktape.Thread.resume(t, 5)",
    "encodeURIComponent('a b\\u20ac'.toUpperCase()) + unescape('%41') + ' x '.trim().charCodeAt(0)",
    "for (i = 0; i < 3000; i++) { var p = {n: i, f: fib.bind(null, 2)}; p.self = p; } p.f()",
    "new Proxy({}, {get: function (t, k) { return k + k; }}).ab + eval('(function () { with ({q: 1}) return q; })()')",
    "function broken( {",
};

int main(void) {
  duk_context *context = duk_create_heap_default();
  for (size_t i = 0; i < COUNT(scripts); i++) {
    int status = duk_peval_string(context, scripts[i]);
    printf("%d %s\n", status, duk_safe_to_string(context, -1));
    duk_pop(context);
  }
  duk_destroy_heap(context);
}
