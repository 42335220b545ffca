/* Vector types, and the few operations that need an intrinsic. Nothing else names a target. */

#define INLINE static inline __attribute__((always_inline))
#define APART static __attribute__((noinline))
#define UNROLL_BY(n) PRAGMA(GCC unroll n)
#define UNROLL UNROLL_BY(16)
#define LANES (VECTOR_BYTES / 8)
#define LENGTH(array) (sizeof(array) / sizeof *(array))

#define AVX512 (VECTOR_BYTES == 64)
#define AVX2 (VECTOR_BYTES == 32)
#ifdef __aarch64__
#define NEON 1
#else
#define NEON 0
#endif

typedef double f64v __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t u64v __attribute__((vector_size(VECTOR_BYTES)));
typedef int64_t i64v __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t u16v __attribute__((vector_size(VECTOR_BYTES)));
typedef uint8_t u8v __attribute__((vector_size(VECTOR_BYTES)));

/* One truth value a lane; & and | combine them. */
#if AVX512
typedef __mmask8 mask;
#else
typedef i64v mask;
#endif

INLINE size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

/* Steps i over n values, rounded up to a whole STRIDE. A step is a long chain of dependent
   operations, so several are unrolled together for the compiler to interleave. */
#define WAYS 4
#define STRIDE (WAYS * LANES)
#define FOR_VECTORS(i, n)                                                                          \
    for (size_t stride_start = 0; stride_start < (n); stride_start += STRIDE)                      \
        UNROLL for (size_t way = 0, i = stride_start; way < WAYS; way++, i += LANES)

/* ---- Memory ---- */

INLINE f64v load(const double *from) {
    f64v v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE u64v load_bits(const void *from) {
    u64v v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE void store(double *to, f64v v) { memcpy(to, &v, sizeof v); }
INLINE void store_bits(void *to, u64v v) { memcpy(to, &v, sizeof v); }

/* The first n <= LANES 8-byte values, then zeros. Nothing past them is touched. */
INLINE u64v load_first(const void *from, size_t n) {
#if AVX512
    return (u64v)_mm512_maskz_loadu_epi64((mask)((1u << n) - 1), from);
#else
    if (n == LANES) return load_bits(from);
    u64v v = {0};
    UNROLL for (size_t lane = 0; lane < LANES - 1; lane++) {
        uint64_t value = 0;
        if (lane < n) memcpy(&value, (const char *)from + 8 * lane, 8);
        v[lane] = value;
    }
    return v;
#endif
}

INLINE void store_first(double *to, f64v v, size_t n) {
    if (n == LANES) {
        store(to, v);
        return;
    }
#if AVX512
    _mm512_mask_storeu_pd(to, (mask)((1u << n) - 1), v);
#else
    UNROLL for (size_t lane = 0; lane < LANES - 1; lane++)
        if (lane < n) to[lane] = v[lane];
#endif
}

INLINE uint64_t load_unsigned(const void *from, size_t bytes) {
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
    switch (bytes) {
    case 1: return memcpy(&u8, from, 1), u8;
    case 2: return memcpy(&u16, from, 2), u16;
    case 4: return memcpy(&u32, from, 4), u32;
    default: return memcpy(&u64, from, 8), u64;
    }
}

/* LANES unsigned integers of 1, 2, 4 or 8 bytes. */
INLINE u64v load_widened(const void *from, size_t bytes) {
    if (bytes == 8) return load_bits(from);
#if AVX512
    if (bytes == 4) return (u64v)_mm512_cvtepu32_epi64(_mm256_loadu_si256(from));
    if (bytes == 2) return (u64v)_mm512_cvtepu16_epi64(_mm_loadu_si128(from));
    return (u64v)_mm512_cvtepu8_epi64(_mm_loadl_epi64(from));
#elif AVX2
    if (bytes == 4) return (u64v)_mm256_cvtepu32_epi64(_mm_loadu_si128(from));
    if (bytes == 2) return (u64v)_mm256_cvtepu16_epi64(_mm_loadl_epi64(from));
    return (u64v)_mm256_cvtepu8_epi64(_mm_cvtsi32_si128((int)load_unsigned(from, 4)));
#else
    return (u64v){load_unsigned(from, bytes), load_unsigned((const char *)from + bytes, bytes)};
#endif
}

/* Ends a step of a table look-up loop. Left alone, compilers assemble vectors lane by lane or use
   gather instructions, and both are slower than plain loads and stores. */
#define KEEP_SCALAR __asm__ volatile("" ::: "memory")

/* ---- Lanes and masks ---- */

INLINE f64v splat(double x) { return x - (f64v){0}; }
INLINE u64v splat_bits(uint64_t x) { return x + (u64v){0}; }

INLINE u64v lane_numbers(void) {
    static const uint64_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7};
    return load_bits(numbers);
}

#if AVX512
INLINE mask less(f64v a, f64v b) { return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ); }
INLINE mask differs(f64v a, f64v b) { return _mm512_cmp_pd_mask(a, b, _CMP_NEQ_UQ); }
INLINE f64v choose(mask m, f64v yes, f64v no) { return _mm512_mask_blend_pd(m, no, yes); }
INLINE unsigned mask_bits(mask m) { return m; }
INLINE mask has_bit(u64v v, int bit) {
    return _mm512_test_epi64_mask((__m512i)v, _mm512_set1_epi64(1LL << bit));
}
#else
INLINE mask less(f64v a, f64v b) { return (mask)(a < b); }
INLINE mask differs(f64v a, f64v b) { return (mask)(a != b); }
INLINE mask has_bit(u64v v, int bit) { return -(mask)(v >> bit & 1); }
#if AVX2
INLINE f64v choose(mask m, f64v yes, f64v no) { return _mm256_blendv_pd(no, yes, (f64v)m); }
INLINE unsigned mask_bits(mask m) { return (unsigned)_mm256_movemask_pd((f64v)m); }
#elif NEON
INLINE f64v choose(mask m, f64v yes, f64v no) { return vbslq_f64((uint64x2_t)m, yes, no); }
INLINE unsigned mask_bits(mask m) { return (unsigned)((m[0] & 1) | (m[1] & 2)); }
#else
INLINE f64v choose(mask m, f64v yes, f64v no) {
    return _mm_or_pd(_mm_and_pd((f64v)m, yes), _mm_andnot_pd((f64v)m, no));
}
INLINE unsigned mask_bits(mask m) { return (unsigned)_mm_movemask_pd((f64v)m); }
#endif
#endif

