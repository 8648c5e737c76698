/* The stack sends itself a fragmented datagram and a TCP stream, timed by SysTick. */
#include <string.h>

#include "cortex_m.h"
#include "lwip/dhcp.h"
#include "lwip/init.h"
#include "lwip/tcp.h"
#include "lwip/timeouts.h"
#include "lwip/udp.h"
#include "netif/ethernet.h"

err_t port_init(struct netif *port);
void port_poll(struct netif *port);
extern volatile uint32_t deferred;

static struct netif port;
static uint8_t stream[20000];
static unsigned queued, received, datagrams, closed;

static void step(void) {
  port_poll(&port);
  sys_check_timeouts();
  wait_for_interrupt();
  REQUIRE(deferred < 2000);
}

static void consume(struct pbuf *packet) {
  for (struct pbuf *part = packet; part; part = part->next) record(part->payload, part->len);
  pbuf_free(packet);
}

static void on_datagram(void *arg, struct udp_pcb *pcb, struct pbuf *packet, const ip_addr_t *from,
                        u16_t source) {
  if (datagrams++) pbuf_free(packet);
  else consume(packet);
}

static err_t on_data(void *arg, struct tcp_pcb *pcb, struct pbuf *packet, err_t error) {
  if (!packet) {
    closed = 1;
    return tcp_close(pcb);
  }
  REQUIRE(!pbuf_memcmp(packet, 0, stream + received, packet->tot_len));
  received += packet->tot_len;
  tcp_recved(pcb, packet->tot_len);
  consume(packet);
  return ERR_OK;
}

static err_t on_accept(void *arg, struct tcp_pcb *pcb, err_t error) {
  tcp_recv(pcb, on_data);
  return ERR_OK;
}

static void exchange_datagram(void) {
  struct udp_pcb *pcb = udp_new();
  REQUIRE(pcb && !udp_bind(pcb, IP_ADDR_ANY, 7));
  udp_recv(pcb, on_datagram, NULL);
  /* The first tries are spent on ARP. */
  while (!datagrams) {
    struct pbuf *packet = pbuf_alloc(PBUF_TRANSPORT, 1200, PBUF_RAM);
    REQUIRE(packet && !pbuf_take(packet, stream, 1200));
    udp_sendto(pcb, packet, &port.ip_addr, 7);
    pbuf_free(packet);
    step();
  }
  udp_remove(pcb);
}

static void exchange_stream(void) {
  struct tcp_pcb *server = tcp_new(), *client = tcp_new();
  REQUIRE(server && client && !tcp_bind(server, IP_ADDR_ANY, 80));
  tcp_accept(tcp_listen(server), on_accept);
  REQUIRE(!tcp_connect(client, &port.ip_addr, 80, NULL));
  while (received < sizeof stream) {
    unsigned size = LWIP_MIN(tcp_sndbuf(client), sizeof stream - queued);
    if (size && !tcp_write(client, stream + queued, size, TCP_WRITE_FLAG_COPY)) queued += size;
    tcp_output(client);
    step();
  }
  REQUIRE(!tcp_close(client));
  while (!closed) step();
}

int main(void) {
  ip4_addr_t address, mask;
  random_bytes(stream, sizeof stream);
  IP4_ADDR(&address, 10, 0, 0, 2 + stream[0] % 200);
  IP4_ADDR(&mask, 255, 255, 255, 0);
  lwip_init();
  REQUIRE(netif_add(&port, NULL, NULL, NULL, NULL, port_init, ethernet_input));
  netif_set_default(&port);
  netif_set_up(&port);
  /* No DHCP server answers, so the port falls back on a fixed address. */
  REQUIRE(!dhcp_start(&port));
  while (deferred < 2) step();
  dhcp_release_and_stop(&port);
  netif_set_addr(&port, &address, &mask, NULL);
  exchange_datagram();
  exchange_stream();
  return verdict(0x10cb2c2f);
}
