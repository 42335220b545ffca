/* The posterior over chordal graphs: scores of sets of variables, enumeration and Markov chains.

   A set of variables is a bit set of `words` words, and a graph has one such set of neighbours for
   each variable. A packed graph has one bit for each pair: u < v is bit v (v - 1) / 2 + u. */
#ifndef HD_GRAPHS_H
#define HD_GRAPHS_H

#include "../interface.h"

enum { HD_MOST_WORDS = 16, HD_MOST_ENUMERATED = 8 };

/* ---- The log marginal likelihood of some columns, with an even prior on their cells ---- */

typedef struct hd_scores hd_scores;

/* The columns, whose codes must be states, and the weights are kept. `weights` may be NULL. The
   cache takes at most `cache_bytes`. NULL if memory runs out. */
hd_scores *hd_scores_new(const hd_kernels *kernels, const hd_tables *columns, const double *weights,
                         size_t n_rows, double ess, size_t cache_bytes);
void hd_scores_free(hd_scores *scores);
/* Call this after the codes change. */
void hd_scores_forget(hd_scores *scores);
double hd_score(hd_scores *scores, const uint64_t *set);
/* After a failure, scores mean nothing. */
hd_status hd_scores_status(const hd_scores *scores);

/* ---- The prior over graphs ---- */

typedef struct {
    size_t n_variables, words, largest_clique;
    const uint64_t *required, *forbidden; /* Graphs. */
    double edge_log_odds;
} hd_graph_prior;

/* Writes each graph that the prior allows, packed, and its log prior plus log marginal likelihood.
   `scores` has that of every set. Only graphs whose first four variables are joined as the packed
   `part` says are listed. Returns their number. */
size_t hd_enumerate(const hd_graph_prior *prior, const double *scores, uint32_t part,
                    uint32_t *graphs, double *log_weights);

/* Each variable's parents in a moral DAG of a packed chordal graph. */
void hd_moral_parents(const uint8_t *packed, size_t n_variables, size_t words, uint64_t *parents);

/* ---- Chains ---- */

typedef struct {
    uint64_t *neighbours;
    double log_likelihood;
    int64_t edges;
} hd_graph;

/* Packed graphs that are known to be good, in the order of memcmp. While a chain is at one of them
   it may be redrawn among them all, which crosses any barrier between them. */
typedef struct {
    size_t count;
    const uint8_t *packed;
    double *log_likelihoods, *cumulative_weights;
} hd_landmarks;

/* Level i has the likelihood raised to powers[i], and powers[0] is 1. */
typedef struct {
    hd_graph_prior prior;
    hd_scores *scores;
    hd_graph *levels, best;
    hd_landmarks landmarks;
    const double *powers;
    size_t n_levels;
    uint64_t random, sweeps;
    uint64_t steps, work; /* So far. Work is in steps, and includes counting. */
    hd_watch *watch;
} hd_chain;

/* What level 0 does during some sweeps. The last three get a value every `thin` sweeps. */
typedef struct {
    size_t sweeps, steps_each, thin, packed_bytes;
    uint32_t *edge_counts; /* Is added to. */
    uint8_t *packed;
    double *log_likelihoods;
    int64_t *edges;
} hd_record;

/* Scores all the chain's graphs and landmarks, as is needed at first and when any of those or the
   data change. `scratch` has room for two graphs. */
hd_status hd_chain_weigh(hd_chain *chain, uint64_t *scratch);
/* Metropolis-Hastings steps on one level, until either limit. */
hd_status hd_chain_walk(hd_chain *chain, size_t level, double power, uint64_t steps, uint64_t work);
/* A sweep walks every level, offers neighbouring levels each other's graphs, and lets level 0 jump
   between landmarks. */
hd_status hd_chain_sweep(hd_chain *chain, const hd_record *record);
/* Makes moves that improve `best` until there is none, or the work is spent. */
hd_status hd_chain_polish(hd_chain *chain, uint64_t work);
/* Joins up each set of variables that improves `best` so, from sets of three upward, until the work
   is spent. This finds interactions of which no part shows. */
hd_status hd_chain_try_cliques(hd_chain *chain, uint64_t work);

#endif
