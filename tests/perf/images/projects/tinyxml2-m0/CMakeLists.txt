# This one already uses link-time optimisation.
cmake_minimum_required(VERSION 3.21)
project(settings C CXX ASM)

set(FLAGS -mcpu=cortex-m0plus -mthumb --specs=nano.specs -Os -flto -ffunction-sections -fdata-sections -g)
add_compile_options(${FLAGS} "$<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions;-fno-rtti;-fno-threadsafe-statics>")
add_link_options(${FLAGS} -nostartfiles -Wl,--gc-sections)
add_compile_definitions(NDEBUG)
include_directories(board vendor)

add_library(tinyxml2 STATIC vendor/tinyxml2.cpp)

add_executable(app.elf board/arm_user.S board/newlib.c board/report.c main.cpp)
target_link_libraries(app.elf tinyxml2)
target_link_options(app.elf PRIVATE -T${CMAKE_SOURCE_DIR}/board/user.ld)
