/* Gibbs sweeps over the missing entries of some rows, with the tables integrated out.

   Given all other rows, a row follows the posterior mean network, and its holes are drawn jointly
   from that. Tables that touch no hole of a row are the same with or without it. */

typedef struct {
    row_problem problem;
    const hd_imputation *job;
    double *logs, *scratch;
} imputer;

/* Sets the logs of the means of one Dirichlet row. */
static void refresh_row(const imputer *m, size_t first, size_t width) {
    double total = 0, *alpha = m->scratch;
    for (size_t x = 0; x < width; x++)
        total += alpha[x] = m->job->alpha[first + x] + m->job->counts[first + x];
    for (size_t x = 0; x < width; x += LANES) {
        size_t lanes = smaller(LANES, width - x);
        f64v shape = (f64v)load_first(alpha + x, lanes);
        f64v logs = total < 0x1p900 ? log_ratio(shape * 0x1p64, splat(total * 0x1p64), (shape - total) * 0x1p64)
                                    : log_or_minus_infinity(shape / total);
        store_first(m->logs + first + x, logs, lanes);
    }
}

INLINE void count_in_table(imputer *m, int64_t v, double amount) {
    row_problem *p = &m->problem;
    if (p->variables[v].mark == p->marks) return;
    p->variables[v].mark = p->marks;
    size_t cell = (size_t)(table_cell(p, v, NULL) - p->logs);
    m->job->counts[cell] += amount;
    refresh_row(m, cell - p->variables[v].code, states_of(p, v));
}

/* Adds the row, as its codes stand, to each table that touches one of its holes. */
static void count_row(imputer *m, double amount) {
    row_problem *p = &m->problem;
    const hd_model *model = p->model;
    p->marks++;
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
        random_bits bits = philox(stream, splat_bits(0), FOR_ROWS(i / 2 + lane_numbers(), ROW_HOLES));
        f64v first = uniform(bits.first), second = uniform(bits.second);
        for (size_t lane = 0; lane < LANES; lane++)
            uniforms[i + 2 * lane] = first[lane], uniforms[i + 2 * lane + 1] = second[lane];
    }
    for (size_t i = p->n_open; i--;) {
        row_variable *x = &p->variables[p->open[i]];
        const double *cell = x->weights;
        for (const factor_axis *a = x->message->axes; a < x->message->axes + x->message->n_axes; a++)
            cell += a->stride * p->variables[a->variable].code;
        x->code = weighted_state(cell, x->given_cells, states_of(p, p->open[i]), *uniforms++);
    }
    for (const int64_t *v = p->missing; v < p->missing + p->n_missing; v++) {
        if (!p->variables[*v].barren) continue;
        size_t states = states_of(p, *v);
        const double *logs = table_cell(p, *v, NULL);
        for (size_t i = 0; i < states; i += LANES)
            store(weights + i, exponential((f64v)load_first(logs + i, smaller(LANES, states - i))));
        p->variables[*v].code = weighted_state(weights, 1, states, *uniforms++);
    }
}

static hd_status impute_row(imputer *m, const random_stream *stream, size_t row) {
    row_problem *p = &m->problem;
    bool changed = false;
    hd_status status = read_row(p, row, &changed);
    if (status) return status;
    for (const int64_t *v = p->missing; v < p->missing + p->n_missing; v++)
        p->variables[*v].code = code_at(m->job->filled[*v], row);
    count_row(m, -1);
    if ((status = solve_row(p))) return status;
    draw_holes(m, stream);
    count_row(m, 1);
    for (const int64_t *v = p->missing; v < p->missing + p->n_missing; v++) {
        hd_column out = m->job->filled[*v];
        if (out.bytes == 1) ((uint8_t *)(uintptr_t)out.codes)[row] = (uint8_t)p->variables[*v].code;
        else ((uint16_t *)(uintptr_t)out.codes)[row] = (uint16_t)p->variables[*v].code;
    }
    return must_stop(p->watch, 64 * p->n_missing + p->model->tables.n_columns) ? HD_STOPPED : HD_OK;
}

static hd_status impute(const hd_model *model, const hd_row_job *rows, const hd_hole_job *holes,
                        const hd_imputation *job, size_t *failed_row) {
    const hd_tables *t = &model->tables;
    size_t n = t->n_columns;
    imputer m = {.job = job, .logs = malloc((size_t)t->offsets[n] * sizeof(double))};
    m.scratch = malloc((n + UINT16_MAX + 3 * LANES) * sizeof(double));
    bool ready = open_problem(&m.problem, model, holes, rows->watch) && m.logs && m.scratch;
    hd_status status = ready ? HD_OK : HD_NO_MEMORY;
    m.problem.logs = m.logs;
    for (size_t v = 0; ready && v < n; v++) {
        const int64_t *offset = t->offsets + model->table_of[v];
        for (size_t cell = (size_t)offset[0]; cell < (size_t)offset[1]; cell += t->columns[v].states)
            refresh_row(&m, cell, t->columns[v].states);
    }
    random_stream stream;
    set_key(&stream, rows->key);
    for (size_t sweep = rows->first_network; !status && sweep < rows->end_network; sweep++)
        for (size_t row = 0; !status && row < rows->n_rows; row++) {
            seek(&stream, sweep, ROWS_OF_A_NETWORK, *failed_row = row);
            status = impute_row(&m, &stream, row);
        }
    close_problem(&m.problem), free(m.logs), free(m.scratch);
    return status;
}
