#include <stdlib.h>
#include "board.h"

extern uint32_t _sidata, _sdata, _edata, _sbss, _ebss, _estack;
int main(void);

void Reset_Handler(void) {
  for (uint32_t *from = &_sidata, *to = &_sdata; to < &_edata;) *to++ = *from++;
  for (uint32_t *to = &_sbss; to < &_ebss;) *to++ = 0;
  exit(main());
}

void Default_Handler(void) { last_handler = -1; }
static void fault(void) { _Exit(1); }

#define WEAK __attribute__((weak, alias("Default_Handler")))
void NMI_Handler(void) WEAK, SVC_Handler(void) WEAK, PendSV_Handler(void) WEAK, SysTick_Handler(void) WEAK;

__attribute__((used, section(".vectors"))) static void (*const vectors[16])(void) = {
    (void (*)(void))&_estack, Reset_Handler, NMI_Handler, fault,
    [11] = SVC_Handler, [14] = PendSV_Handler, SysTick_Handler};
