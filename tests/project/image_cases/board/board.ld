ENTRY(Reset_Handler)
MEMORY {
  FLASH (rx) : ORIGIN = 0, LENGTH = 256K
  RAM (rwx) : ORIGIN = 0x20000000, LENGTH = 64K
}
SECTIONS {
  .vectors : { KEEP(*(.vectors)) } > FLASH
  .data : {
    _sdata = .;
    *(.ramfunc) *placed.o(.text .text.*) *(.text.by_name) *(.data .data.*)
    . = ALIGN(4);
    _edata = .;
  } > RAM AT > FLASH
  _sidata = LOADADDR(.data);
  .text : { *(.text .text.*) *(.rodata .rodata.*) } > FLASH
  .commands : ALIGN(4) { commands_start = .; KEEP(*(SORT(.command.*))) commands_end = .; } > FLASH
  .ARM.exidx : { *(.ARM.exidx*) } > FLASH
  .bss : ALIGN(4) { _sbss = .; *(.bss .bss.* COMMON) . = ALIGN(4); _ebss = .; } > RAM
  end = .;
  _estack = ORIGIN(RAM) + LENGTH(RAM);
  PROVIDE(from_script = for_script);
}
