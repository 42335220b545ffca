#include "interface.h"

extern const hd_kernels hd_kernels_avx512, hd_kernels_avx2, hd_kernels_baseline;

const hd_kernels *hd_active;

const hd_kernels *hd_supported_kernels(size_t i) {
    const hd_kernels *supported[3];
    size_t n = 0;
#ifdef __x86_64__
    __builtin_cpu_init();
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                __builtin_cpu_supports("bmi") && __builtin_cpu_supports("popcnt");
    if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        supported[n++] = &hd_kernels_avx512;
    if (avx2) supported[n++] = &hd_kernels_avx2;
#endif
    supported[n++] = &hd_kernels_baseline;
    return i < n ? supported[i] : NULL;
}
