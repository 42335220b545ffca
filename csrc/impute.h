/* Gibbs sweeps over the missing entries of some rows, with the tables integrated out.

   Given all other rows, a row follows the posterior mean network, and its holes are drawn jointly
   from that. Tables that touch no hole of a row are the same with or without it.

   Under a weak prior, rows that are alike hold each other in place. So each sweep also takes a
   block of them out and draws them back one by one, as a Metropolis-Hastings proposal. Its weight
   is the product of each row's probability of its observed entries, given those before it.

   The means are held as they are until some row underflows, and from then on as logs. */

typedef struct {
    row_problem problem;
    const hd_imputation *job;
    double *means, *scratch;
    size_t row; /* The one that the problem holds. */
} imputer;

APART void refresh_logs(const imputer *m, size_t first, size_t width) {
    double total = 0, *alpha = m->scratch;
    for (size_t x = 0; x < width; x++)
        total += alpha[x] = m->job->alpha[first + x] + m->job->counts[first + x];
    for (size_t x = 0; x < width; x += LANES) {
        size_t lanes = smaller(LANES, width - x);
        f64v shape = (f64v)load_first(alpha + x, lanes);
        f64v logs = total < 0x1p900
                        ? log_ratio(shape * 0x1p64, splat(total * 0x1p64), (shape - total) * 0x1p64)
                        : log_or_minus_infinity(shape / total);
        store_first(m->means + first + x, logs, lanes);
    }
}

INLINE void refresh_plain(const double *alpha, const double *counts, size_t width,
                          double *restrict means) {
    double total = 0;
    for (size_t x = 0; x < width; x++) {
        total += means[x] = alpha[x] + counts[x];
        KEEP_SCALAR; /* A vector load would wait for the count that has just been stored. */
    }
    for (size_t x = 0; x < width; x++) {
        means[x] /= total;
        KEEP_SCALAR;
    }
}

/* Sets the means of one Dirichlet row. */
INLINE void refresh_row(const imputer *m, size_t first, size_t width) {
    const double *alpha = m->job->alpha + first, *counts = m->job->counts + first;
    if (m->problem.are_logs) refresh_logs(m, first, width);
    else if (width == 2) refresh_plain(alpha, counts, 2, m->means + first);
    else if (width == 3) refresh_plain(alpha, counts, 3, m->means + first);
    else refresh_plain(alpha, counts, width, m->means + first);
}

static void refresh_all(const imputer *m) {
    const hd_model *model = m->problem.model;
    for (size_t v = 0; v < model->tables.n_columns; v++) {
        const int64_t *offset = model->tables.offsets + model->table_of[v];
        size_t width = model->tables.columns[v].states;
        for (size_t cell = (size_t)offset[0]; cell < (size_t)offset[1]; cell += width)
            refresh_row(m, cell, width);
    }
}

/* With `whole`, the total is that of all the row's observed entries. */
static hd_status solve_safely(imputer *m, bool whole) {
    row_problem *p = &m->problem;
    hd_status status = solve_row(p);
    if (!status && whole) join_untouched(p);
    if (status || !p->underflowed) return status;
    p->are_logs = true, refresh_all(m);
    return solve_safely(m, whole);
}

INLINE void count_in_table(imputer *m, int64_t v, double amount) {
    row_problem *p = &m->problem;
    if (p->variables[v].mark == p->marks) return;
    p->variables[v].mark = p->marks;
    size_t cell = (size_t)(table_cell(p, v, NULL) - p->values);
    m->job->counts[cell] += amount;
    refresh_row(m, cell - p->variables[v].code, states_of(p, v));
}

/* Adds the row, as its codes stand, to every table or to each that touches one of its holes. */
static void count_row(imputer *m, double amount, bool everywhere) {
    row_problem *p = &m->problem;
    const hd_model *model = p->model;
    p->marks++;
    for (size_t v = 0; everywhere && v < model->tables.n_columns; v++)
        count_in_table(m, (int64_t)v, amount);
    for (const int64_t *v = p->missing; v < p->missing + p->n_missing; v++) {
        count_in_table(m, *v, amount);
        for (int64_t k = model->child_starts[*v]; k < model->child_starts[*v + 1]; k++)
            count_in_table(m, model->children[k], amount);
    }
}

/* The state at u in (0, 1), among weights that are `step` apart. Never one of weight 0. */
INLINE uint32_t weighted_state(const double *weights, size_t step, size_t states, double u) {
    double total = 0, sum = 0;
    for (size_t x = 0; x < states; x++) total += weights[x * step];
    uint32_t state = 0;
    for (size_t x = 0; x + 1 < states; x++) state += (sum += weights[x * step]) < u * total;
    return state;
}

/* Draws the open holes from the last eliminated to the first, and then the barren ones. */
static void draw_holes(imputer *m, const random_stream *stream) {
    row_problem *p = &m->problem;
    double *uniforms = m->scratch, *weights = uniforms + p->n_missing + 2 * LANES;
    for (size_t i = 0; i < p->n_missing; i += 2 * LANES) {
        random_bits bits =
            philox(stream, splat_bits(0), FOR_ROWS(i / 2 + lane_numbers(), ROW_HOLES));
        f64v first = uniform(bits.first), second = uniform(bits.second);
        for (size_t lane = 0; lane < LANES; lane++)
            uniforms[i + 2 * lane] = first[lane], uniforms[i + 2 * lane + 1] = second[lane];
    }
    for (size_t i = p->n_open; i--;) {
        row_variable *x = &p->variables[p->open[i]];
        const double *cell = x->weights;
        for (const factor_axis *a = x->message->axes; a < x->message->axes + x->message->n_axes;
             a++)
            cell += a->stride * p->variables[a->variable].code;
        x->code = weighted_state(cell, x->given_cells, states_of(p, p->open[i]), *uniforms++);
    }
    for (const int64_t *v = p->missing; v < p->missing + p->n_missing; v++) {
        if (!p->variables[*v].barren) continue;
        size_t states = states_of(p, *v);
        const double *means = table_cell(p, *v, NULL);
        for (size_t i = 0; p->are_logs && i < states; i += LANES)
            store(weights + i,
                  exponential((f64v)load_first(means + i, smaller(LANES, states - i))));
        p->variables[*v].code =
            weighted_state(p->are_logs ? weights : means, 1, states, *uniforms++);
    }
}

