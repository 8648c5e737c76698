CFLAGS = -O2 -Wall -Werror
CPPFLAGS = -Iinclude -MMD -MP
LIBRARY = src/calc.o src/pack.o src/sum.o src/mark.o

kit-tests: tests/main.o libkit.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^

libkit.a: $(LIBRARY)
	$(AR) rcs $@ $^

.PHONY: test
test: kit-tests
	$(RUN) ./kit-tests

-include $(wildcard src/*.d tests/*.d)
