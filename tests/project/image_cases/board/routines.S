  .syntax unified
  .thumb
  .section .text.assembly_hook, "ax", %progbits
  .global assembly_hook
  .thumb_func
assembly_hook:
  movs r0, #3
  bx lr
