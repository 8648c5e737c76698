# An old-fashioned build: no section for each function, no --gc-sections and no KEEP.
CC = arm-none-eabi-gcc
LEVEL = -O2
CFLAGS = -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 $(LEVEL)

app.elf: vectors.o reset.o main.o ticks.o flash.o table.o delay.o wraps.o about.o
	$(CC) $(CFLAGS) -nostdlib -T bare.ld $^ -lc -lgcc -o $@

delay.o: LEVEL = -O0
wraps.o: CFLAGS += -fwrapv -fsigned-char -fno-strict-aliasing -fno-delete-null-pointer-checks

%.o: %.c
	$(CC) $(CFLAGS) -c $< -o $@

%.o: %.S
	$(CC) $(CFLAGS) -c $< -o $@
