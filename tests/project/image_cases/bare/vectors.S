  .syntax unified
  .thumb
  .section .vectors, "a", %progbits
  .word 0x20010000, Reset_Handler, NMI_Handler, fault
  .fill 10, 4, 0
  .word PendSV_Handler, SysTick_Handler

  .text
  .thumb_func
fault:
  movs r0, #0x18
  ldr r1, =0x20023
  bkpt 0xab
  .thumb_func
Default_Handler:
  bx lr

  .irp name, NMI_Handler, PendSV_Handler, SysTick_Handler
  .weak \name
  .thumb_set \name, Default_Handler
  .endr
