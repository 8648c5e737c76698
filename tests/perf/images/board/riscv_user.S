/* Start-up for QEMU's user mode, where the loader has set up the stack and the data. */
  .macro function name
  .section .text.\name, "ax", @progbits
  .global \name
  .type \name, @function
\name:
  .endm

function _start
  .option push
  .option norelax
  la gp, __global_pointer$
  .option pop
  la tp, thread_storage
  call main
  tail board_exit

function board_exit
  li a7, 93
  ecall

function board_print
  mv a2, a1
  mv a1, a0
  li a0, 1
  li a7, 64
  ecall
  ret

/* Picolibc keeps errno here. */
  .bss
  .balign 16
thread_storage:
  .space 64
