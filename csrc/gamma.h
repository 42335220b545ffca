/* Gamma variates of shape at least 1, by exact rejection.

   Marsaglia and Tsang (2000): with d = shape - 1/3, c = 1/sqrt(9d) and t = cx, d (1 + t)^3 is
   Gamma when x has density exp g(x), where g(x) = 3d (log(1 + t) - t - t^2 - t^3/3) <= -x^2/2.
   They draw a normal and thin it. A ziggurat over exp(-x^2/2) covers exp g too, so here one
   point under the ziggurat is tested against exp g directly: one rejection step, not two. */

/* The abscissa of a point under the ziggurat. Its height is drawn only if it matters. */
typedef struct {
    f64v width, inner, x; /* The layer is under exp g wherever -2 g(x) < inner. */
} proposal;

#define LAYER_OF(bits) ((bits) & (ZIGGURAT_LAYERS - 1))

INLINE proposal propose(u64v bits, u64v layer_entry) {
    f64v width = (f64v)(layer_entry & 0xffffffff00000000);
    return (proposal){width, (f64v)(layer_entry << 32), width * signed_uniform(bits)};
}

/* -2g = x^2 + (xt)^2 F(t) / 6, where F(t), the integral of 4 s^3 / (1 + ts) over 0 < s < 1, is at
   most 1 / (1 + min(t, 3t/4)). This settles all but 0.5% of the points that will be accepted. */
INLINE mask surely_accepted(proposal p, f64v c) {
    f64v t = c * p.x, xt = p.x * t;
    f64v denominator = maximum(mul_add(minimum(t, 0.75 * t), splat(6), splat(6)), splat(0));
    return less(xt * xt, mul_add(-p.x, p.x, p.inner) * denominator);
}

/* g(x) for t > -1. Near t = 0 the logarithm is expanded, so that nothing cancels at large d. */
INLINE f64v log_density(f64v t, f64v c) {
    f64v s = t / (2 + t), s_squared = s * s;
    f64v log1p_minus_t = choose(less(s_squared, splat(0.04)),
                                s * mul_add(s_squared, atanh_tail(s_squared), -t),
                                logarithm(1 + t) - t);
    return (log1p_minus_t - t * t * mul_add(t, splat(1.0 / 3), splat(1))) / (3 * c * c);
}

/* Draws the height and decides. The base layer's overhang stands for an exponential tail of the
   same area, and a point in it is moved there. */
INLINE mask accepted(proposal *p, f64v bottom, f64v top, f64v c, u64v height_bits) {
    f64v y = mul_add(uniform(height_bits), top - bottom, bottom), size = absolute(p->x);
    mask in_tail = less(bottom, splat(ZIGGURAT_HEIGHT[1])) & less(splat(ZIGGURAT_EDGE), size);
    if (mask_bits(in_tail)) {
        f64v overhang = p->width - ZIGGURAT_EDGE;
        f64v decay = choose(in_tail, (p->width - size) / overhang, splat(1));
        f64v far = ZIGGURAT_EDGE - overhang * logarithm(decay);
        p->x = choose(in_tail, choose(less(p->x, splat(0)), -far, far), p->x);
        y *= decay;
    }
    f64v t = c * p->x;
    mask possible = less(splat(-1), t);
    return possible & less(logarithm(y), log_density(choose(possible, t, splat(0)), c));
}

INLINE f64v cubed_root(f64v x, f64v c) {
    f64v root = mul_add(c, x, splat(1));
    return root * root * root;
}

/* The cells that the quick test left open, each with the bits of its proposal. */
typedef struct {
    _Alignas(64) uint64_t cell[BLOCK_CELLS + LANES], bits[BLOCK_CELLS + LANES];
    size_t n;
} open_cells;

#define BATCH 64 /* One word has a bit for each cell of a batch. */

INLINE uint64_t undecided(uint64_t decided, size_t n) { return ~decided & UINT64_MAX >> (64 - n); }

/* Decides n <= BATCH open cells from `first` on. A rejected cell gets a new proposal, and goes
   back on the list at `*left` if the quick test leaves that open too. */
