CC = arm-none-eabi-gcc

app.elf: ../bare/vectors.S ../bare/reset.c main.c timer.c spare.c
	$(CC) -mcpu=cortex-m4 -mthumb -Os -nostdlib -T ../bare/bare.ld $^ -lc -o $@
