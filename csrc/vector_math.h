/* Vector log and exp. Error bounds: tests/native/test_vector_math.py. */

#define LN2 0.6931471805599453
#define LN2_LOW 2.3190468138462996e-17
#define EXPONENT_FIELD 0xfff0000000000000

/* The product of two probabilities, which without `multiply` are logs. */
INLINE double join(double a, double b, bool multiply) { return multiply ? a * b : a + b; }

INLINE f64v polynomial(f64v x, const double *coefficients, size_t n) {
    f64v value = splat(coefficients[0]);
    UNROLL for (size_t i = 1; i < n; i++) value = mul_add(value, x, splat(coefficients[i]));
    return value;
}

#define POLYNOMIAL(x, coefficients) polynomial(x, coefficients, LENGTH(coefficients))

/* Scales *q by 2^k to within a factor of 1.5 of p, and returns k. Both must be normal. */
INLINE f64v align_exponent(f64v p, f64v *q) {
    u64v shift = ((u64v)p - (u64v)*q + (1ULL << 51)) & EXPONENT_FIELD;
    *q = (f64v)((u64v)*q + shift);
    /* Reads the signed 12-bit k off the bottom of a double's mantissa. */
    return (f64v)(shift >> 52 ^ 0x4330000000000800) - (0x1p52 + 2048);
}

/* (2 atanh s - 2s) / s^3, for |s| <= 0.201. */
INLINE f64v atanh_tail(f64v s_squared) { return POLYNOMIAL(s_squared, ATANH_TAIL); }

/* A logarithm as k log 2 + 2 atanh s. */
typedef struct {
    f64v k, s;
} log_parts;

INLINE f64v log_from_parts(log_parts x) {
    f64v s_squared = x.s * x.s;
    return mul_add(x.k, splat(LN2), x.s * mul_add(s_squared, atanh_tail(s_squared), splat(2)));
}

INLINE log_parts parts_of_ratio(f64v p, f64v q, f64v difference) {
    f64v k = align_exponent(p, &q);
    return (log_parts){k, choose(differs(k, splat(0)), p - q, difference) / (p + q)};
}

INLINE log_parts parts_of(f64v x) {
    f64v power = splat(1), k = align_exponent(x, &power);
    return (log_parts){k, (x - power) / (x + power)};
}

/* log(p / q) within 4 ulp, for normal p and q below 2^1022. One division, and the ratio may be
   out of range. A `difference` p - q known better than p and q are makes this log1p. */
INLINE f64v log_ratio(f64v p, f64v q, f64v difference) {
    return log_from_parts(parts_of_ratio(p, q, difference));
}

/* log(1 + x) for x >= 0. */
INLINE f64v log_one_plus(f64v x) { return log_ratio(1 + x, splat(1), x); }

INLINE f64v logarithm(f64v x) { return log_from_parts(parts_of(x)); }

/* Keeps exp clear of the denormals, which are slow and short of digits. */
#define HEADROOM 0x1p256

/* HEADROOM exp x within 2 ulp, for x <= 0; 0 below -860. */
INLINE f64v exp_times_headroom(f64v x) {
    const double rounder = 0x1.8p52 + 1023 + 256; /* Leaves the biased exponent in the low bits. */
    const double ln2_high = 0x1.62e42fee00000p-1, ln2_rest = 0x1.a39ef35793c76p-33;
    mask vanishes = less(x, splat(-860));
    x = maximum(x, splat(-860));
    f64v rounded = mul_add(x, splat(1 / LN2), splat(rounder)), k = rounded - rounder;
    f64v r = mul_add(k, splat(-ln2_rest), mul_add(k, splat(-ln2_high), x));
    f64v power = choose(vanishes, splat(0), (f64v)((u64v)rounded << 52));
    return mul_add(mul_add(r * r, POLYNOMIAL(r, EXP_TAIL), r), power, power);
}

/* log x for any x >= 0. */
INLINE f64v log_or_minus_infinity(f64v x) {
    return choose(less(splat(0), x), log_ratio(x * 0x1p64, splat(0x1p64), (x - 1) * 0x1p64),
                  splat(-INFINITY));
}

/* exp x for x <= 0 or NaN, which stays. */
INLINE f64v exponential(f64v x) {
    return choose(differs(x, x), x, exp_times_headroom(x) * (1 / HEADROOM));
}

/* Returns the least of the values. A NaN stays NaN. */
static double logarithms(const double *values, size_t n, double *logs) {
    f64v least = splat(INFINITY);
    size_t whole = n / STRIDE * STRIDE;
    FOR_VECTORS(i, whole) {
        f64v x = load(values + i);
        least = choose(less(x, least), x, least);
        store(logs + i, choose(differs(x, x), x, log_or_minus_infinity(x)));
    }
    double lowest = -reduce_lanes(-least, true);
    for (size_t i = whole; i < n; i += LANES) {
        size_t lanes = smaller(LANES, n - i);
        f64v x = (f64v)load_first(values + i, lanes);
        for (size_t lane = 0; lane < lanes; lane++) lowest = x[lane] < lowest ? x[lane] : lowest;
        store_first(logs + i, choose(differs(x, x), x, log_or_minus_infinity(x)), lanes);
    }
    return lowest;
}
