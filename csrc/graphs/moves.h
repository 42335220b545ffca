/* Moves between chordal graphs.

   With S the common neighbours of u and v, their edge can go iff S is complete, and can come iff S
   separates them. Either way only the scores of S, S + u, S + v and S + u + v are involved. */
#include <math.h>

#include "../watch.h"
#include "scores.h"

/* A step is about this many of a watch's operations. */
#define STEP_OPERATIONS 32
/* A climb takes only gains beyond rounding, so that it ends. */
#define LEAST_GAIN 1e-7

typedef struct {
    hd_chain *chain;
    hd_graph *graph;
    /* A move's gain is in log prior + power log likelihood, less the handicap. A climb takes any
       move that gains, and a walk takes one with probability exp(gain). */
    double power, handicap;
    bool climbing;
} attempt;

INLINE uint64_t next_random(hd_chain *c) { return scrambled(c->random += 0x9e3779b97f4a7c15); }

INLINE double uniform(hd_chain *c) {
    return ((double)(int64_t)(next_random(c) >> 12) + 0.5) * 0x1p-52;
}

/* True with probability exp(gain). Most answers need no exp, as exp x < 1 / (1 - x + x^2 / 2). */
INLINE bool chance(hd_chain *c, double gain) {
    if (gain >= 0) return true;
    double u = uniform(c);
    return u * (1 - gain * (1 - gain / 2)) < 1 && u < exp(gain);
}

INLINE bool is_fixed(const hd_graph_prior *prior, size_t u, size_t v, size_t words) {
    return has(prior->required + u * words, v) | has(prior->forbidden + u * words, v);
}

INLINE void toggle(uint64_t *graph, size_t u, size_t v, size_t words) {
    flip(graph + u * words, v), flip(graph + v * words, u);
}

INLINE void find_common(const uint64_t *graph, size_t u, size_t v, uint64_t *common, size_t words) {
    common[0] = graph[u * words] & graph[v * words];
    for (size_t w = 1; w < words; w++) common[w] = graph[u * words + w] & graph[v * words + w];
}

INLINE bool separates(hd_chain *c, const uint64_t *graph, const uint64_t *common, size_t u,
                      size_t v, size_t words) {
    uint64_t seen[HD_MOST_WORDS], fresh[HD_MOST_WORDS], any;
    for (size_t w = 0; w < words; w++) {
        fresh[w] = graph[u * words + w] & ~common[w];
        seen[w] = common[w] | (uint64_t)(w == u / 64) << u % 64;
    }
    size_t visits = 0;
    do {
        uint64_t next[HD_MOST_WORDS], met = any = 0;
        for (size_t w = 0; w < words; w++)
            met |= fresh[w] & graph[v * words + w], seen[w] |= fresh[w], next[w] = 0;
        if (met) return c->work += visits * words / 96, false;
        FOR_MEMBERS(x, fresh, words) {
            for (size_t w = 0; w < words; w++) next[w] |= graph[x * words + w];
            visits++;
        }
        for (size_t w = 0; w < words; w++) any |= fresh[w] = next[w] & ~seen[w];
    } while (any);
    return c->work += visits * words / 96, true;
}

INLINE bool can_join(attempt a, const uint64_t *common, size_t u, size_t v, size_t words) {
    return size_of(common, words) + 2 <= a.chain->prior.largest_clique &&
           separates(a.chain, a.graph->neighbours, common, u, v, words);
}

/* What the edge adds to the log likelihood. */
INLINE double worth(hd_scores *scores, uint64_t *common, size_t u, size_t v, size_t words) {
    double neither = score_of(scores, common, words);
    double with_u = (flip(common, u), score_of(scores, common, words));
    double with_both = (flip(common, v), score_of(scores, common, words));
    double with_v = (flip(common, u), score_of(scores, common, words));
    flip(common, v);
    return (with_both - with_u) - (with_v - neither);
}

