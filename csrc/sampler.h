/* The plan of a Dirichlet sampler: sampler.c makes it and dirichlet.h runs it. */
#ifndef HD_SAMPLER_H
#define HD_SAMPLER_H

#include "interface.h"

/* Cells are drawn in blocks that stay in the first-level cache. A longer row is a block alone. */
#define BLOCK_CELLS 768
/* Rows up to this width are summed many at a time, from shifted copies of the block. */
#define NARROW_WIDTH 5
/* Room at the end of an array for one more stride of vectors and their shifted copies. */
#define PADDING 48
/* Keeps log(U) / shape finite for the smallest shapes. */
#define BOOST_SCALE 0x1p64

typedef struct {
    size_t begin, end;
} cell_range;

typedef struct {
    cell_range cells;
    size_t first_wide, end_wide; /* Its entries in wide_rows. */
    size_t narrow_width;         /* Of its widest narrow row; 0 if there is none. */
    bool boosted;                /* Some shape is below 1. */
} sampler_block;

struct hd_sampler {
    size_t cells;   /* In one draw. */
    size_t repeats; /* A small model is laid out several times, so that a block holds several draws. */
    size_t model_cells; /* More than `cells` for a selection. */
    bool exponential;   /* Every shape of the model is 1. */
    size_t n_blocks, longest_block;
    sampler_block *blocks;
    cell_range *wide_rows;
    /* For each cell: */
    double *c, *d;       /* Marsaglia and Tsang's constants. */
    double *boost;       /* 1 / (shape BOOST_SCALE) for a shape below 1, else 0. */
    uint8_t *neighbours; /* Bit k - 1: the cell k before is in this row. Bit k + 3: k after. */
    uint64_t *offsets;   /* Its position in the model; NULL unless this is a selection. */
};

#endif
