/* Sums for aligning dates, following places through them and grouping cues, as plain_sums.py documents. */

#pragma once

#include <stdlib.h>

#include "arrays.h"

enum { SHIFTS_AT_ONCE = 6 };

INLINE float total(const Lanes *lanes) {
    float sum = 0;
    for (int lane = 0; lane < LANES; lane++) sum += ((const float *)lanes)[lane];
    return sum;
}

#define LANES_AT(values) (*(const Lanes *)(values))

/* A few neighbouring shifts together, which share their loads of `fixed`. */
INLINE void correlate_some(const Array *fixed, const Array *moving, Index down, const Index *rights, float *out) {
    const Index cols = fixed->shape[1], whole = cols - cols % LANES;
    Lanes sums[SHIFTS_AT_ONCE];
    float rests[SHIFTS_AT_ONCE];
    for (int at = 0; at < SHIFTS_AT_ONCE; at++) sums[at] = (Lanes){0}, rests[at] = 0;
    for (Index r = 0; r < fixed->shape[0]; r++) {
        const float *one = row(fixed, r), *other = row(moving, r + down);
        for (Index c = 0; c < whole; c += LANES)
            for (int at = 0; at < SHIFTS_AT_ONCE; at++)
                sums[at] += LANES_AT(one + c) * LANES_AT(other + c + rights[at]);
        for (Index c = whole; c < cols; c++)
            for (int at = 0; at < SHIFTS_AT_ONCE; at++) rests[at] += one[c] * other[c + rights[at]];
    }
    for (int at = 0; at < SHIFTS_AT_ONCE; at++) out[rights[at]] = total(&sums[at]) + rests[at];
}

VECTORISED static void correlate(const Array *fixed, const Array *moving, const Array *out) {
    for (Index down = 0; down < out->shape[0]; down++)
        for (Index first = 0; first < out->shape[1]; first += SHIFTS_AT_ONCE) {
            Index rights[SHIFTS_AT_ONCE];
            for (int at = 0; at < SHIFTS_AT_ONCE; at++) rights[at] = smaller(first + at, out->shape[1] - 1);
            correlate_some(fixed, moving, down, rights, row(out, down));
        }
}

VECTORISED static void mean_products(const Array *one, const Array *other, const Array *out) {
    const Index rows = one->shape[0] / out->shape[0], cols = one->shape[1] / out->shape[1], whole = cols - cols % LANES;
    for (Index down = 0; down < out->shape[0]; down++)
        for (Index across = 0; across < out->shape[1]; across++) {
            Lanes sum = {0};
            float rest = 0;
            for (Index r = down * rows; r < (down + 1) * rows; r++) {
                const float *a = (float *)row(one, r) + across * cols, *b = (float *)row(other, r) + across * cols;
                for (Index c = 0; c < whole; c += LANES) sum += LANES_AT(a + c) * LANES_AT(b + c);
                for (Index c = whole; c < cols; c++) rest += a[c] * b[c];
            }
            ((float *)row(out, down))[across] = (total(&sum) + rest) / (float)(rows * cols);
        }
}

INLINE float sum_of(const float *values, Index count) {
    Lanes sum = {0};
    float rest = 0;
    for (Index c = 0; c + LANES <= count; c += LANES) sum += LANES_AT(values + c);
    for (Index c = count - count % LANES; c < count; c++) rest += values[c];
    return total(&sum) + rest;
}

/* `kept` has room for the rows of a square and one more, and is all 0. It holds the latest rows' logarithms, and
 * then each column's sum over them. */
VECTORISED static void sum_logs_down(Index reach, float dark, float lift, const Array *plane, const Array *state,
                                     const Array *points, const Array *out, float *kept) {
    const Index cols = state->shape[1], side = 2 * reach + 1;
    float *restrict columns = kept + side * cols, *near = row(out, 0), *around = row(out, 1);
    for (Index at = 0, r = 0; at < points->shape[0]; at++) {
        const int64_t *point = row(points, at);
        for (; r <= point[0] + reach; r++) {
            const float *values = row(plane, r);
            const uint8_t *states = row(state, r);
            float *restrict logs = kept + r % side * cols;
            for (Index c = 0; c < cols; c++) {
                const float log = quick_log((values[c] < dark ? 0 : values[c] - dark) + lift);
                const float counted = states[c] ? 0 : log;
                columns[c] += counted - logs[c];
                logs[c] = counted;
            }
        }
        near[at] = 0;
        for (Index beside = point[0] - 1; beside <= point[0] + 1; beside++)
            near[at] += sum_of(kept + beside % side * cols + point[1] - 1, 3);
        around[at] = sum_of(columns + point[1] - reach, side);
    }
}

/* Gives 0 for want of memory. */
static int sum_logs(Index reach, float dark, float lift, const Array *plane, const Array *state, const Array *points,
                    const Array *out) {
    float *kept = calloc((2 * reach + 2) * state->shape[1] + 1, sizeof *kept);
    const int fits = kept != NULL;
    if (fits) sum_logs_down(reach, dark, lift, plane, state, points, out, kept);
    free(kept);
    return fits;
}

/* Lowers each cluster's `least` cost, and moves its `nearest`, where merging with one of a strip of others is cheaper.
 * `others` has that strip's centres, axis by axis, and then the inverses of their sizes. */
VECTORISED static void seek_merges(const Array *centres, const float *sizes, Index first, const Lanes *others,
                                   float *least, int64_t *nearest) {
    const Index axes = centres->shape[0], count = centres->shape[1];
    for (Index one = 0; one < count; one++) {
        Lanes costs[STRIP_LANES];
        for (int i = 0; i < STRIP_LANES; i++) costs[i] = (Lanes){0};
        for (Index axis = 0; axis < axes; axis++) {
            const float own = ((const float *)row(centres, axis))[one];
            for (int i = 0; i < STRIP_LANES; i++) {
                const Lanes apart = others[axis * STRIP_LANES + i] - own;
                costs[i] += apart * apart;
            }
        }
        float cost[STRIP];
        int cheaper = 0;
        for (int i = 0; i < STRIP_LANES; i++)
            ((Lanes *)cost)[i] = costs[i] / (others[axes * STRIP_LANES + i] + 1 / sizes[one]);
        for (int i = 0; i < STRIP; i++) cheaper |= cost[i] < least[one];
        for (Index at = 0; cheaper && at < smaller(STRIP, count - first); at++)
            if (cost[at] < least[one] && first + at != one) least[one] = cost[at], nearest[one] = first + at;
    }
}

/* Gives 0 for want of memory. */
static int cheapest_merges(const Array *centres, const float *sizes, int64_t *nearest) {
    const Index axes = centres->shape[0], count = centres->shape[1];
    float *room = malloc((LINE_VALUES + (axes + 1) * STRIP + count) * sizeof *room);
    if (!room) return 0;
    float *others = at_a_cache_line(room), *least = others + (axes + 1) * STRIP;
    for (Index at = 0; at < count; at++) least[at] = INFINITY, nearest[at] = (at + 1) % count;
    for (Index first = 0; first < count; first += STRIP) {
        for (Index at = 0; at < STRIP; at++) {
            const Index other = smaller(first + at, count - 1);
            for (Index axis = 0; axis < axes; axis++) others[axis * STRIP + at] = ((float *)row(centres, axis))[other];
            others[axes * STRIP + at] = 1 / sizes[other];
        }
        seek_merges(centres, sizes, first, (const Lanes *)others, least, nearest);
    }
    free(room);
    return 1;
}