INLINE bool accepts(attempt a, double likelihood_gain, int more_edges) {
    double gain =
        a.power * likelihood_gain + more_edges * a.chain->prior.edge_log_odds - a.handicap;
    if (!(a.climbing ? gain > 0 : chance(a.chain, gain))) return false;
    a.graph->log_likelihood += likelihood_gain, a.graph->edges += more_edges;
    return true;
}

/* Adds or removes the edge u - v. */
INLINE bool try_toggle(attempt a, size_t u, size_t v, size_t words) {
    uint64_t *graph = a.graph->neighbours, common[HD_MOST_WORDS];
    if (is_fixed(&a.chain->prior, u, v, words)) return false;
    find_common(graph, u, v, common, words);
    int sign = has(graph + u * words, v) ? -1 : 1;
    if (sign < 0 ? !is_complete(graph, common, words) : !can_join(a, common, u, v, words))
        return false;
    if (!accepts(a, sign * worth(a.chain->scores, common, u, v, words), sign)) return false;
    return toggle(graph, u, v, words), true;
}

/* Turns the edge u - from into u - to. A strong edge can move so, though it could never just go. */
INLINE bool try_rewire(attempt a, size_t u, size_t from, size_t to, size_t words) {
    uint64_t *graph = a.graph->neighbours, before[HD_MOST_WORDS], after[HD_MOST_WORDS];
    const hd_graph_prior *prior = &a.chain->prior;
    if (has(graph + u * words, to) || is_fixed(prior, u, from, words) ||
        is_fixed(prior, u, to, words))
        return false;
    find_common(graph, u, from, before, words);
    if (!is_complete(graph, before, words)) return false;
    toggle(graph, u, from, words);
    find_common(graph, u, to, after, words);
    hd_scores *scores = a.chain->scores;
    bool moved =
        can_join(a, after, u, to, words) &&
        accepts(a, worth(scores, after, u, to, words) - worth(scores, before, u, from, words), 0);
    toggle(graph, u, moved ? to : from, words);
    return moved;
}

/* If two cliques hold the edge u - v and differ only in x and y, turns it into x - y.
   A walk draws u evenly and v among its neighbours, so the degrees enter its Hastings ratio. */
INLINE bool try_pivot(attempt a, size_t u, size_t v, size_t words) {
    uint64_t *graph = a.graph->neighbours, common[HD_MOST_WORDS], other[HD_MOST_WORDS];
    size_t ends[2], n_ends = 0;
    find_common(graph, u, v, common, words);
    FOR_MEMBERS(x, common, words) {
        for (size_t w = 0; w < words; w++) other[w] = common[w] & ~graph[x * words + w];
        size_t strangers = size_of(other, words) - 1;
        if (strangers > 1 || (strangers && n_ends == 2)) return false;
        if (strangers) ends[n_ends++] = x;
    }
    if (n_ends < 2) return false;
    size_t x = ends[0], y = ends[1];
    if (is_fixed(&a.chain->prior, u, v, words) || is_fixed(&a.chain->prior, x, y, words))
        return false;
    find_common(graph, x, y, other, words);
    if (!separates(a.chain, graph, other, x, y, words)) return false;
    if (!a.climbing) {
        double degree[4];
        for (size_t i = 0; i < 4; i++)
            degree[i] = (double)size_of(graph + (size_t[]){u, v, x, y}[i] * words, words);
        a.handicap +=
            log((1 / degree[0] + 1 / degree[1]) / (1 / (degree[2] + 1) + 1 / (degree[3] + 1)));
    }
    hd_scores *scores = a.chain->scores;
    if (!accepts(a, worth(scores, other, x, y, words) - worth(scores, common, u, v, words), 0))
        return false;
    return toggle(graph, x, y, words), toggle(graph, u, v, words), true;
}

/* Books some steps, and the counting that they took. */
static inline hd_status account(hd_chain *c, uint64_t steps) {
    uint64_t work = steps * (c->prior.words > 1 ? 3 : 1) + c->scores->work;
    c->steps += steps, c->work += work, c->scores->work = 0;
    if (c->scores->status) return c->scores->status;
    return must_stop(c->watch, STEP_OPERATIONS * work * c->prior.words) ? HD_STOPPED : HD_OK;
}
