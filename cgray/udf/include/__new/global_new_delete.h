/* libc++'s `operator new` would clash with clang's own if it were forced onto the device. */
#pragma clang force_cuda_host_device end
#include_next <__new/global_new_delete.h>
#pragma clang force_cuda_host_device begin
