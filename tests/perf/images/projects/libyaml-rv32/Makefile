CC = riscv64-unknown-elf-gcc
AR = riscv64-unknown-elf-gcc-ar
ARCH = -march=rv32imac -mabi=ilp32 --specs=picolibc.specs
CPPFLAGS = -Ivendor/include -DNDEBUG -DYAML_VERSION_MAJOR=0 -DYAML_VERSION_MINOR=2 \
  -DYAML_VERSION_PATCH=5 '-DYAML_VERSION_STRING="0.2.5"'
LDFLAGS = -nostartfiles -Tboard/user.ld -DPICOLIBC_INTEGER_PRINTF_SCANF
SOURCES = board/riscv_user.S board/report.c main.c
LIBRARY_SOURCES = $(wildcard vendor/src/*.c)

include board/rules.mk
