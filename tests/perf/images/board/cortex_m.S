/* Start-up for a whole Cortex-M board. It prints and exits by semihosting. */
  .syntax unified
  .thumb

  .macro function name
  .section .text.\name, "ax", %progbits
  .global \name
  .type \name, %function
\name:
  .endm

  .macro vector name
  .word \name
  .weak \name
  .thumb_set \name, Default_Handler
  .endm

function Default_Handler
  movs r0, #99
  bl board_exit

  .section .vectors, "a", %progbits
  .word __stack_top
  .word Reset_Handler
  vector NMI_Handler
  vector HardFault_Handler
  vector MemManage_Handler
  vector BusFault_Handler
  vector UsageFault_Handler
  .word 0, 0, 0, 0
  vector SVC_Handler
  vector DebugMon_Handler
  .word 0
  vector PendSV_Handler
  vector SysTick_Handler

function Reset_Handler
  ldr r0, =__data_start
  ldr r1, =__data_end
  ldr r2, =__data_load
1:
  cmp r0, r1
  bhs 2f
  ldmia r2!, {r3}
  stmia r0!, {r3}
  b 1b
2:
  ldr r0, =__bss_start
  ldr r1, =__bss_end
  movs r3, #0
3:
  cmp r0, r1
  bhs 4f
  stmia r0!, {r3}
  b 3b
4:
  bl SystemInit
  bl main
  bl board_exit
  .pool

/* A program may replace this. */
  .section .text.SystemInit, "ax", %progbits
  .weak SystemInit
  .type SystemInit, %function
SystemInit:
  bx lr

function board_exit
  movs r1, r0
  ldr r0, =0x20026
  push {r0, r1}
  mov r1, sp
  movs r0, #0x20
  bkpt 0xab
  b .
  .pool

function board_print
  adds r3, r0, r1
  movs r2, r0
1:
  cmp r2, r3
  beq 2f
  movs r1, r2
  movs r0, #3
  bkpt 0xab
  adds r2, #1
  b 1b
2:
  bx lr
