/* Start-up for QEMU's user mode, where the loader has set up the stack and the data. */
  .syntax unified
  .thumb

  .macro function name
  .section .text.\name, "ax", %progbits
  .global \name
  .type \name, %function
\name:
  .endm

function _start
  ldr r4, =__init_array_start
  ldr r5, =__init_array_end
1:
  cmp r4, r5
  beq 2f
  ldmia r4!, {r0}
  blx r0
  b 1b
2:
  bl main
  bl board_exit
  .pool

function board_exit
  movs r7, #1
  svc 0

function board_print
  push {r7, lr}
  movs r2, r1
  movs r1, r0
  movs r0, #1
  movs r7, #4
  svc 0
  pop {r7, pc}
