CC = arm-none-eabi-gcc
ARCH = -mcpu=cortex-m0plus -mthumb --specs=nano.specs
CPPFLAGS = -Ivendor -DNDEBUG
LDFLAGS = -nostartfiles -Lboard -Tboard/microbit.ld
SOURCES = board/cortex_m.S board/report.c main.c display.c vendor/qrcodegen.c

include board/rules.mk
