/* From a frame's decoded chunks to its shifted pixels, as plain_resampling.py documents.
 *
 * The chunks are never pasted together whole. Only the few source rows that the next row of the result draws on are
 * kept, and they stay in the processor's cache.
 */

#pragma once

#include <stdlib.h>

#include "arrays.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { STEP_BITS = 5, STEPS_PER_PX = 1 << STEP_BITS, TAPS = 4, LONGEST_SHIFTED_RUN = 2048 };
/* A pixel is judged by the samples within `WARY_PX` of its nearest, so by one more on each side than it mixes. */
enum { WARY_PX = 2, WARY_SIDE = 2 * WARY_PX + 1, SAMPLES = TAPS + 2 };
enum { UNCACHED_BYTES = 8 << 20 }; /* a result this large will have left the cache before it is read */

typedef struct {
    Array values, state;
    Index top, left;
} Chunk;

/* The shift along one axis. */
typedef struct {
    const Array *by_row, *by_col;
    Index least_px, most_px;
} Field;

typedef struct {
    const Chunk *chunks;
    Index count;
    const float *gains, *offsets;
    uint8_t nodata;
    Field across, down;
} Source;

/* A row of the source, for every plane. */
typedef struct {
    float *values;
    uint8_t *state, worst;
} SourceRow;

#define CONVERT(Type) \
    for (Index i = 0; i < length; i++) to[i] = gain * ((const Type *)from)[i] + offset

INLINE void convert(const void *from, char type, Index length, float gain, float offset, float *restrict to) {
    switch (type) {
    case 'B': CONVERT(uint8_t); break;
    case 'H': CONVERT(uint16_t); break;
    case 'h': CONVERT(int16_t); break;
    default: CONVERT(float);
    }
}

VECTORISED static void gather(const Source *source, Index planes, Index r, Index left, Index cols, SourceRow *out) {
    const uint8_t nodata = source->nodata;
    uint8_t *state = memset(out->state, nodata, cols), worst = 0;
    for (const Chunk *chunk = source->chunks; chunk < source->chunks + source->count; chunk++) {
        const Index own = r - chunk->top, start = larger(left, chunk->left), skipped = start - chunk->left;
        const Index length = smaller(left + cols, chunk->left + chunk->state.shape[1]) - start;
        if (own < 0 || own >= chunk->state.shape[0] || length <= 0) continue;
        memcpy(state + (start - left), (uint8_t *)row(&chunk->state, own) + skipped, length);
        for (Index plane = 0; plane < planes; plane++) {
            const char *from = (char *)row_of(&chunk->values, plane, own) + skipped * chunk->values.item;
            fetch(from + chunk->values.stride[1] * (own + 1 < chunk->state.shape[0]), length * chunk->values.item);
            convert(from, chunk->values.type, length, source->gains[plane], source->offsets[plane],
                    out->values + plane * cols + (start - left));
        }
    }
    for (Index i = 0; i < cols; i++) worst = state[i] > worst ? state[i] : worst;
    for (Index plane = 0; worst == nodata && plane < planes; plane++) {
        float *restrict values = out->values + plane * cols;
        for (Index i = 0; i < cols; i++) values[i] = state[i] == nodata ? 0 : values[i];
    }
    out->worst = worst;
}

/* Copies a row of each plane into the result. A large one is written past the cache, which halves the traffic. */
static void deliver(const float *planes, const Array *out, Index r) {
    const Index cols = out->shape[2];
    for (Index plane = 0; plane < out->shape[0]; plane++) {
        const float *from = planes + plane * cols;
        float *to = row_of(out, plane, r);
        Index at = 0;
#ifdef __SSE2__
        if (out->shape[0] * out->shape[1] * cols * out->item > UNCACHED_BYTES) {
            for (; at < cols && (uintptr_t)(to + at) % sizeof(__m128); at++) to[at] = from[at];
            for (; at + 4 <= cols; at += 4) _mm_stream_ps(to + at, _mm_loadu_ps(from + at));
        }
#endif
        memcpy(to + at, from + at, (cols - at) * sizeof *to);
    }
}