/* Reads a row with its holes as they are filled. */
static hd_status recall_row(imputer *m, size_t row) {
    row_problem *p = &m->problem;
    bool changed = false;
    hd_status status = read_row(p, m->row = row, &changed);
    for (const int64_t *v = p->missing; !status && v < p->missing + p->n_missing; v++)
        p->variables[*v].code = code_at(m->job->filled[*v], row);
    size_t work = 64 * p->n_missing + 8 * p->model->tables.n_columns;
    return status ? status : must_stop(p->watch, work) ? HD_STOPPED : HD_OK;
}

static void store_holes(const imputer *m) {
    const row_problem *p = &m->problem;
    for (const int64_t *v = p->missing; v < p->missing + p->n_missing; v++) {
        hd_column out = m->job->filled[*v];
        uint32_t code = p->variables[*v].code;
        if (out.bytes == 1) ((uint8_t *)(uintptr_t)out.codes)[m->row] = (uint8_t)code;
        else ((uint16_t *)(uintptr_t)out.codes)[m->row] = (uint16_t)code;
    }
}

#define TRY(call)                                                                                  \
    do {                                                                                           \
        hd_status failure = (call);                                                                \
        if (failure) return failure;                                                               \
    } while (0)

static hd_status redraw_rows(imputer *m, random_stream *stream, size_t sweep, size_t n_rows) {
    for (size_t row = 0; row < n_rows; row++) {
        TRY(recall_row(m, row));
        count_row(m, -1, false);
        TRY(solve_safely(m, false));
        seek(stream, sweep, ROWS_OF_A_NETWORK, row);
        draw_holes(m, stream), count_row(m, 1, false), store_holes(m);
    }
    return HD_OK;
}

/* A block of 4 << k rows has probability 2^-(k + 1), so all lengths share the work equally. */
static hd_status redraw_block(imputer *m, random_stream *stream, size_t sweep, size_t n_rows) {
    row_problem *p = &m->problem;
    seek(stream, sweep, ROWS_OF_A_NETWORK, 2 * n_rows);
    random_bits bits = philox(stream, splat_bits(0), splat_bits(FOR_ROWS(0, ROW_HOLES)));
    size_t length = smaller((size_t)4 << __builtin_ctzll(bits.first[0] | 1 << 24), n_rows);
    const int64_t *rows = m->job->alike + (bits.first[0] >> 25) % (n_rows - length + 1);
    size_t n_holes = 0;
    double gain = -log(uniform(bits.second)[0]);
    for (size_t i = length; i--;) {
        TRY(recall_row(m, (size_t)rows[i]));
        count_row(m, -1, true);
        TRY(solve_safely(m, true));
        gain -= p->log_total + log(p->product), n_holes += p->n_missing;
    }
    uint16_t *before = malloc(n_holes * sizeof *before), *next = before;
    hd_status status = before ? HD_OK : HD_NO_MEMORY;
    for (size_t i = 0; !status && i < length && !(status = recall_row(m, (size_t)rows[i])); i++) {
        for (size_t k = 0; k < p->n_missing; k++)
            *next++ = (uint16_t)p->variables[p->missing[k]].code;
        if ((status = solve_safely(m, true))) break;
        gain += p->log_total + log(p->product);
        seek(stream, sweep, ROWS_OF_A_NETWORK, n_rows + i);
        draw_holes(m, stream), count_row(m, 1, true), store_holes(m);
    }
    next = before;
    for (size_t i = 0; !status && !(gain > 0) && i < length; i++) {
        if ((status = recall_row(m, (size_t)rows[i]))) break;
        count_row(m, -1, false);
        for (size_t k = 0; k < p->n_missing; k++) p->variables[p->missing[k]].code = *next++;
        count_row(m, 1, false), store_holes(m);
    }
    free(before);
    return status;
}

static hd_status impute(const hd_model *model, const hd_row_job *rows, const hd_hole_job *holes,
                        const hd_imputation *job, size_t *failed_row) {
    const hd_tables *t = &model->tables;
    size_t n = t->n_columns;
    imputer m = {.job = job, .means = malloc((size_t)t->offsets[n] * sizeof(double))};
    m.scratch = malloc((n + UINT16_MAX + 3 * LANES) * sizeof(double));
    bool ready = open_problem(&m.problem, model, holes, rows->watch) && m.means && m.scratch;
    hd_status status = ready ? HD_OK : HD_NO_MEMORY;
    m.problem.values = m.means;
    if (ready) refresh_all(&m);
    random_stream stream;
    set_key(&stream, rows->key);
    for (size_t sweep = rows->first_network; !status && sweep < rows->end_network; sweep++) {
        status = redraw_rows(&m, &stream, sweep, rows->n_rows);
        if (!status && rows->n_rows > 1) status = redraw_block(&m, &stream, sweep, rows->n_rows);
    }
    *failed_row = m.row;
    close_problem(&m.problem), free(m.means), free(m.scratch);
    return status;
}
