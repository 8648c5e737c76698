/* It is not volatile, which does no harm while only a call from another unit reads it. */
static int ticks;

void SysTick_Handler(void) { ticks++; }
int tick_count(void) { return ticks; }
