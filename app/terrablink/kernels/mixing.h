/* Mixing the planes of pixels, as plain.py documents. */

#pragma once

#include "arrays.h"

enum { LONGEST_RUN = 512 };
enum { MIXED_AT_ONCE = 4, MIXED_WIDTH = 16, MIXED_STRIP = 64 };

/* A few rows of the matrix times a few columns of the strip: as many as there are registers for. */
INLINE void mix_block(const float *const *weights, const float *offsets, Index planes, const float *restrict strip,
                      float *restrict results) {
    float a[MIXED_WIDTH], b[MIXED_WIDTH], c[MIXED_WIDTH], d[MIXED_WIDTH];
    for (int i = 0; i < MIXED_WIDTH; i++) a[i] = offsets[0], b[i] = offsets[1], c[i] = offsets[2], d[i] = offsets[3];
    for (Index plane = 0; plane < planes; plane++) {
        const float wa = weights[0][plane], wb = weights[1][plane], wc = weights[2][plane], wd = weights[3][plane];
        const float *values = strip + plane * MIXED_STRIP;
#pragma GCC unroll 2 /* or it is unrolled whole, and then not vectorised */
        for (int i = 0; i < MIXED_WIDTH; i++)
            a[i] += wa * values[i], b[i] += wb * values[i], c[i] += wc * values[i], d[i] += wd * values[i];
    }
    for (int i = 0; i < MIXED_WIDTH; i++) {
        results[i] = a[i], results[MIXED_STRIP + i] = b[i];
        results[2 * MIXED_STRIP + i] = c[i], results[3 * MIXED_STRIP + i] = d[i];
    }
}

INLINE void copy_strip(float *to, const float *from, Index length) {
    if (length == MIXED_STRIP)
        memcpy(to, from, MIXED_STRIP * sizeof *to);
    else
        memcpy(to, from, length * sizeof *to);
}

VECTORISED static void mix(const Array *matrix, const float *offset, const Array *planes, const Array *out) {
    const Index count = planes->shape[0], mixes = out->shape[0], cols = out->shape[2];
    float strip[MOST_PLANES * MIXED_STRIP], results[MIXED_AT_ONCE * MIXED_STRIP];
    memset(strip, 0, count * MIXED_STRIP * sizeof *strip);
    for (Index r = 0; r < out->shape[1]; r++)
        for (Index start = 0; start < cols; start += MIXED_STRIP) {
            const Index length = cols - start < MIXED_STRIP ? cols - start : MIXED_STRIP;
            for (Index plane = 0; plane < count; plane++)
                copy_strip(strip + plane * MIXED_STRIP, (float *)row_of(planes, plane, r) + start, length);
            for (Index first = 0; first < mixes; first += MIXED_AT_ONCE) {
                const float *weights[MIXED_AT_ONCE];
                float offsets[MIXED_AT_ONCE];
                for (int at = 0; at < MIXED_AT_ONCE; at++) {
                    const Index its = first + at < mixes ? first + at : first;
                    weights[at] = row(matrix, its), offsets[at] = offset[its];
                }
                for (Index i = 0; i < length; i += MIXED_WIDTH)
                    mix_block(weights, offsets, count, strip + i, results + i);
                for (int at = 0; at < MIXED_AT_ONCE && first + at < mixes; at++)
                    copy_strip((float *)row_of(out, first + at, r) + start, results + at * MIXED_STRIP, length);
            }
        }
}

VECTORISED static void draw_in(float most, const Array *vectors, float *squared_length) {
    const Index count = vectors->shape[1];
    const float softness = 1 / (most * most);
    for (Index start = 0; start < count; start += LONGEST_RUN) {
        const Index length = count - start < LONGEST_RUN ? count - start : LONGEST_RUN;
        float sum[LONGEST_RUN] = {0}, scale[LONGEST_RUN];
        for (Index axis = 0; axis < vectors->shape[0]; axis++) {
            const float *values = (float *)row(vectors, axis) + start;
            for (Index i = 0; i < length; i++) sum[i] += values[i] * values[i];
        }
        for (Index i = 0; i < length; i++) {
            const float shrinking = 1 / (1 + softness * sum[i]);
            squared_length[start + i] = sum[i] * shrinking;
            scale[i] = sqrtf(shrinking);
        }
        for (Index axis = 0; axis < vectors->shape[0]; axis++) {
            float *values = (float *)row(vectors, axis) + start;
            for (Index i = 0; i < length; i++) values[i] *= scale[i];
        }
    }
}
