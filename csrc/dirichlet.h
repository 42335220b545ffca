/* Dirichlet rows from Gamma variates.

   A shape a below 1 uses Gamma(a) = Gamma(a + 1) exp(e), e = log(U) / a. The row's largest e is
   taken off before exp, so that a row never underflows as a whole. */

/* The first n cells of a block. */
typedef struct {
    const hd_sampler *sampler;
    const sampler_block *block;
    size_t n;
} stretch;

/* Work arrays, one value a cell, with PADDING on both sides. */
typedef struct {
    double *gamma, *exponent, *weight, *total, *rest;
} workspace;

INLINE f64v combine(f64v a, f64v b, bool take_maximum) {
    return take_maximum ? maximum(a, b) : a + b;
}

/* Every lane walks its row from the left, so that the order of a sum never depends on the lane. */
INLINE void reduce_narrow_rows(const uint8_t *neighbours, const double *values, size_t n,
                               int width, bool take_maximum, double *restrict out) {
    for (size_t i = 0; i < n; i += LANES) {
        u64v near = load_widened(neighbours + i, 1);
        f64v result = take_maximum ? load(values + i) : splat(0);
        UNROLL for (int k = 1 - width; k < width; k++) {
            f64v with = combine(result, load(values + i + k), take_maximum);
            result = k ? choose(has_bit(near, k < 0 ? -k - 1 : k + 3), with, result) : with;
        }
        store(out + i, result);
    }
}

INLINE double reduce_wide_row(const double *values, size_t n, bool take_maximum) {
    f64v neutral = splat(take_maximum ? -INFINITY : 0), result = neutral;
    size_t i = 0;
    while (i + LANES <= n) { /* In two levels, which keeps a very long sum accurate. */
        f64v part = neutral;
        for (size_t end = smaller(n, i + 256 * LANES); i + LANES <= end; i += LANES)
            part = combine(part, load(values + i), take_maximum);
        result = combine(result, part, take_maximum);
    }
    static const double lanes[] = {0, 1, 2, 3, 4, 5, 6, 7};
    f64v last = choose(less(load(lanes), splat((double)(n - i))), load(values + i), neutral);
    return reduce_lanes(combine(result, last, take_maximum), take_maximum);
}

/* Gives each cell the sum or the maximum of its row. */
INLINE void reduce_rows(stretch s, const double *values, bool take_maximum, double *out) {
    size_t begin = s.block->cells.begin;
    const uint8_t *neighbours = s.sampler->neighbours + begin;
    switch (s.block->narrow_width) {
    case 0: break;
    case 1:
    case 2: reduce_narrow_rows(neighbours, values, s.n, 2, take_maximum, out); break;
    case 3: reduce_narrow_rows(neighbours, values, s.n, 3, take_maximum, out); break;
    case 4: reduce_narrow_rows(neighbours, values, s.n, 4, take_maximum, out); break;
    default: reduce_narrow_rows(neighbours, values, s.n, NARROW_WIDTH, take_maximum, out);
    }
    for (size_t w = s.block->first_wide; w < s.block->end_wide; w++) {
        cell_range row = s.sampler->wide_rows[w];
        size_t first = row.begin - begin, width = row.end - row.begin;
        if (first >= s.n) break;
        f64v result = splat(reduce_wide_row(values + first, width, take_maximum));
        size_t i = 0;
        for (; i + LANES < width; i += LANES) store(out + first + i, result);
        store_first(out + first + i, result, width - i);
    }
}

static void sum_rows(stretch s, const double *values, double *out) {
    reduce_rows(s, values, false, out);
}

/* Takes the row's largest off each exponent, and sets weight = HEADROOM gamma exp(exponent). */
APART void boost_weights(const double *restrict gamma, double *restrict exponents,
                          const double *restrict largest, size_t n, double *restrict weights) {
    FOR_VECTORS(i, n) {
        f64v exponent = (load(exponents + i) - load(largest + i)) * BOOST_SCALE;
        store(exponents + i, exponent);
        store(weights + i, load(gamma + i) * exp_times_headroom(exponent));
    }
}

