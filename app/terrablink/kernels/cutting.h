/* Cutting cues out of a tile, as plain_cutting.py documents. */

#pragma once

#include "arrays.h"

enum { LARGEST_SIDE = 63 };

static void squares(const Array *values, const int64_t *tops, const int64_t *lefts, const Array *out) {
    const Index bytes = out->shape[3] * out->item;
    for (Index plane = 0; plane < out->shape[0]; plane++)
        for (Index at = 0; at < out->shape[1]; at++) {
            const char *from = (char *)row_of(values, plane, tops[at]) + lefts[at] * values->item;
            char *to = row_of(out, plane, at);
            const Index after = at + 1 < out->shape[1] ? at + 1 : at;
            const char *next = (char *)row_of(values, plane, tops[after]) + lefts[after] * values->item;
            for (Index r = 0; r < out->shape[2]; r++) {
                fetch(next + r * values->stride[1], bytes + CACHE_LINE_BYTES - 1);
                memcpy(to + r * out->stride[2], from + r * values->stride[1], bytes);
            }
        }
}

/* Marks one summit's region in a cleared square whose corner is at (top, left), and says whether it is the highest. */
static int flood_one(float join, float strong, const Array *score, Index top, Index left, int side, uint8_t *region) {
    const int middle = side * side / 2;
    const float height = ((const float *)row(score, top + side / 2))[left + side / 2], least = join * height;
    int waiting[LARGEST_SIDE * LARGEST_SIDE], taken = 0, count = 1, highest = 1;
    waiting[0] = middle;
    region[middle] = 1;
    while (taken < count) {
        const int from_row = waiting[taken] / side, from_col = waiting[taken] % side;
        taken++;
        for (int r = from_row - (from_row > 0); r <= from_row + 1 && r < side; r++) {
            const float *heights = (const float *)row(score, top + r) + left;
            for (int c = from_col - (from_col > 0); c <= from_col + 1 && c < side; c++) {
                const int cell = r * side + c;
                if (region[cell] || !(heights[c] >= least)) continue;
                if (heights[c] > height || (heights[c] == height && cell < middle)) highest = 0;
                if (heights[c] <= height) region[waiting[count++] = cell] = 1;
            }
        }
        if (!highest && height < strong) break;
    }
    return highest;
}

static void flood(float join, float strong, const Array *score, const int64_t *rows, const int64_t *cols,
                  const Array *regions, uint8_t *highest) {
    const int side = (int)regions->shape[1];
    for (Index at = 0; at < regions->shape[0]; at++) {
        uint8_t *region = memset(row(regions, at), 0, side * side);
        highest[at] = (uint8_t)flood_one(join, strong, score, rows[at] - side / 2, cols[at] - side / 2, side, region);
    }
}

VECTORISED static void departures(const Array *change, const Array *ground, const Array *direction, const Array *size,
                                  const Array *along) {
    const Index pixels = change->shape[2];
    for (Index at = 0; at < change->shape[1]; at++) {
        float *restrict squared = memset(row(size, at), 0, pixels * sizeof(float));
        float *restrict projected = memset(row(along, at), 0, pixels * sizeof(float));
        for (Index channel = 0; channel < change->shape[0]; channel++) {
            const float *values = row_of(change, channel, at);
            const float usual = ((float *)row(ground, channel))[at], weight = ((float *)row(direction, channel))[at];
            for (Index i = 0; i < pixels; i++) {
                const float departure = values[i] - usual;
                squared[i] += departure * departure;
                projected[i] += weight * departure;
            }
        }
        for (Index i = 0; i < pixels; i++) squared[i] = sqrtf(squared[i]);
    }
}

/* Lists the cells that join `first` in a square that has a line of nothing all round, and clears them there. */
static Index take_part(uint8_t *marks, Index pitch, Index first, uint16_t *part) {
    Index count = 1;
    marks[part[0] = (uint16_t)first] = 0;
    for (Index at = 0; at < count; at++)
        for (Index down = -pitch; down <= pitch; down += pitch)
            for (Index beside = part[at] + down - 1; beside <= part[at] + down + 1; beside++)
                if (marks[beside]) marks[part[count++] = (uint16_t)beside] = 0;
    return count;
}

static void keep_parts(Index least, const Array *scored, const Array *summits, const int64_t *peaks,
                       const Array *changed) {
    const Index side = changed->shape[1], pitch = LARGEST_SIDE + 1;
    uint8_t marks[(LARGEST_SIDE + 2) * (LARGEST_SIDE + 1) + 1] = {0}, *const square = marks + pitch + 1;
    uint16_t part[LARGEST_SIDE * LARGEST_SIDE];
    for (Index at = 0; at < changed->shape[0]; at++) {
        for (Index r = 0; r < side; r++) {
            memcpy(square + r * pitch, row_of(changed, at, r), side);
            memset(row_of(changed, at, r), 0, side);
        }
        for (uint8_t *next = square; (next = memchr(next, 1, square + side * pitch - next));) {
            const Index count = take_part(marks, pitch, next - marks, part);
            Index scoring = 0, has_summit = 0, has_peak = 0;
            for (Index i = 0; i < count; i++) {
                const Index r = part[i] / pitch - 1, c = part[i] % pitch - 1;
                scoring += ((uint8_t *)row_of(scored, at, r))[c];
                has_summit |= ((uint8_t *)row_of(summits, at, r))[c];
                has_peak |= r * side + c == peaks[at];
            }
            for (Index i = 0; (has_peak || (scoring >= least && !has_summit)) && i < count; i++)
                ((uint8_t *)row_of(changed, at, part[i] / pitch - 1))[part[i] % pitch - 1] = 1;
        }
    }
}
