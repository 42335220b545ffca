/* Metropolis-Hastings on chordal graphs, with parallel tempering. */
#include <math.h>

#include "moves.h"

/* Steps between looks at the limits. */
#define STRETCH 64

/* Even to within n / 2^32. */
INLINE size_t below(uint64_t bits, size_t n) { return (size_t)((bits & UINT32_MAX) * n >> 32); }

INLINE double log_posterior(const hd_chain *c, const hd_graph *g) {
    return g->log_likelihood + (double)g->edges * c->prior.edge_log_odds;
}

INLINE size_t member_at(const uint64_t *set, size_t rank) {
    size_t w = 0;
    for (size_t size; rank >= (size = size_of(set + w, 1)); w++) rank -= size;
    uint64_t rest = set[w];
    while (rank--) rest &= rest - 1;
    return 64 * w + (size_t)__builtin_ctzll(rest);
}

/* Half the steps toggle a pair, three in eight rewire an edge and one in eight pivots one. */
INLINE bool step(attempt a, size_t words) {
    size_t n = a.chain->prior.n_variables;
    uint64_t first = next_random(a.chain), second = next_random(a.chain);
    size_t u = below(first, n), other = below(first >> 32, n - 1), kind = second >> 61;
    other += other >= u;
    if (kind < 4) return try_toggle(a, u, other, words);
    const uint64_t *near = a.graph->neighbours + u * words;
    size_t degree = size_of(near, words);
    if (!degree) return false;
    size_t v = member_at(near, below(second, degree));
    return kind < 7 ? try_rewire(a, u, v, other, words) : try_pivot(a, u, v, words);
}

INLINE void take_steps(hd_chain *c, hd_graph *g, double power, uint64_t steps, size_t words) {
    for (uint64_t i = 0; i < steps; i++) {
        if (!step((attempt){c, g, power, 0, false}, words)) continue;
        if (log_posterior(c, g) <= log_posterior(c, &c->best) + LEAST_GAIN) continue;
        memcpy(c->best.neighbours, g->neighbours, c->prior.n_variables * words * sizeof(uint64_t));
        c->best.log_likelihood = g->log_likelihood, c->best.edges = g->edges;
    }
}

static void weigh(hd_chain *c, hd_graph *g, uint64_t *parents) {
    size_t order[64 * HD_MOST_WORDS], n = c->prior.n_variables, words = c->prior.words;
    g->edges = (int64_t)size_of(g->neighbours, n * words) / 2, g->log_likelihood = 0;
    search(g->neighbours, n, words, parents, order);
    for (size_t v = 0; v < n; v++, parents += words) {
        double of_parents = score_of(c->scores, parents, words);
        flip(parents, v);
        g->log_likelihood += score_of(c->scores, parents, words) - of_parents;
    }
    c->work += n * (n + 32) / 32;
}

hd_status hd_chain_weigh(hd_chain *c, uint64_t *scratch) {
    size_t n = c->prior.n_variables, words = c->prior.words, bytes = (pair_number(0, n) + 7) / 8;
    hd_landmarks *l = &c->landmarks;
    hd_graph landmark = {scratch + n * words, 0, 0};
    double top = -INFINITY, total = 0;
    weigh(c, &c->best, scratch);
    for (size_t i = 0; i < c->n_levels; i++) weigh(c, &c->levels[i], scratch);
    for (size_t i = 0; i < l->count; i++) {
        unpack(l->packed + i * bytes, n, words, landmark.neighbours);
        weigh(c, &landmark, scratch);
        l->log_likelihoods[i] = landmark.log_likelihood;
        top = fmax(top, l->cumulative_weights[i] = log_posterior(c, &landmark));
    }
    for (size_t i = 0; i < l->count; i++)
        l->cumulative_weights[i] = total += exp(l->cumulative_weights[i] - top);
    return account(c, 0);
}

hd_status hd_chain_walk(hd_chain *c, size_t level, double power, uint64_t steps, uint64_t work) {
    hd_status status = HD_OK;
    uint64_t work_before = c->work;
    for (uint64_t n; !status && steps && c->work - work_before < work; steps -= n) {
        n = steps < STRETCH ? steps : STRETCH;
        if (c->prior.words == 1) take_steps(c, &c->levels[level], power, n, 1);
        else take_steps(c, &c->levels[level], power, n, c->prior.words);
        status = account(c, n);
    }
    return status;
}

/* Even and odd pairs take turns, so that a graph tends to keep its direction along the levels. */
static void offer_swaps(hd_chain *c) {
    for (size_t i = c->sweeps++ % 2; i + 1 < c->n_levels; i += 2) {
        hd_graph cold = c->levels[i], hot = c->levels[i + 1];
        double gain =
            (c->powers[i] - c->powers[i + 1]) * (hot.log_likelihood - cold.log_likelihood);
        if (chance(c, gain)) c->levels[i] = hot, c->levels[i + 1] = cold;
    }
}

static bool is_landmark(const hd_landmarks *l, const uint8_t *packed, size_t bytes) {
    size_t first = 0;
    for (size_t n = l->count; n > 1; n -= n / 2)
        first += memcmp(l->packed + (first + n / 2) * bytes, packed, bytes) <= 0 ? n / 2 : 0;
    return l->count && !memcmp(l->packed + first * bytes, packed, bytes);
}

static void jump(hd_chain *c, size_t bytes) {
    const hd_landmarks *l = &c->landmarks;
    double u = uniform(c) * l->cumulative_weights[l->count - 1];
    size_t chosen = 0, words = c->prior.words;
    for (size_t n = l->count; n > 1; n -= n / 2)
        chosen += l->cumulative_weights[chosen + n / 2 - 1] <= u ? n / 2 : 0;
    hd_graph *g = c->levels;
    unpack(l->packed + chosen * bytes, c->prior.n_variables, words, g->neighbours);
    g->log_likelihood = l->log_likelihoods[chosen];
    g->edges = (int64_t)size_of(g->neighbours, c->prior.n_variables * words) / 2;
}

hd_status hd_chain_sweep(hd_chain *c, const hd_record *r) {
    size_t words = c->prior.words;
    for (size_t sweep = 0; sweep < r->sweeps; sweep++) {
        for (size_t i = 0; i < c->n_levels; i++) {
            hd_status status = hd_chain_walk(c, i, c->powers[i], r->steps_each, UINT64_MAX);
            if (status) return status;
        }
        offer_swaps(c);
        /* A record is written over until its last sweep. */
        const hd_graph *g = c->levels;
        size_t record = sweep / r->thin;
        uint8_t *packed = memset(r->packed + record * r->packed_bytes, 0, r->packed_bytes);
        r->log_likelihoods[record] = g->log_likelihood, r->edges[record] = g->edges;
        for (size_t u = 0; u < c->prior.n_variables; u++)
            FOR_MEMBERS(v, g->neighbours + u * words, words) {
                if (v > u) break;
                size_t pair = pair_number(v, u);
                r->edge_counts[pair]++, packed[pair / 8] |= (uint8_t)(1 << pair % 8);
            }
        if (is_landmark(&c->landmarks, packed, r->packed_bytes)) jump(c, r->packed_bytes);
    }
    return HD_OK;
}