INLINE void retry(const random_stream *stream, uint64_t purpose, const double *c, const double *d,
                  open_cells *open, size_t first, size_t n, size_t *left, double *gamma) {
    _Alignas(64) uint64_t height_bits[BATCH], next_bits[BATCH], entry[BATCH], next_entry[BATCH];
    _Alignas(64) double bottom[BATCH], top[BATCH], cell_c[BATCH], cube[BATCH];
    const uint64_t *cell = open->cell + first, *bits = open->bits + first;
    for (size_t i = 0; stream->offsets && i < (n + LANES - 1) / LANES * LANES; i++) {
        entry[i] = stream->offsets[cell[i]];
        KEEP_SCALAR;
    }
    for (size_t i = 0; i < n; i += LANES) {
        u64v offset = load_bits((stream->offsets ? entry : cell) + i);
        random_bits fresh = philox(stream, offset, splat_bits(purpose));
        store_bits(height_bits + i, fresh.first), store_bits(next_bits + i, fresh.second);
    }
    for (size_t i = 0; i < (n + LANES - 1) / LANES * LANES; i++) {
        size_t layer = LAYER_OF(bits[i]);
        entry[i] = ZIGGURAT_LAYER[layer], next_entry[i] = ZIGGURAT_LAYER[LAYER_OF(next_bits[i])];
        bottom[i] = ZIGGURAT_HEIGHT[layer], top[i] = ZIGGURAT_HEIGHT[layer + 1];
        cell_c[i] = c[cell[i]];
        KEEP_SCALAR;
    }
    uint64_t decided = 0;
    for (size_t i = 0; i < n; i += LANES) {
        f64v c_i = load(cell_c + i);
        proposal now = propose(load_bits(bits + i), load_bits(entry + i));
        proposal next = propose(load_bits(next_bits + i), load_bits(next_entry + i));
        mask keep =
            accepted(&now, load(bottom + i), load(top + i), c_i, load_bits(height_bits + i));
        store(cube + i, cubed_root(choose(keep, now.x, next.x), c_i));
        decided |= (uint64_t)mask_bits(keep | surely_accepted(next, c_i)) << i;
    }
    for (size_t i = 0; i < n; i++) {
        gamma[cell[i]] = d[cell[i]] * cube[i];
        KEEP_SCALAR;
    }
    for (uint64_t rest = undecided(decided, n); rest; rest &= rest - 1, ++*left) {
        int i = __builtin_ctzll(rest);
        open->cell[*left] = cell[i], open->bits[*left] = next_bits[i];
    }
}

APART void settle(const random_stream *stream, const double *c, const double *d, open_cells *open,
                  double *gamma) {
    for (uint64_t purpose = FIRST_RETRY; open->n; purpose++) {
        size_t left = 0;
        store_bits(open->cell + open->n, splat_bits(0));
        store_bits(open->bits + open->n, splat_bits(1));
        for (size_t i = 0; i < open->n; i += BATCH)
            retry(stream, purpose, c, d, open, i, smaller(BATCH, open->n - i), &left, gamma);
        open->n = left;
    }
}

/* n <= BLOCK_CELLS variates from the stream's position on. Reads and writes whole strides. */
APART void draw_gammas(const random_stream *stream, const double *restrict c,
                       const double *restrict d, size_t n, double *restrict gamma) {
    _Alignas(64) uint64_t room[WORDS_ROOM], entry[BLOCK_CELLS], decided[BLOCK_CELLS / BATCH];
    const uint64_t *bits = random_words(stream, FIRST_PROPOSAL, n, room);
    FOR_VECTORS(i, n) {
        UNROLL for (size_t lane = 0; lane < LANES; lane++) {
            entry[i + lane] = ZIGGURAT_LAYER[LAYER_OF(bits[i + lane])];
            KEEP_SCALAR;
        }
    }
    for (size_t first = 0; first < n; first += BATCH) {
        uint64_t batch = 0;
        FOR_VECTORS(j, smaller(BATCH, n - first)) {
            size_t i = first + j;
            proposal p = propose(load_bits(bits + i), load_bits(entry + i));
            store(gamma + i, load(d + i) * cubed_root(p.x, load(c + i)));
            batch |= (uint64_t)mask_bits(surely_accepted(p, load(c + i))) << j;
        }
        decided[first / BATCH] = batch;
    }
    open_cells open;
    size_t n_open = 0;
    for (size_t first = 0; first < n; first += BATCH) {
        uint64_t rest = undecided(decided[first / BATCH], smaller(BATCH, n - first));
        for (; rest; rest &= rest - 1, n_open++) {
            size_t cell = first + (size_t)__builtin_ctzll(rest);
            open.cell[n_open] = cell, open.bits[n_open] = bits[cell];
        }
    }
    open.n = n_open;
    settle(stream, c, d, &open, gamma);
}

/* log(U) boost for n <= BLOCK_CELLS cells, with U uniform. Reads and writes whole strides. */
APART void draw_exponents(const random_stream *stream, const double *restrict boost, size_t n,
                          double *restrict exponents) {
    _Alignas(64) uint64_t room[WORDS_ROOM];
    const uint64_t *bits = random_words(stream, BOOST, n, room);
    FOR_VECTORS(i, n)
        store(exponents + i, logarithm(uniform(load_bits(bits + i))) * load(boost + i));
}

/* Variates of shape 1, the flat prior's, need no rejection. */
APART void draw_exponentials(const random_stream *stream, size_t n, double *restrict gamma) {
    _Alignas(64) uint64_t room[WORDS_ROOM];
    const uint64_t *bits = random_words(stream, FIRST_PROPOSAL, n, room);
    FOR_VECTORS(i, n) store(gamma + i, -logarithm(uniform(load_bits(bits + i))));
}
