CC = arm-none-eabi-gcc
AR = arm-none-eabi-gcc-ar
ARCH = -mcpu=cortex-m4 -mthumb --specs=nano.specs
CPPFLAGS = -Ivendor -DZ_SOLO -DNO_GZIP
LDFLAGS = -nostartfiles -Tboard/user.ld
SOURCES = board/arm_user.S board/report.c main.c
LIBRARY_SOURCES = $(patsubst %,vendor/%.c,adler32 deflate inffast inflate inftrees trees zutil)

include board/rules.mk

# The decoder's inner loop is built for speed.
vendor/inffast.o: CFLAGS += -O3
