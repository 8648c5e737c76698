/* A TLS client and server talk through memory, with the library's test certificates. */
#include <string.h>

#include "mbedtls/certs.h"
#include "mbedtls/ctr_drbg.h"
#include "mbedtls/ssl.h"
#include "report.h"

typedef struct End {
  mbedtls_ssl_context tls;
  mbedtls_ssl_config config;
  struct End *peer;
  size_t waiting;
  uint8_t inbox[6000];
} End;

static End client, server;
static mbedtls_ctr_drbg_context generator;
static mbedtls_x509_crt authorities, certificates[2];
static mbedtls_pk_context keys[2];
static uint8_t shared_key[16];

static int entropy(void *context, unsigned char *to, size_t size) {
  random_bytes(to, size);
  return 0;
}

static int transmit(void *context, const unsigned char *from, size_t size) {
  End *peer = ((End *)context)->peer;
  REQUIRE(peer->waiting + size <= sizeof peer->inbox);
  memcpy(peer->inbox + peer->waiting, from, size);
  peer->waiting += size;
  record(from, size);
  return size;
}

static int receive(void *context, unsigned char *to, size_t size) {
  End *end = context;
  if (!end->waiting) return MBEDTLS_ERR_SSL_WANT_READ;
  if (size > end->waiting) size = end->waiting;
  memcpy(to, end->inbox, size);
  memmove(end->inbox, end->inbox + size, end->waiting -= size);
  return size;
}

static void load_certificate(mbedtls_x509_crt *chain, const char *text) {
  REQUIRE(!mbedtls_x509_crt_parse(chain, (const uint8_t *)text, strlen(text) + 1));
}

static void load_key(mbedtls_pk_context *key, const char *text) {
  REQUIRE(!mbedtls_pk_parse_key(key, (const uint8_t *)text, strlen(text) + 1, NULL, 0));
}

static void open_end(End *end, End *peer, int role, const int *suites) {
  static const mbedtls_ecp_group_id curves[] = {MBEDTLS_ECP_DP_SECP256R1, MBEDTLS_ECP_DP_SECP384R1,
                                                MBEDTLS_ECP_DP_NONE};
  mbedtls_ssl_config *config = &end->config;
  end->peer = peer;
  end->waiting = 0;
  mbedtls_ssl_init(&end->tls);
  mbedtls_ssl_config_init(config);
  REQUIRE(!mbedtls_ssl_config_defaults(config, role, MBEDTLS_SSL_TRANSPORT_STREAM, 0));
  mbedtls_ssl_conf_rng(config, mbedtls_ctr_drbg_random, &generator);
  mbedtls_ssl_conf_ciphersuites(config, suites);
  mbedtls_ssl_conf_curves(config, curves);
  mbedtls_ssl_conf_ca_chain(config, &authorities, NULL);
  REQUIRE(!mbedtls_ssl_conf_psk(config, shared_key, 16, (const uint8_t *)"node", 4));
  for (int i = 0; i < 2 && role == MBEDTLS_SSL_IS_SERVER; i++)
    REQUIRE(!mbedtls_ssl_conf_own_cert(config, &certificates[i], &keys[i]));
  REQUIRE(!mbedtls_ssl_setup(&end->tls, config));
  mbedtls_ssl_set_bio(&end->tls, end, transmit, receive, NULL);
}

static int is_connected(End *end) {
  int status = mbedtls_ssl_handshake(&end->tls);
  REQUIRE(!status || status == MBEDTLS_ERR_SSL_WANT_READ);
  return !status;
}

static void converse(int suite) {
  const int suites[] = {suite, 0};
  uint8_t message[500], heard[500];
  open_end(&client, &server, MBEDTLS_SSL_IS_CLIENT, suites);
  open_end(&server, &client, MBEDTLS_SSL_IS_SERVER, suites);
  REQUIRE(!mbedtls_ssl_set_hostname(&client.tls, "localhost"));
  for (int turn = 0; !is_connected(&client); turn++) {
    REQUIRE(turn < 5);
    is_connected(&server);
  }
  for (int turn = 0; turn < 4; turn++) {
    End *speaker = turn & 1 ? &server : &client;
    int size = 1 + random_word() % sizeof message;
    random_bytes(message, size);
    REQUIRE(mbedtls_ssl_write(&speaker->tls, message, size) == size);
    REQUIRE(mbedtls_ssl_read(&speaker->peer->tls, heard, sizeof heard) == size);
    REQUIRE(!memcmp(message, heard, size));
  }
  REQUIRE(!mbedtls_ssl_close_notify(&client.tls));
  server.inbox[server.waiting - 1] ^= 1;
  REQUIRE(mbedtls_ssl_read(&server.tls, heard, sizeof heard) == MBEDTLS_ERR_SSL_INVALID_MAC);
  mbedtls_ssl_free(&client.tls);
  mbedtls_ssl_free(&server.tls);
  mbedtls_ssl_config_free(&client.config);
  mbedtls_ssl_config_free(&server.config);
}

int main(void) {
  mbedtls_ctr_drbg_init(&generator);
  REQUIRE(!mbedtls_ctr_drbg_seed(&generator, entropy, NULL, NULL, 0));
  random_bytes(shared_key, sizeof shared_key);
  load_certificate(&authorities, mbedtls_test_ca_crt_ec);
  load_certificate(&authorities, mbedtls_test_ca_crt_rsa);
  load_certificate(&certificates[0], mbedtls_test_srv_crt_ec);
  load_certificate(&certificates[1], mbedtls_test_srv_crt_rsa);
  load_key(&keys[0], mbedtls_test_srv_key_ec);
  load_key(&keys[1], mbedtls_test_srv_key_rsa);
  converse(MBEDTLS_TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384);
  converse(MBEDTLS_TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256);
  converse(MBEDTLS_TLS_PSK_WITH_AES_128_CCM);
  converse(MBEDTLS_TLS_PSK_WITH_AES_128_CBC_SHA);
  converse(MBEDTLS_TLS_RSA_WITH_CAMELLIA_128_GCM_SHA256);
  converse(MBEDTLS_TLS_ECDHE_PSK_WITH_ARIA_128_CBC_SHA256);
  return verdict(0x55ef9273);
}
