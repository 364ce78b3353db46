/* The steps of the detector's views, as plain.py documents. stream.h uses them a row at a time. */

#pragma once

#include "arrays.h"

typedef struct {
    Index x_planes, y_planes;
    float lift;
    const float *mean, *weights;
    const Array *whitening;
} Ratio;

/* The sum of the squares of some rows of the whitened strip. Row r draws on planes `from` to `to` + r, since the
 * whitening is triangular. */
INLINE void sum_squares(const Array *whitening, Index first, Index count, Index from, Index to,
                        const Lanes (*restrict strip)[STRIP_LANES], float *restrict out) {
    Lanes sum[STRIP_LANES];
    for (int i = 0; i < STRIP_LANES; i++) sum[i] = (Lanes){0};
    for (Index r = 0; r < count; r++) {
        const float *weights = row(whitening, first + r);
        Lanes white[STRIP_LANES];
        for (int i = 0; i < STRIP_LANES; i++) white[i] = weights[from] * strip[from][i];
        for (Index plane = from + 1; plane <= to + r; plane++)
            for (int i = 0; i < STRIP_LANES; i++) white[i] += weights[plane] * strip[plane][i];
        for (int i = 0; i < STRIP_LANES; i++) sum[i] += white[i] * white[i];
    }
    for (int i = 0; i < STRIP_LANES; i++) ((Lanes *)out)[i] = sum[i];
}

/* Adds to `sum` the ratio of a strip of pixels, whose planes lie `pitch` values apart. */
INLINE void add_ratio(const Ratio *ratio, const float *pixels, Index pitch, float *restrict sum) {
    const Index x_planes = ratio->x_planes, y_planes = ratio->y_planes, planes = x_planes + y_planes;
    const float w_x = ratio->weights[0], w_y = ratio->weights[1], w_xy = ratio->weights[2];
    Lanes strip[MOST_PLANES][STRIP_LANES];
    float x[STRIP], y[STRIP], error[STRIP];
    for (Index plane = 0; plane < planes; plane++)
        for (int i = 0; i < STRIP_LANES; i++)
            strip[plane][i] = ((const Lanes *)(pixels + plane * pitch))[i] - ratio->mean[plane];
    const int cancels_x = ratio->lift == 0 && w_x + w_xy == 0; /* as in the Gaussian ratio */
    sum_squares(ratio->whitening, 0, cancels_x ? 0 : x_planes, 0, 0, strip, x);
    sum_squares(ratio->whitening, x_planes, y_planes, x_planes, x_planes, strip, y);
    sum_squares(ratio->whitening, planes, y_planes, 0, x_planes, strip, error);
    if (ratio->lift > 0) {
        const float scale = 1 / ratio->lift;
        for (int i = 0; i < STRIP; i++)
            sum[i] += w_x * quick_log(1 + scale * x[i]) + w_y * quick_log(1 + scale * y[i]) +
                      w_xy * quick_log(1 + scale * (x[i] + error[i])) + taint(x[i] + error[i]);
    } else {
        for (int i = 0; i < STRIP; i++) sum[i] += w_x * x[i] + w_y * y[i] + w_xy * (x[i] + error[i]);
    }
}

/* The rows have room for whole strips. */
VECTORISED static void add_ratios(const Ratio *ratio, const float *pixels, Index pitch, Index count, float *sum) {
    for (Index start = 0; start < count; start += STRIP) add_ratio(ratio, pixels + start, pitch, sum + start);
}

static void ratio(const Ratio *ratio, const Array *pixels, float *out) {
    const Index count = pixels->shape[1], rest = count % STRIP, whole = count - rest;
    float last[MOST_PLANES][STRIP] = {{0}}, last_sums[STRIP] = {0};
    memset(out, 0, count * sizeof *out);
    add_ratios(ratio, row(pixels, 0), pixels->stride[0] / (Index)sizeof *out, whole, out);
    for (Index plane = 0; plane < pixels->shape[0]; plane++)
        memcpy(last[plane], (float *)row(pixels, plane) + whole, rest * sizeof *out);
    add_ratios(ratio, last[0], STRIP, rest, last_sums);
    memcpy(out + whole, last_sums, rest * sizeof *out);
}

VECTORISED static void logarithm(float dark, float lift, const float *values, float *out, Index count) {
    for (Index i = 0; i < count; i++) {
        float above = values[i] - dark;
        out[i] = quick_log((above < 0 ? 0 : above) + lift) + taint(above);
    }
}

/* The row of a plane of half the size that shares with row r / 2 in making row r. */
INLINE Index further_row(Index r, Index half_rows) {
    const Index own = r / 2;
    return r % 2 ? own + (own < half_rows - 1) : own - (own > 0);
}

/* A row of `2 * half` values, less the enlargement of two rows of `half`. `line` has room for `half + 2`. */
static void row_less_enlarged(const float *values, const float *nearer, const float *further, Index half,
                              float *restrict line, float *out) {
    for (Index c = 0; c < half; c++) line[c + 1] = 0.75f * nearer[c] + 0.25f * further[c];
    line[0] = line[1];
    line[half + 1] = line[half];
    for (Index c = 0; c < half; c++) {
        float left = values[2 * c] - (0.75f * line[c + 1] + 0.25f * line[c]);
        float right = values[2 * c + 1] - (0.75f * line[c + 1] + 0.25f * line[c + 2]);
        out[2 * c] = left;
        out[2 * c + 1] = right;
    }
}

static void less_enlarged(const Array *plane, const Array *half, const Array *out, float *line) {
    const Index rows = half->shape[0], cols = half->shape[1];
    for (Index r = 0; r < 2 * rows; r++)
        row_less_enlarged(row(plane, r), row(half, r / 2), row(half, further_row(r, rows)), cols, line, row(out, r));
}

static void row_variance(const float *upper, const float *lower, Index cells, float *restrict out) {
    for (Index i = 0; i < cells; i++) {
        float a = upper[2 * i], b = upper[2 * i + 1], c = lower[2 * i], d = lower[2 * i + 1];
        float mean = 0.25f * ((a + b) + (c + d));
        a -= mean, b -= mean, c -= mean, d -= mean;
        out[i] = 0.25f * ((a * a + b * b) + (c * c + d * d));
    }
}

static void cell_variance(const Array *plane, const Array *out) {
    for (Index r = 0; r < out->shape[0]; r++)
        row_variance(row(plane, 2 * r), row(plane, 2 * r + 1), out->shape[1], row(out, r));
}
