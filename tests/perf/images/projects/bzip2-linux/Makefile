# This one is built as a distribution would build it: at -O2, and with nothing collected.
CC = gcc
AR = gcc-ar
OPTIMIZE = -O2
COLLECT =
CPPFLAGS = -D_FILE_OFFSET_BITS=64
SOURCES = vendor/bzip2.c
LIBRARY_SOURCES = $(patsubst %,vendor/%.c,blocksort bzlib compress crctable decompress huffman randtable)

include board/rules.mk