/* One row's shifts, in steps. `sums` has room for as many. */
VECTORISED static void steps_of(const Field *field, Index r, float *restrict sums, int32_t *restrict out) {
    const Index cols = field->by_col->shape[1];
    const float least = (float)(field->least_px * STEPS_PER_PX),
                most = (float)((field->most_px + 1) * STEPS_PER_PX - 1);
    memset(sums, 0, cols * sizeof *sums);
    for (Index term = 0; term < field->by_col->shape[0]; term++) {
        const float weight = ((const float *)row(field->by_row, r))[term], *by_col = row(field->by_col, term);
        for (Index c = 0; weight != 0 && c < cols; c++) sums[c] += weight * by_col[c];
    }
    for (Index c = 0; c < cols; c++)
        out[c] = (int32_t)rintf(sums[c] > least ? (sums[c] < most ? sums[c] : most) : least);
}

static void fill_cubic_weights(float weights[STEPS_PER_PX][TAPS]) {
    for (int step = 0; step < STEPS_PER_PX; step++)
        for (int tap = 0; tap < TAPS; tap++) {
            float d = (float)(tap - 1) - (float)step / STEPS_PER_PX;
            d = d < 0 ? -d : d;
            weights[step][tap] = d <= 1 ? (1.25f * d - 2.25f) * d * d + 1 : ((-0.75f * d + 3.75f) * d - 6) * d + 3;
        }
}

/* A shift varies slowly, so each row is a few runs of pixels that share their weights. */
typedef struct {
    const SourceRow *rows[SAMPLES];
    Index left, length; /* `left` is the source's column of the first sample */
    const float *along, *upright;
    int nearest_row, nearest_col; /* among the samples */
} Run;

INLINE void shift_plane(const Run *run, Index plane_start, float *restrict out) {
    const Index at = plane_start + run->left + 1, length = run->length;
    const float *a = run->rows[1]->values + at, *b = run->rows[2]->values + at;
    const float *c = run->rows[3]->values + at, *d = run->rows[4]->values + at;
    const float u0 = run->upright[0], u1 = run->upright[1], u2 = run->upright[2], u3 = run->upright[3];
    const float w0 = run->along[0], w1 = run->along[1], w2 = run->along[2], w3 = run->along[3];
    float line[LONGEST_SHIFTED_RUN + TAPS];
    for (Index i = 0; i < length + TAPS - 1; i++) line[i] = u0 * a[i] + u1 * b[i] + u2 * c[i] + u3 * d[i];
    for (Index i = 0; i < length; i++) out[i] = w0 * line[i] + w1 * line[i + 1] + w2 * line[i + 2] + w3 * line[i + 3];
}

/* Beside nodata, a pixel takes the value of its nearest sample. */
INLINE void spare_nodata(const Run *run, uint8_t nodata, Index planes, Index pitch, Index cols, float *out) {
    const Index length = run->length;
    uint8_t lacks[LONGEST_SHIFTED_RUN + WARY_SIDE], spoilt[LONGEST_SHIFTED_RUN];
    memset(lacks, 0, length + WARY_SIDE - 1);
    for (int r = run->nearest_row - WARY_PX; r <= run->nearest_row + WARY_PX; r++) {
        const uint8_t *state = run->rows[r]->state + run->left + run->nearest_col - WARY_PX;
        for (Index i = 0; i < length + WARY_SIDE - 1; i++) lacks[i] |= state[i] == nodata;
    }
    for (Index i = 0; i < length; i++) spoilt[i] = lacks[i] | lacks[i + 1] | lacks[i + 2] | lacks[i + 3] | lacks[i + 4];
    for (Index plane = 0; plane < planes; plane++) {
        const float *nearest = run->rows[run->nearest_row]->values + plane * pitch + run->left + run->nearest_col;
        float *restrict result = out + plane * cols;
        for (Index i = 0; i < length; i++) {
            const float mixed = result[i], own = nearest[i];
            result[i] = spoilt[i] ? own : mixed;
        }
    }
}

/* The source's rows are `pitch` long, and those of `out` are `cols` long. */
VECTORISED static void shift_run(const Run *run, uint8_t nodata, Index planes, Index pitch, Index cols, float *out,
                                 uint8_t *state) {
    int lacking = 0;
    for (Index plane = 0; plane < planes; plane++) shift_plane(run, plane * pitch, out + plane * cols);
    memcpy(state, run->rows[run->nearest_row]->state + run->left + run->nearest_col, run->length);
    for (int r = 0; r < SAMPLES; r++) lacking |= run->rows[r]->worst == nodata;
    if (lacking) spare_nodata(run, nodata, planes, pitch, cols, out);
}

