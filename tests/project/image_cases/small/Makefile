CC = arm-none-eabi-gcc
CFLAGS = -mcpu=cortex-m4 -mthumb -Os -g -ffunction-sections -fdata-sections
# So that the image does not depend on its folder.
CFLAGS += "-ffile-prefix-map=$(CURDIR)=."

app.elf: $(patsubst %.c,%.o,$(sort $(wildcard *.c)))
	$(CC) $(CFLAGS) -nostdlib -Wl,--gc-sections,-Map=app.map $^ -o $@

fast.o: CFLAGS += -O3

%.o: %.c
	$(CC) $(CFLAGS) -c $< -o $@