/* A cell with most of its row gets log1p(-rest / total), which keeps its digits next to 0. */
static void write_logs(stretch s, workspace w, const double *weights, double *minor, double *out) {
    for (size_t i = 0; i < s.n; i += LANES) {
        f64v weight = load(weights + i);
        store(minor + i, choose(less(load(w.total + i), 2 * weight), splat(0), weight));
    }
    sum_rows(s, minor, w.rest);
    for (size_t i = 0; i < s.n; i += LANES) {
        f64v weight = load(weights + i), total = load(w.total + i), top = weight;
        f64v exponent = splat(0);
        mask major = less(total, 2 * weight);
        if (s.block->boosted) {
            top = choose(major, weight, load(w.gamma + i) * HEADROOM);
            exponent = choose(major, exponent, load(w.exponent + i));
        }
        f64v difference = choose(major, 0 - load(w.rest + i), top - total);
        store_first(out + i, log_ratio(top, total, difference) + exponent, smaller(LANES, s.n - i));
    }
}

static void draw_stretch(stretch s, random_stream *stream, uint64_t draw, workspace w,
                         double *minor, bool log, double *out) {
    size_t begin = s.block->cells.begin;
    for (size_t done = 0; done < s.n; done += BLOCK_CELLS) {
        size_t n = smaller(BLOCK_CELLS, s.n - done), cell = begin + done;
        if (s.sampler->offsets) stream->offsets = s.sampler->offsets + cell;
        seek(stream, draw, s.sampler->model_cells, s.sampler->offsets ? 0 : cell);
        if (s.sampler->exponential) draw_exponentials(stream, n, w.gamma + done);
        else draw_gammas(stream, s.sampler->c + cell, s.sampler->d + cell, n, w.gamma + done);
        if (s.block->boosted) draw_exponents(stream, s.sampler->boost + cell, n, w.exponent + done);
    }
    if (s.block->boosted) {
        reduce_rows(s, w.exponent, true, w.total);
        boost_weights(w.gamma, w.exponent, w.total, s.n, w.weight);
    }
    const double *weights = s.block->boosted ? w.weight : w.gamma;
    sum_rows(s, weights, w.total);
    if (log) {
        write_logs(s, w, weights, minor, out);
        return;
    }
    for (size_t i = 0; i < s.n; i += LANES)
        store_first(out + i, load(weights + i) / load(w.total + i), smaller(LANES, s.n - i));
}

static hd_status draw(const hd_sampler *sampler, uint64_t key, uint64_t first_draw, size_t n_draws,
                      size_t first_block, size_t end_block, bool log, double *out) {
    size_t room = (sampler->longest_block + 2 * PADDING) / 8 * 8;
    _Alignas(64) double on_stack[6 * (BLOCK_CELLS + 2 * PADDING) + PADDING];
    size_t bytes = (6 * room + PADDING) * sizeof(double);
    double *memory = bytes <= sizeof on_stack ? on_stack : aligned_alloc(64, bytes);
    if (!memory) return HD_NO_MEMORY;
    double *first = memory + PADDING, *minor = first + 5 * room;
    workspace w = {first, first + room, first + 2 * room, first + 3 * room, first + 4 * room};

    random_stream stream;
    set_key(&stream, key);
    for (size_t b = first_block; b < end_block; b++) {
        const sampler_block *block = &sampler->blocks[b];
        size_t begin = block->cells.begin, length = block->cells.end - begin;
        for (size_t i = 0; i < n_draws; i += sampler->repeats) {
            stretch s = {sampler, block, smaller(length, (n_draws - i) * sampler->cells)};
            draw_stretch(s, &stream, first_draw + i, w, minor, log,
                         out + i * sampler->cells + begin);
        }
    }
    if (memory != on_stack) free(memory);
    return HD_OK;
}
