cmake_minimum_required(VERSION 3.21)
project(gateway C ASM)

set(ARCH -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 --specs=nano.specs)
add_compile_options(${ARCH} -Os -ffunction-sections -fdata-sections -g)
add_link_options(${ARCH} -Os -nostartfiles -Wl,--gc-sections)
add_compile_definitions(MBEDTLS_CONFIG_FILE=<tls_config.h>)
include_directories(. board vendor/include)

function(add_vendor_library name)
  list(TRANSFORM ARGN REPLACE "(.+)" "vendor/library/\\1.c")
  add_library(${name} STATIC ${ARGN})
endfunction()

add_vendor_library(crypto aes aria asn1parse asn1write base64 bignum camellia ccm chacha20
  chachapoly cipher
  cipher_wrap constant_time ctr_drbg ecdh ecdsa ecp ecp_curves gcm md oid pem pk pk_wrap pkparse
  platform_util poly1305 rsa rsa_internal sha1 sha256 sha512)
add_vendor_library(x509 certs x509 x509_crt)
add_vendor_library(tls ssl_ciphersuites ssl_cli ssl_msg ssl_srv ssl_tls)

add_executable(app.elf board/arm_user.S board/newlib.c board/report.c main.c)
target_link_libraries(app.elf tls x509 crypto)
target_link_options(app.elf PRIVATE -T${CMAKE_SOURCE_DIR}/board/user.ld)
