CC = arm-none-eabi-gcc
ARCH = -mcpu=cortex-m4 -mthumb --specs=nano.specs
CPPFLAGS = -Ivendor -DLFS_NO_MALLOC -DLFS_NO_ASSERT -DLFS_NO_DEBUG -DLFS_NO_WARN -DLFS_NO_ERROR
LDFLAGS = -nostartfiles -Tboard/user.ld
SOURCES = board/arm_user.S board/report.c main.c flash.c vendor/lfs.c vendor/lfs_util.c

include board/rules.mk
