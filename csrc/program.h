/* Sum-product programs over the tables of many networks, with lanes across the networks.
   A slot holds one table cell for `width` networks. hdfast.h describes the steps. */

#define MOST_AXES 64
/* Networks go STRIDE at a time unless their slots would take more than this. */
#define WIDE_SLOT_BYTES (16 << 20)

typedef struct {
    int64_t size, a, b, out;
} loop_axis;

typedef struct {
    const hd_networks *in;
    const double *values; /* Of the first network in the slots. */
    size_t n;             /* Networks in the slots; spare lanes repeat the last. */
    double *slots, *out, *least;
} program_state;

/* log(1 + x) for x >= 0. */
INLINE f64v log_one_plus(f64v x) { return log_ratio(1 + x, splat(1), x); }

INLINE f64v log_of_sum(f64v a, f64v b) {
    f64v high = maximum(a, b), low = minimum(a, b);
    return choose(less(splat(-INFINITY), low), high + log_one_plus(exponential(low - high)), high);
}

INLINE f64v load_slot(const double *slot, size_t width) {
    return width == 1 ? splat(*slot) : load(slot);
}

INLINE void store_slot(double *slot, f64v v, size_t width) {
    if (width == 1) *slot = v[0];
    else store(slot, v);
}

INLINE void fill_slots(double *slots, size_t n, double value) {
    for (size_t i = 0; i < n; i++) slots[i] = value;
}

/* Steps every axis but the last, as an odometer does. False after the last position. */
INLINE bool advance(const loop_axis *axes, size_t n_axes, int64_t *position, loop_axis *at) {
    for (size_t k = n_axes - 1; k-- > 0;) {
        int64_t move = ++position[k] < axes[k].size ? 1 : 1 - axes[k].size;
        at->a += move * axes[k].a, at->b += move * axes[k].b, at->out += move * axes[k].out;
        if (move == 1) return true;
        position[k] = 0;
    }
    return false;
}

INLINE void read_cell(const program_state *s, int64_t cell, double *slot, size_t width, bool log) {
    for (size_t j = 0; j < width; j++) {
        slot[j] = s->values[(ptrdiff_t)smaller(j, s->n - 1) * s->in->stride + cell];
        KEEP_SCALAR;
    }
    if (log && !s->in->are_logs)
        for (size_t j = 0; j < width; j += LANES)
            store_slot(slot + j, log_or_minus_infinity(load_slot(slot + j, width)), width);
}

INLINE void add_product(const double *a, const double *b, double *out, size_t width, bool log) {
    UNROLL for (size_t j = 0; j < width; j += LANES) {
        f64v x = load_slot(a + j, width), y = load_slot(b + j, width), sum = load_slot(out + j, width);
        store_slot(out + j, log ? log_of_sum(sum, x + y) : mul_add(x, y, sum), width);
    }
}

INLINE void run_loops(const program_state *s, const int64_t *step, size_t width, bool log) {
    const loop_axis *axes = (const loop_axis *)(step + HD_STEP_WORDS);
    size_t n_axes = (size_t)step[1];
    loop_axis at = {0, step[2], step[3], step[4]}, inner = axes[n_axes - 1];
    int64_t position[MOST_AXES], w = (int64_t)width;
    for (size_t k = 0; k < n_axes; k++) position[k] = 0;
    if (step[0] == HD_MULTIPLY)
        fill_slots(s->slots + at.out * w, (size_t)step[5] * width, log ? -INFINITY : 0);
    do {
        for (int64_t i = 0; i < inner.size; i++) {
            int64_t a = at.a + i * inner.a, b = at.b + i * inner.b;
            double *out = s->slots + (at.out + i * inner.out) * w;
            if (step[0] == HD_READ) read_cell(s, a, out, width, log);
            else add_product(s->slots + a * w, s->slots + b * w, out, width, log);
        }
    } while (advance(axes, n_axes, position, &at));
}

/* Writes one row, divided by its sum, for the networks from j on that fit a vector. */
INLINE void write_row(const program_state *s, const double *row, size_t cells, size_t j,
                      size_t width, bool log, double *out, size_t out_cells) {
    f64v top = splat(-INFINITY), total = splat(0), ties = splat(-1), log_total = total;
    for (size_t i = 0; log && i < cells; i++) top = maximum(top, load_slot(row + i * width, width));
    for (size_t i = 0; i < cells; i++) {
        f64v x = load_slot(row + i * width, width);
        /* The largest term stays out of the sum, so that a log next to 0 keeps its digits. */
        if (log) ties += choose(less(x, top), splat(0), splat(1));
        total += log ? choose(less(x, top), exponential(x - top), splat(0)) : x;
    }
    if (log) log_total = log_one_plus(total + ties);
    size_t lanes = smaller(smaller(LANES, width), s->n - j);
    f64v size = log ? top : total;
    for (size_t lane = 0; lane < lanes; lane++)
        if (size[lane] < s->least[j + lane]) s->least[j + lane] = size[lane];
    for (size_t i = 0; i < cells; i++) {
        f64v x = load_slot(row + i * width, width);
        x = log ? x - top - log_total : x / total;
        if (log && !s->in->write_logs) x = exponential(x);
        double values[LANES];
        store(values, x);
        for (size_t lane = 0; lane < lanes; lane++) out[(j + lane) * out_cells + i] = values[lane];
    }
}

INLINE void run_steps(const hd_program *p, const program_state *s, size_t width, bool log) {
    fill_slots(s->slots, width, log ? 0 : 1);
    fill_slots(s->least, s->n, INFINITY);
    for (const int64_t *step = p->steps; step < p->steps + p->words; step += HD_STEP_WORDS + 4 * step[1]) {
        if (step[0] != HD_WRITE) {
            run_loops(s, step, width, log);
            continue;
        }
        size_t first = (size_t)step[2], row_cells = (size_t)step[3];
        for (size_t cell = 0; cell < (size_t)step[5]; cell += row_cells)
            for (size_t j = 0; j < s->n; j += LANES)
                write_row(s, s->slots + (first + cell) * width + j, row_cells, j, width, log,
                          s->out + (size_t)step[4] + cell, p->out_cells);
    }
}

static hd_status run_program(const hd_program *p, const hd_networks *in, size_t first, size_t end,
                             double *out, double *least) {
    bool wide = end - first > 2 && p->slots * STRIDE * sizeof(double) <= WIDE_SLOT_BYTES;
    size_t width = wide ? STRIDE : 1;
    double *slots = aligned_alloc(64, (p->slots * width + 7) / 8 * 64);
    if (!slots) return HD_NO_MEMORY;
    for (size_t j = first; j < end; j += width) {
        program_state s = {in,    in->values + (ptrdiff_t)j * in->stride, smaller(width, end - j),
                           slots, out + j * p->out_cells,                 least + j};
        if (wide && in->use_logs) run_steps(p, &s, STRIDE, true);
        else if (wide) run_steps(p, &s, STRIDE, false);
        else if (in->use_logs) run_steps(p, &s, 1, true);
        else run_steps(p, &s, 1, false);
    }
    free(slots);
    return HD_OK;
}
