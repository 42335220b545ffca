#include "interface.h"

#ifdef __x86_64__
#define TARGET avx512
#define TARGET_FEATURES "avx512f,avx512bw,avx512dq,avx512vl,avx2,fma,bmi,popcnt"
#define VECTOR_BYTES 64
#include "kernels.h"
#endif
