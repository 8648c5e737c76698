/* The layout for QEMU's user mode, on Arm and RISC-V. */
ENTRY(_start)

MEMORY {
  FLASH (rx) : ORIGIN = 0x00010000, LENGTH = 512K
  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 2M
}

SECTIONS {
  .text : { *(.text .text.*) } > FLASH
  .rodata : { *(.rodata .rodata.* .srodata .srodata.*) } > FLASH
  .ARM.extab : { *(.ARM.extab*) } > FLASH
  .ARM.exidx : { *(.ARM.exidx*) } > FLASH
  .init_array : ALIGN(4) {
    __init_array_start = .;
    KEEP(*(SORT(.init_array.*) .init_array))
    __init_array_end = .;
  } > RAM
  .data : {
    *(.data .data.*)
    __global_pointer$ = . + 0x7f0;
    *(.sdata .sdata.*)
  } > RAM
  .bss : { *(.sbss .sbss.*) *(.bss .bss.* COMMON) } > RAM
  .heap (NOLOAD) : ALIGN(16) {
    __heap_start = .;
    . += 1M;
    __heap_end = .;
  } > RAM
  /DISCARD/ : { *(.eh_frame) }
}
