#include "sampler.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A row with a larger shape is scaled down to it, so that its sum cannot overflow. */
#define LARGEST_SHAPE_EXPONENT 300
#define LARGEST_SHAPE 0x1p300

/* Fills c, d and boost, and says whether some shape is beyond LARGEST_SHAPE. */
static bool set_constants(const double *restrict alpha, size_t n, double *restrict c,
                          double *restrict d, double *restrict boost) {
    bool huge = false;
    for (size_t i = 0; i < n; i++) {
        double a = alpha[i], small = a < 1;
        d[i] = a + small - 1.0 / 3;
        boost[i] = small / BOOST_SCALE / a;
        huge |= a > LARGEST_SHAPE;
    }
    /* Past 1e100 a variate rounds to d whatever c is; the cap keeps powers of c normal. */
    for (size_t i = 0; i < n; i++) c[i] = 1 / sqrt(9 * (d[i] < 1e100 ? d[i] : 1e100));
    return huge;
}

static void scale_down(double *d, size_t width) {
    double largest = 0;
    for (size_t i = 0; i < width; i++) largest = d[i] > largest ? d[i] : largest;
    if (largest <= LARGEST_SHAPE) return;
    double scale = ldexp(1, LARGEST_SHAPE_EXPONENT - ilogb(largest));
    for (size_t i = 0; i < width; i++) d[i] *= scale;
}

/* Appends a row to the last block, or to a new one if it does not fit. */
static void add_row(hd_sampler *s, size_t width) {
    sampler_block *block = &s->blocks[s->n_blocks - 1];
    size_t begin = block->cells.end, filled = begin - block->cells.begin;
    if (filled && filled + width > BLOCK_CELLS) {
        block[1] = (sampler_block){{begin, begin}, block->end_wide, block->end_wide, 0, false};
        block++, s->n_blocks++, filled = 0;
    }
    block->cells.end += width;
    if (filled + width > s->longest_block) s->longest_block = filled + width;
    if (width > NARROW_WIDTH) {
        s->wide_rows[block->end_wide++] = (cell_range){begin, begin + width};
        return;
    }
    if (width > block->narrow_width) block->narrow_width = width;
    for (size_t before = 0, after = width - 1; before < width; before++, after--)
        s->neighbours[begin + before] = (uint8_t)(((1u << before) - 1) | ((1u << after) - 1) << 4);
}

hd_sampler *hd_sampler_new(const double *alpha, const hd_run *runs, size_t n_runs,
                           const hd_selection *selection) {
    size_t cells = 0, wide_rows = 0;
    for (const hd_run *run = runs; run < runs + n_runs; run++) {
        cells += (size_t)(run->rows * run->width);
        wide_rows += run->width > NARROW_WIDTH ? (size_t)run->rows : 0;
    }
    hd_sampler *s = calloc(1, sizeof *s);
    if (!s) return NULL;
    s->cells = cells;
    s->repeats = cells && cells < BLOCK_CELLS ? BLOCK_CELLS / cells : 1;
    size_t used = cells * s->repeats, room = (used + PADDING) / 8 * 8;
    /* Two neighbouring blocks hold more than BLOCK_CELLS between them. */
    s->blocks = calloc(2 * (used / BLOCK_CELLS + 1), sizeof *s->blocks);
    s->wide_rows = malloc((wide_rows * s->repeats + 1) * sizeof *s->wide_rows);
    s->neighbours = calloc(room, 1);
    s->c = aligned_alloc(64, 3 * room * sizeof(double));
    s->offsets = selection ? calloc(room, sizeof *s->offsets) : NULL;
    if (!s->blocks || !s->wide_rows || !s->neighbours || !s->c || (selection && !s->offsets)) {
        hd_sampler_free(s);
        return NULL;
    }
    s->d = s->c + room, s->boost = s->d + room;
    bool huge = set_constants(alpha, cells, s->c, s->d, s->boost);
    for (size_t i = cells; cells && i < room; i++)
        s->c[i] = s->c[i - cells], s->d[i] = s->d[i - cells], s->boost[i] = s->boost[i - cells];
    size_t ones = 0;
    for (size_t i = 0; i < cells; i++) ones += alpha[i] == 1;
    s->exponential = selection ? selection->all_ones : ones == cells;
    s->model_cells = selection ? selection->cells : cells;
    for (size_t i = 0; selection && i < used; i++)
        s->offsets[i] =
            i < cells ? (uint64_t)selection->positions[i] : s->offsets[i - cells] + s->model_cells;

    s->n_blocks = 1;
    for (size_t repeat = 0, begin = 0; repeat < s->repeats; repeat++)
        for (const hd_run *run = runs; run < runs + n_runs; run++)
            for (int64_t row = 0; row < run->rows; row++, begin += (size_t)run->width) {
                add_row(s, (size_t)run->width);
                if (huge) scale_down(s->d + begin, (size_t)run->width);
            }
    for (sampler_block *block = s->blocks; block < s->blocks + s->n_blocks; block++) {
        size_t small = 0, end = block->cells.end < cells ? block->cells.end : cells;
        for (size_t i = block->cells.begin; i < end; i++) small += alpha[i] < 1;
        block->boosted = small;
    }
    return s;
}

void hd_sampler_free(hd_sampler *s) {
    if (!s) return;
    free(s->blocks), free(s->wide_rows), free(s->neighbours), free(s->c), free(s->offsets), free(s);
}

size_t hd_sampler_blocks(const hd_sampler *s) { return s->n_blocks; }
