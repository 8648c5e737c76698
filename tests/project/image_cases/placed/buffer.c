static char dma_buffer[8];

char *buffer(void) { return dma_buffer; }
