/* The script's patterns would take these only if each had a section of its own. */
#define NAME fasten
#include "region.c"

char dma_count[8];
