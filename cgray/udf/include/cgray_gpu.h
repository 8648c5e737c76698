/* Comes before a UDF when it is compiled for a GPU, in place of the CUDA toolkit's headers. */
#pragma clang system_header

#define __CUDACC__ 1
#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __forceinline__ inline __attribute__((always_inline))

struct cgray_xyz { unsigned x, y, z; };
#define CGRAY_XYZ(r) (cgray_xyz{unsigned(__nvvm_read_ptx_sreg_##r##_x()), \
    unsigned(__nvvm_read_ptx_sreg_##r##_y()), unsigned(__nvvm_read_ptx_sreg_##r##_z())})
#define threadIdx CGRAY_XYZ(tid)
#define blockIdx CGRAY_XYZ(ctaid)
#define blockDim CGRAY_XYZ(ntid)
#define gridDim CGRAY_XYZ(nctaid)

/* A GPU has no libm. Under -fmath-errno clang calls each function by its C name, so these take
   those names and forward to NVIDIA's libdevice. */
#define CGRAY_DEFINE(R, name, callee, parameters, arguments) \
    extern "C" __device__ R cgray_##name parameters __asm__(#name); \
    extern "C" __device__ __forceinline__ R cgray_##name parameters { return callee arguments; }
#define CGRAY_FORWARD(R, name, callee, parameters, arguments) \
    extern "C" __device__ R callee parameters; \
    CGRAY_DEFINE(R, name, callee, parameters, arguments)
#define CGRAY_BOTH(name, F, D, floats, doubles, arguments) \
    CGRAY_FORWARD(F, name##f, __nv_##name##f, floats, arguments) \
    CGRAY_FORWARD(D, name, __nv_##name, doubles, arguments)
#define CGRAY_ONE(name) CGRAY_BOTH(name, float, double, (float x), (double x), (x))
#define CGRAY_AND(name, F, D) \
    CGRAY_BOTH(name, float, double, (float x, F y), (double x, D y), (x, y))
#define CGRAY_TWO(name) CGRAY_AND(name, float, double)
#define CGRAY_WHOLE(name, R) CGRAY_BOTH(name, R, R, (float x), (double x), (x))

CGRAY_ONE(sin) CGRAY_ONE(cos) CGRAY_ONE(tan) CGRAY_ONE(asin) CGRAY_ONE(acos) CGRAY_ONE(atan)
CGRAY_ONE(sinh) CGRAY_ONE(cosh) CGRAY_ONE(tanh) CGRAY_ONE(asinh) CGRAY_ONE(acosh) CGRAY_ONE(atanh)
CGRAY_ONE(exp) CGRAY_ONE(exp2) CGRAY_ONE(exp10) CGRAY_ONE(expm1) CGRAY_ONE(cbrt)
CGRAY_ONE(log) CGRAY_ONE(log2) CGRAY_ONE(log10) CGRAY_ONE(log1p) CGRAY_ONE(logb)
CGRAY_ONE(erf) CGRAY_ONE(erfc) CGRAY_ONE(lgamma) CGRAY_ONE(tgamma)
CGRAY_TWO(pow) CGRAY_TWO(atan2) CGRAY_TWO(hypot) CGRAY_TWO(fmod) CGRAY_TWO(remainder)
CGRAY_TWO(fdim) CGRAY_TWO(nextafter)
CGRAY_AND(ldexp, int, int) CGRAY_AND(scalbn, int, int) CGRAY_AND(frexp, int *, int *)
CGRAY_WHOLE(ilogb, int) CGRAY_WHOLE(llround, long long) CGRAY_WHOLE(llrint, long long)

/* These need no library. */
CGRAY_DEFINE(float, sqrtf, __nvvm_sqrt_rn_f, (float x), (x))
CGRAY_DEFINE(double, sqrt, __nvvm_sqrt_rn_d, (double x), (x))
CGRAY_DEFINE(float, fmaf, __nvvm_fma_rn_f, (float x, float y, float z), (x, y, z))
CGRAY_DEFINE(double, fma, __nvvm_fma_rn_d, (double x, double y, double z), (x, y, z))
CGRAY_DEFINE(long, lroundf, (long)__builtin_roundf, (float x), (x))
CGRAY_DEFINE(long, lround, (long)__builtin_round, (double x), (x))
CGRAY_DEFINE(long, lrintf, (long)__builtin_rintf, (float x), (x))
CGRAY_DEFINE(long, lrint, (long)__builtin_rint, (double x), (x))

/* What a failed `assert` calls. */
extern "C" __device__ void cgray_assert(const char *, const char *, unsigned, const char *)
    __asm__("__assert_fail");
extern "C" __device__ __forceinline__ void cgray_assert(
    const char *, const char *, unsigned, const char *) { __builtin_trap(); }

/* Otherwise clang silently leaves out every function that is not marked __device__. */
#pragma clang force_cuda_host_device begin
