ENTRY(_start)
SECTIONS {
  .ram 0x20000000 : { *(.text.fast*) *libhot.a:*(.text*) INCLUDE ram.ld }
  .text 0x10000 : { *(EXCLUDE_FILE(*cold.o) .text*) *(.rodata*) }
  .cold 0x30000000 : { *(.text*) }
  .dma 0x10000000 : { *(.bss.dma*) }
  .data 0x08000000 : { *(.data*) *(.bss*) }
}
