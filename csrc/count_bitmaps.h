/* Counting small tables: one bitmap of rows for each state, then AND and popcount. */

#define BLOCK_ROWS 8192
#define BITMAP_WORDS (BLOCK_ROWS / 64)
/* Bitmaps are padded with zeros to a multiple of this many words. */
#define BITMAP_STEP (8 * LANES)
/* Beyond this many cells, a histogram of indices is faster. */
#define BITMAP_CELLS (4 * VECTOR_BYTES)
/* Constant variables are left out, so a table has at most log2(BITMAP_CELLS) axes. */
#define BITMAP_AXES 8

typedef struct {
    _Alignas(64) uint64_t words[BITMAP_WORDS];
} bitmap;

INLINE size_t bitmap_words(size_t rows) {
    return (rows + 64 * BITMAP_STEP - 1) / (64 * BITMAP_STEP) * BITMAP_STEP;
}

/* False if some code is not a state. `next` is fetched meanwhile. */
static bool make_bitmaps(const uint8_t *codes, size_t rows, size_t states, bitmap *restrict maps,
                         const uint8_t *next) {
    size_t whole = rows / 64;
    uint8_t last[64];
    memset(last, UINT8_MAX, sizeof last);
    memcpy(last, codes + 64 * whole, rows % 64);
    for (size_t state = 0; state < states; state++) {
        uint64_t *words = maps[state].words;
        if (state == 0)
            for (size_t w = 0; w < whole; w++) {
                __builtin_prefetch(next + 64 * w);
                words[w] = equal_bits(codes + 64 * w, 0);
            }
        else
            for (size_t w = 0; w < whole; w++)
                words[w] = equal_bits(codes + 64 * w, (uint8_t)state);
        if (rows == BLOCK_ROWS) continue;
        memset(words + whole, 0, (bitmap_words(rows) - whole) * sizeof *words);
        if (rows % 64) words[whole] = equal_bits(last, (uint8_t)state);
    }
    return narrow_uint8_t((const char *)codes, 1, rows, NULL) < states;
}

/* The number of rows in both. Carry-save adders (Harley and Seal) leave one popcount in eight. */
INLINE uint64_t count_common(const bitmap *a, const bitmap *b, size_t words) {
    u64v ones = {0}, twos = {0}, fours = {0}, eights = {0};
    for (size_t w = 0; w < words; w += BITMAP_STEP) {
        u64v v[8];
        UNROLL for (size_t i = 0; i < 8; i++)
            v[i] = load_bits(a->words + w + i * LANES) & load_bits(b->words + w + i * LANES);
        UNROLL for (size_t i = 0; i < 4; i++) v[i] = carry_save(&ones, v[2 * i], v[2 * i + 1]);
        UNROLL for (size_t i = 0; i < 2; i++) v[i] = carry_save(&twos, v[2 * i], v[2 * i + 1]);
        eights += count_bits(carry_save(&fours, v[0], v[1]));
    }
    u64v sum = 8 * eights + 4 * count_bits(fours) + 2 * count_bits(twos) + count_bits(ones);
    uint64_t total = 0;
    UNROLL for (size_t lane = 0; lane < LANES; lane++) total += sum[lane];
    return total;
}

typedef struct {
    const bitmap *maps;
    size_t states, stride;
} bitmap_axis;

/* Splits the `chosen` rows (all, if NULL) by the first axis, and each part by the others. */
static void count_by_bitmaps(const bitmap_axis *axes, size_t n_axes, const bitmap *chosen,
                             size_t words, double *counts) {
    for (size_t state = 0; state < axes->states; state++) {
        const bitmap *part = &axes->maps[state];
        if (n_axes == 1) {
            counts[state] += (double)(int64_t)count_common(chosen ? chosen : part, part, words);
            continue;
        }
        bitmap both;
        if (chosen) {
            for (size_t w = 0; w < words; w += LANES)
                store_bits(both.words + w,
                           load_bits(chosen->words + w) & load_bits(part->words + w));
            part = &both;
        }
        count_by_bitmaps(axes + 1, n_axes - 1, part, words, counts + state * axes->stride);
    }
}
