static int entry __attribute__((used, section("entries"))) = 1;