typedef struct {
    SourceRow *rows;
    Index kept, pitch;
    float *result, *sums;
    int32_t *across, *down;
} Scratch;

static void shift_rows(const Source *source, const Scratch *scratch, const Array *values, const Array *state) {
    const Index planes = values->shape[0], cols = values->shape[2], varies = source->across.by_col->shape[1] > 1;
    const Index top = source->down.least_px - WARY_PX, left = source->across.least_px - WARY_PX;
    const int32_t *across = scratch->across, *down = scratch->down;
    float weights[STEPS_PER_PX][TAPS];
    fill_cubic_weights(weights);
    for (Index r = 0, gathered = 0; r < values->shape[1]; r++) {
        for (; gathered < r + scratch->kept; gathered++)
            gather(source, planes, top + gathered, left, scratch->pitch, &scratch->rows[gathered % scratch->kept]);
        steps_of(&source->across, r, scratch->sums, scratch->across);
        steps_of(&source->down, r, scratch->sums, scratch->down);
        for (Index start = 0, end; start < cols; start = end) {
            const int32_t right = across[varies * start], lower = down[varies * start];
            const int right_rest = right & (STEPS_PER_PX - 1), lower_rest = lower & (STEPS_PER_PX - 1);
            const Index limit = smaller(cols, start + LONGEST_SHIFTED_RUN);
            for (end = varies ? start + 1 : limit; end < limit && across[end] == right && down[end] == lower;) end++;
            Run run = {
                .left = start + (right >> STEP_BITS) - WARY_PX - left,
                .length = end - start,
                .along = weights[right_rest],
                .upright = weights[lower_rest],
                .nearest_row = WARY_PX + (lower_rest > STEPS_PER_PX / 2),
                .nearest_col = WARY_PX + (right_rest > STEPS_PER_PX / 2),
            };
            const Index first_row = r + (lower >> STEP_BITS) - WARY_PX - top;
            for (int at = 0; at < SAMPLES; at++)
                run.rows[at] = &scratch->rows[(unsigned)(first_row + at) % (unsigned)scratch->kept];
            shift_run(&run, source->nodata, planes, scratch->pitch, cols, scratch->result + start,
                      (uint8_t *)row(state, r) + start);
        }
        deliver(scratch->result, values, r);
    }
}

static void copy_rows(const Source *source, float *result, const Array *values, const Array *state) {
    for (Index r = 0; r < values->shape[1]; r++) {
        SourceRow its = {result, row(state, r), 0};
        gather(source, values->shape[0], r, 0, values->shape[2], &its);
        deliver(result, values, r);
    }
}

/* Gives 0 for want of memory. */
static int resample(const Source *source, const Array *values, const Array *state) {
    const Index planes = values->shape[0], cols = values->shape[2], shifted = source->across.by_col->shape[0] > 0;
    const Index kept = shifted * (source->down.most_px - source->down.least_px + SAMPLES);
    const Index width = cols + source->across.most_px - source->across.least_px + SAMPLES - 1;
    const Index pitch = (width + LINE_VALUES - 1) / LINE_VALUES * LINE_VALUES;
    SourceRow *rows = malloc((kept + 1) * sizeof *rows);
    float *numbers = malloc((kept * planes * pitch + (planes + 1) * (cols + 1) + LINE_VALUES) * sizeof *numbers);
    int32_t *steps = malloc(2 * (cols + 1) * sizeof *steps);
    uint8_t *states = malloc(kept * pitch + 1);
    const int fits = rows && numbers && steps && states;
    if (fits && shifted) {
        float *first = at_a_cache_line(numbers), *result = first + kept * planes * pitch;
        for (Index at = 0; at < kept; at++) rows[at] = (SourceRow){first + at * planes * pitch, states + at * pitch, 0};
        shift_rows(source, &(Scratch){rows, kept, pitch, result, result + planes * cols, steps, steps + cols + 1},
                   values, state);
    } else if (fits) {
        copy_rows(source, numbers, values, state);
    }
#ifdef __SSE2__
    _mm_sfence();
#endif
    free(rows), free(numbers), free(steps), free(states);
    return fits;
}
