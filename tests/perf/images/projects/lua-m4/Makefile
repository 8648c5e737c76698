CC = arm-none-eabi-gcc
AR = arm-none-eabi-gcc-ar
ARCH = -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 --specs=nano.specs
# The small C library cannot print a long long, so Lua's integers are longs.
CPPFLAGS = -Ivendor -DLUA_USE_C89 '-Dluai_makeseed(L)=1' '-Dl_randomizePivot()=1'
LDFLAGS = -nostartfiles -Tboard/user.ld -u _printf_float
LDLIBS = -lm
SOURCES = board/arm_user.S board/newlib.c board/report.c main.c
LIBRARY_SOURCES = $(patsubst %,vendor/l%.c,api auxlib baselib code corolib ctype debug do dump func \
  gc lex mem object opcodes parser state string strlib table tablib tm undump utf8lib vm zio)

include board/rules.mk

# The interpreter's loop is built for speed.
vendor/lvm.o: CFLAGS += -O2
