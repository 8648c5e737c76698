CC = arm-none-eabi-gcc
ARCH = -mcpu=cortex-m0plus -mthumb --specs=nano.specs
CPPFLAGS = -Ivendor -DPB_NO_ERRMSG -DPB_BUFFER_ONLY
LDFLAGS = -nostartfiles -Lboard -Tboard/microbit.ld
SOURCES = board/cortex_m.S board/report.c main.c messages.c \
  vendor/pb_common.c vendor/pb_decode.c vendor/pb_encode.c

include board/rules.mk