#define ALL_LANES ((1u << LANES) - 1)

/* Stores the chosen lanes side by side and says how many. May write all LANES places. */
INLINE size_t store_chosen(double *to, mask m, f64v v) {
#if AVX512
    store(to, _mm512_mask_compress_pd(v, m, v));
    return (size_t)__builtin_popcount(m);
#elif AVX2
    /* For each mask, the lanes that it chooses, as pairs of 32-bit halves. */
#define ORDER(a, b, c) {2 * a, 2 * a + 1, 2 * b, 2 * b + 1, 2 * c, 2 * c + 1, 6, 7}
    static const _Alignas(32) uint32_t orders[16][8] = {
        ORDER(0, 0, 0), ORDER(0, 0, 0), ORDER(1, 0, 0), ORDER(0, 1, 0),
        ORDER(2, 0, 0), ORDER(0, 2, 0), ORDER(1, 2, 0), ORDER(0, 1, 2),
        ORDER(3, 0, 0), ORDER(0, 3, 0), ORDER(1, 3, 0), ORDER(0, 1, 3),
        ORDER(2, 3, 0), ORDER(0, 2, 3), ORDER(1, 2, 3), ORDER(0, 1, 2)};
    unsigned bits = mask_bits(m);
    store(to, (f64v)_mm256_permutevar8x32_epi32((__m256i)v, (__m256i)load_bits(orders[bits])));
    return (size_t)__builtin_popcount(bits);
#else
    unsigned bits = mask_bits(m);
    size_t n = 0;
    UNROLL for (size_t lane = 0; lane < LANES; lane++) {
        to[n] = v[lane];
        n += bits >> lane & 1;
    }
    return n;
#endif
}

/* ---- Arithmetic ---- */

