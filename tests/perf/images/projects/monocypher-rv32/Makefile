CC = riscv64-unknown-elf-gcc
AR = riscv64-unknown-elf-gcc-ar
ARCH = -march=rv32imac -mabi=ilp32 --specs=picolibc.specs
CPPFLAGS = -Ivendor -DBLAKE2_NO_UNROLLING
LDFLAGS = -nostartfiles -Tboard/user.ld
SOURCES = board/riscv_user.S board/report.c main.c
LIBRARY_SOURCES = vendor/monocypher.c

include board/rules.mk
