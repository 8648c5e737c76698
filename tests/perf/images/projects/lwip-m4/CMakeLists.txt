cmake_minimum_required(VERSION 3.21)
project(lwip_echo C ASM)

set(ARCH -mcpu=cortex-m4 -mthumb --specs=nano.specs)
add_compile_options(${ARCH} -Os -ffunction-sections -fdata-sections -g)
add_link_options(${ARCH} -Os -nostartfiles -Wl,--gc-sections)
include_directories(. board vendor/include)

file(GLOB STACK vendor/core/*.c vendor/core/ipv4/*.c vendor/netif/ethernet.c)
add_library(lwip STATIC ${STACK})

add_executable(app.elf board/cortex_m.S board/report.c main.c port.c)
target_link_libraries(app.elf lwip)
target_link_options(app.elf PRIVATE -L${CMAKE_SOURCE_DIR}/board -T${CMAKE_SOURCE_DIR}/board/mps2.ld)