/* minimum, maximum, and a b + c, which is rounded twice only on SSE2. */
#if AVX512
INLINE f64v minimum(f64v a, f64v b) { return _mm512_min_pd(a, b); }
INLINE f64v maximum(f64v a, f64v b) { return _mm512_max_pd(a, b); }
INLINE f64v mul_add(f64v a, f64v b, f64v c) { return _mm512_fmadd_pd(a, b, c); }
#elif AVX2
INLINE f64v minimum(f64v a, f64v b) { return _mm256_min_pd(a, b); }
INLINE f64v maximum(f64v a, f64v b) { return _mm256_max_pd(a, b); }
INLINE f64v mul_add(f64v a, f64v b, f64v c) { return _mm256_fmadd_pd(a, b, c); }
#elif NEON
INLINE f64v minimum(f64v a, f64v b) { return vminq_f64(a, b); }
INLINE f64v maximum(f64v a, f64v b) { return vmaxq_f64(a, b); }
INLINE f64v mul_add(f64v a, f64v b, f64v c) { return vfmaq_f64(c, a, b); }
#else
INLINE f64v minimum(f64v a, f64v b) { return _mm_min_pd(a, b); }
INLINE f64v maximum(f64v a, f64v b) { return _mm_max_pd(a, b); }
INLINE f64v mul_add(f64v a, f64v b, f64v c) { return a * b + c; }
#endif

/* Only AVX-512 and NEON have an instruction for this. Elsewhere each half is exact by itself. */
INLINE f64v from_integers(u64v v) {
#if AVX512 || NEON
    return __builtin_convertvector((i64v)v, f64v);
#else
    f64v high = (f64v)(v >> 32 ^ 0x4530000080000000) - (0x1p84 + 0x1p63 + 0x1p52);
    return high + (f64v)((v & UINT32_MAX) | 0x4330000000000000);
#endif
}

INLINE f64v absolute(f64v x) { return (f64v)((u64v)x & (UINT64_MAX >> 1)); }

/* What rounding took off product = a b, exactly. */
INLINE f64v product_error(f64v a, f64v b, f64v product) {
#if AVX512 || AVX2 || NEON
    return mul_add(a, b, -product);
#else
    f64v a_split = a * 134217729.0, b_split = b * 134217729.0; /* Dekker's halves. */
    f64v a_high = a_split - (a_split - a), a_low = a - a_high;
    f64v b_high = b_split - (b_split - b), b_low = b - b_high;
    return a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low;
#endif
}

/* The 64-bit product of each lane's low halves. */
INLINE u64v multiply_low_halves(u64v a, u64v b) {
#if AVX512
    return (u64v)_mm512_mul_epu32((__m512i)a, (__m512i)b);
#elif AVX2
    return (u64v)_mm256_mul_epu32((__m256i)a, (__m256i)b);
#elif NEON
    return (u64v)vmull_u32(vmovn_u64((uint64x2_t)a), vmovn_u64((uint64x2_t)b));
#else
    return (u64v)_mm_mul_epu32((__m128i)a, (__m128i)b);
#endif
}

/* Each lane's high half in its low half, with junk above. On x86 a shuffle is the cheaper way. */
INLINE u64v high_halves(u64v v) {
#if AVX512
    return (u64v)_mm512_shuffle_epi32((__m512i)v, _MM_PERM_DDBB);
#elif AVX2
    return (u64v)_mm256_shuffle_epi32((__m256i)v, 0xf5);
#else
    return v >> 32;
#endif
}

/* The sum or the maximum of the lanes, by halving. */
INLINE double reduce_lanes(f64v v, bool take_maximum) {
#if AVX512
    return take_maximum ? _mm512_reduce_max_pd(v) : _mm512_reduce_add_pd(v);
#else
    double lanes[LANES];
    store(lanes, v);
    UNROLL for (size_t half = LANES / 2; half; half /= 2)
        UNROLL for (size_t i = 0; i < half; i++) {
            double a = lanes[i], b = lanes[i + half];
            lanes[i] = take_maximum ? (a > b ? a : b) : a + b;
        }
    return lanes[0];
#endif
}

/* ---- Bytes and bits ---- */

/* Bit i says whether bytes[i] equals value, for 64 bytes. */
INLINE uint64_t equal_bits(const uint8_t *bytes, uint8_t value) {
    uint64_t bits = 0;
    UNROLL for (size_t i = 0; i < 64; i += VECTOR_BYTES) {
        u8v v = (u8v)load_bits(bytes + i);
#if AVX512
        uint64_t part = _mm512_cmpeq_epi8_mask((__m512i)v, _mm512_set1_epi8((char)value));
#elif AVX2
        uint64_t part = (uint32_t)_mm256_movemask_epi8((__m256i)(v == value));
#elif NEON
        u8v places = (u8v)(v == value) & (u8v)splat_bits(0x8040201008040201);
        uint64_t part = vaddv_u8(vget_low_u8(places)) | (uint64_t)vaddv_u8(vget_high_u8(places))
                                                            << 8;
#else
        uint64_t part = (uint32_t)_mm_movemask_epi8((__m128i)(v == value));
#endif
        bits |= part << i;
    }
    return bits;
}

