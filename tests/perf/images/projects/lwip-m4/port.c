/* The clock, the interrupt handlers, and an Ethernet cable whose far end is the same port. */
#include "cortex_m.h"
#include "lwip/etharp.h"
#include "lwip/sys.h"

static volatile uint32_t ticks;
volatile uint32_t deferred;

static struct pbuf *cable[32];
static unsigned sent, delivered;

void SystemInit(void) { start_systick(25000); }

void SysTick_Handler(void) {
  if (++ticks % 4 == 0) request_pendsv();
}

void PendSV_Handler(void) { deferred++; }

/* Time runs fast, so that the stack's slow timers fire during a short test. */
u32_t sys_now(void) { return ticks * 100; }

sys_prot_t sys_arch_protect(void) { return mask_interrupts(); }

void sys_arch_unprotect(sys_prot_t before) { restore_interrupts(before); }

static err_t transmit(struct netif *port, struct pbuf *frame) {
  static unsigned frames;
  /* One frame is lost, to make TCP send it again. */
  if (++frames == 20 || sent - delivered == 32) return ERR_OK;
  struct pbuf *copy = pbuf_clone(PBUF_RAW, PBUF_POOL, frame);
  if (copy) cable[sent++ % 32] = copy;
  return ERR_OK;
}

void port_poll(struct netif *port) {
  while (delivered != sent) {
    struct pbuf *frame = cable[delivered++ % 32];
    if (port->input(frame, port)) pbuf_free(frame);
  }
}

err_t port_init(struct netif *port) {
  port->output = etharp_output;
  port->linkoutput = transmit;
  port->mtu = 576;
  port->hwaddr_len = 6;
  random_bytes(port->hwaddr, 6);
  port->hwaddr[0] = 2;
  port->flags = NETIF_FLAG_BROADCAST | NETIF_FLAG_ETHARP | NETIF_FLAG_LINK_UP;
  return ERR_OK;
}
