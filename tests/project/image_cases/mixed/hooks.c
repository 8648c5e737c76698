/* Linked only because dead code uses this. Its section keeps the unit out of LTO. */
__attribute__((section("settings"))) int setting;

int callback(void) { return 2; }
int optional(void) { return 3; }
