/* Numbers held as the sum of two doubles: about 31 digits (Dekker 1971). */

typedef struct {
    f64v high, low;
} pair;

INLINE pair as_pair(f64v x) { return (pair){x, splat(0)}; }
INLINE pair negated(pair x) { return (pair){-x.high, -x.low}; }

INLINE pair choose_pair(mask m, pair yes, pair no) {
    return (pair){choose(m, yes.high, no.high), choose(m, yes.low, no.low)};
}

INLINE pair exact_sum(f64v a, f64v b) {
    f64v sum = a + b, b_part = sum - a;
    return (pair){sum, (a - (sum - b_part)) + (b - b_part)};
}

/* For |high| >= |low|. */
INLINE pair normalised(f64v high, f64v low) {
    f64v sum = high + low;
    return (pair){sum, low - (sum - high)};
}

/* A compensated running sum. */
INLINE void accumulate(pair *sum, f64v term) {
    pair next = exact_sum(sum->high, term);
    *sum = (pair){next.high, sum->low + next.low};
}

INLINE pair add(pair a, pair b) {
    pair sum = exact_sum(a.high, b.high);
    return exact_sum(sum.high, sum.low + (a.low + b.low));
}

INLINE pair multiply(pair a, pair b) {
    f64v product = a.high * b.high, error = product_error(a.high, b.high, product);
    return normalised(product, mul_add(a.high, b.low, mul_add(a.low, b.high, error)));
}

INLINE pair divide(pair a, pair b) {
    f64v quotient = a.high / b.high;
    pair remainder = add(a, negated(multiply(b, as_pair(quotient))));
    return normalised(quotient, remainder.high / b.high);
}

/* The sum of the lanes, in every lane. */
INLINE pair sum_lanes(pair x) {
    pair sum = as_pair(splat(0));
    for (size_t lane = 0; lane < LANES; lane++) {
        accumulate(&sum, splat(x.high[lane]));
        sum.low += x.low[lane];
    }
    return exact_sum(sum.high, sum.low);
}
