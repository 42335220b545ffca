#include "interface.h"

#ifdef __x86_64__
#define TARGET avx2
#define TARGET_FEATURES "avx2,fma,bmi,popcnt"
#define VECTOR_BYTES 32
#include "kernels.h"
#endif
