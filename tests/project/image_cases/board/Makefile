CC = arm-none-eabi-gcc
CFLAGS = -mcpu=cortex-m3 -mthumb -Os -g -ffunction-sections -fdata-sections $(LTO)
OBJECTS = startup.o main.o system.o timer.o ram.o placed.o commands.o assembly.o routines.o

app.elf: $(OBJECTS) libdrivers.a
	$(CC) $(CFLAGS) -nostartfiles --specs=nano.specs -T board.ld -Wl,--gc-sections \
	  -Wl,--wrap=sensor,--defsym=other_name=aliased,-Map=app.map $^ -o $@

# Two members have the same name.
libdrivers.a: uart/driver.o spi/driver.o idle.o
	rm -f $@
	arm-none-eabi-ar qcs $@ $^

%.o: %.c
	$(CC) $(CFLAGS) -c $< -o $@

%.o: %.S
	$(CC) $(CFLAGS) -c $< -o $@
