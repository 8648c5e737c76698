CC = gcc
CFLAGS = -O2 -fcommon
OBJECTS = main.o symbols.o assembly.o entry.o twin.o pool.o unbuilt.o fast_math.o spare.o

app.elf: $(OBJECTS) generated.o one.o two.o libhooks.a
	echo $(OBJECTS) > objects
	$(CC) @objects generated.o one.o two.o -L. -l:libhooks.a -s -o $@

libhooks.a: hooks.o
	ar rc $@ $^

unbuilt.o: CFLAGS += -fno-builtin
fast_math.o: CFLAGS += -ffast-math

twin.o: entry.c
	$(CC) $(CFLAGS) -c $< -o $@

# Make deletes this source before it ends.
.INTERMEDIATE: generated.c
generated.c:
	echo 'int generated(void) { return 3; }' > $@

# Each is compiled with another config.h, and moving a file keeps its time.
one.o two.o: %.o: configured.c
	echo '#define VALUE "$*"' > next.h && touch -t 200001010000 next.h && mv next.h config.h
	$(CC) $(CFLAGS) -DNAME=$* -c $< -o $@