#if AVX512
INLINE u8v smaller_bytes(u8v a, u8v b) { return (u8v)_mm512_min_epu8((__m512i)a, (__m512i)b); }
INLINE u8v larger_bytes(u8v a, u8v b) { return (u8v)_mm512_max_epu8((__m512i)a, (__m512i)b); }
#elif AVX2
INLINE u8v smaller_bytes(u8v a, u8v b) { return (u8v)_mm256_min_epu8((__m256i)a, (__m256i)b); }
INLINE u8v larger_bytes(u8v a, u8v b) { return (u8v)_mm256_max_epu8((__m256i)a, (__m256i)b); }
#elif NEON
INLINE u8v smaller_bytes(u8v a, u8v b) { return vminq_u8(a, b); }
INLINE u8v larger_bytes(u8v a, u8v b) { return vmaxq_u8(a, b); }
#else
INLINE u8v smaller_bytes(u8v a, u8v b) { return (u8v)_mm_min_epu8((__m128i)a, (__m128i)b); }
INLINE u8v larger_bytes(u8v a, u8v b) { return (u8v)_mm_max_epu8((__m128i)a, (__m128i)b); }
#endif

/* Step j of eight in turn, from bits of 0, after which bit j says whether that step's v had the
   value. An average shifts the earlier bits down and the new one in. */
INLINE u8v with_equal_bit(u8v bits, size_t j, u8v v, uint8_t value) {
#if AVX2
    (void)j;
    return (u8v)_mm256_avg_epu8((__m256i)bits, (__m256i)(v == value));
#else
    return bits | ((u8v)(v == value) & (uint8_t)(1 << j));
#endif
}

/* Each byte below 16 picks that one of 16 bytes, and 255 gives 0. SSE2 has no such instruction. */
#define CAN_PICK_BYTES (AVX512 || AVX2 || NEON)
INLINE u64v pick_bytes(const void *table, u64v picks) {
#if AVX512
    __m512i copies = _mm512_broadcast_i32x4(_mm_loadu_si128(table));
    return (u64v)_mm512_shuffle_epi8(copies, (__m512i)picks);
#elif AVX2
    __m256i copies = _mm256_broadcastsi128_si256(_mm_loadu_si128(table));
    return (u64v)_mm256_shuffle_epi8(copies, (__m256i)picks);
#elif NEON
    return (u64v)vqtbl1q_u8(vld1q_u8(table), (uint8x16_t)picks);
#else
    (void)table, (void)picks;
    __builtin_trap();
#endif
}

/* The number of set bits in each lane. */
INLINE u64v count_bits(u64v v) {
#if AVX512 || AVX2
    static const uint8_t in_nibble[] = {0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4};
    u64v in_byte = pick_bytes(in_nibble, v & 0x0f0f0f0f0f0f0f0f) +
                   pick_bytes(in_nibble, v >> 4 & 0x0f0f0f0f0f0f0f0f);
#endif
#if AVX512
    return (u64v)_mm512_sad_epu8((__m512i)in_byte, _mm512_setzero_si512());
#elif AVX2
    return (u64v)_mm256_sad_epu8((__m256i)in_byte, _mm256_setzero_si256());
#elif NEON
    return (u64v)vpaddlq_u32(vpaddlq_u16(vpaddlq_u8(vcntq_u8((uint8x16_t)v))));
#else
    v -= v >> 1 & 0x5555555555555555;
    v = (v & 0x3333333333333333) + (v >> 2 & 0x3333333333333333);
    v = (v + (v >> 4)) & 0x0f0f0f0f0f0f0f0f;
    return (u64v)_mm_sad_epu8((__m128i)v, _mm_setzero_si128());
#endif
}

/* Adds three bits in each position: the sum goes to *ones and the carry is returned. */
INLINE u64v carry_save(u64v *ones, u64v a, u64v b) {
    u64v c = *ones;
#if AVX512
    *ones = (u64v)_mm512_ternarylogic_epi64((__m512i)a, (__m512i)b, (__m512i)c, 0x96);
    return (u64v)_mm512_ternarylogic_epi64((__m512i)a, (__m512i)b, (__m512i)c, 0xe8);
#else
    *ones = a ^ b ^ c;
    return (a & b) | ((a ^ b) & c);
#endif
}
