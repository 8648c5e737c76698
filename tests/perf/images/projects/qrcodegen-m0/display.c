/* A display that SysTick refreshes, one row at each interrupt. */
#include "cortex_m.h"
#include "qrcodegen.h"
#include "report.h"

static const uint8_t *volatile shown;

void SystemInit(void) { start_systick(16000); }

void SysTick_Handler(void) {
  static int row;
  const uint8_t *code = shown;
  if (!code) return;
  int size = qrcodegen_getSize(code);
  for (int column = 0; column < size; column++) record_word(qrcodegen_getModule(code, column, row));
  if (++row == size) {
    row = 0;
    shown = NULL;
  }
}

void display(const uint8_t *code) {
  uint32_t before = mask_interrupts();
  shown = code;
  restore_interrupts(before);
  do wait_for_interrupt();
  while (shown);
}
