CC = arm-none-eabi-gcc
CFLAGS = -mcpu=cortex-m4 -mthumb -Os $(SECTIONS)
SECTIONS = -ffunction-sections -fdata-sections
SCRIPT = -T placed.ld

app.elf: spare.o main.o unsplit.o buffer.o included.o cold.o fast.o plain.o libhot.a
	$(CC) $(CFLAGS) -nostdlib $(SCRIPT) $(filter %.o,$^) -L. -lhot -o $@

libhot.a: hot.o
	arm-none-eabi-ar rc $@ $^

unsplit.o: SECTIONS =

hot.o included.o cold.o fast.o plain.o: %.o: region.c
	$(CC) $(CFLAGS) -DNAME=$* -c $< -o $@
