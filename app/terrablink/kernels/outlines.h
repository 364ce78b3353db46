/* Masks as polygons in WKB, as plain_outlines.py documents. */

#pragma once

#include <stdlib.h>

#include "arrays.h"

enum { GROUND, UNTRACED, IN_PART, TOP_TRACED }; /* the marks of pixels; the last two are of the part in hand */
enum { WKB_POLYGON = 3, WKB_MULTIPOLYGON = 6, WKB_HEADER_BYTES = 9 };

/* Bytes that grow. Once memory has run out they are `lost`, and take no more. */
typedef struct {
    char *data;
    size_t used, room;
    int lost;
} Bytes;

static void append(Bytes *bytes, const void *data, size_t size) {
    if (!bytes->lost && bytes->used + size > bytes->room) {
        char *grown = realloc(bytes->data, bytes->room = 2 * (bytes->room + size));
        if (grown) bytes->data = grown;
        bytes->lost = !grown;
    }
    if (bytes->lost) return;
    memcpy(bytes->data + bytes->used, data, size);
    bytes->used += size;
}

/* Appends a count of 0, and gives its place. */
static size_t start_count(Bytes *bytes) {
    append(bytes, &(uint32_t){0}, sizeof(uint32_t));
    return bytes->used - sizeof(uint32_t);
}

static void set_count(Bytes *bytes, size_t place, uint32_t count) {
    if (!bytes->lost) memcpy(bytes->data + place, &count, sizeof count);
}

static size_t start_shape(Bytes *bytes, uint32_t kind) {
    const uint16_t one = 1; /* its first byte is WKB's code for this machine's byte order */
    append(bytes, &one, 1);
    append(bytes, &kind, sizeof kind);
    return start_count(bytes);
}

typedef struct {
    uint8_t *marks; /* with a line of ground all round */
    uint32_t *part; /* room for the place of every pixel */
    Index pitch;
    double left, top, step;
} Tracing;

/* Marks the pixels that join the first by their sides, and gives their count. */
static Index fill_part(const Tracing *t, Index first) {
    const Index sides[] = {1, t->pitch, -1, -t->pitch};
    Index count = 1;
    t->marks[t->part[0] = (uint32_t)first] = IN_PART;
    for (Index at = 0; at < count; at++)
        for (int side = 0; side < 4; side++) {
            const Index beside = t->part[at] + sides[side];
            if (t->marks[beside] == UNTRACED) t->marks[t->part[count++] = (uint32_t)beside] = IN_PART;
        }
    return count;
}

/* Walks from a pixel's top edge with the part on its right. Where two of the part's pixels meet at a corner it
 * crosses over, so each ring goes round one piece of ground, and none touches itself. */
static void trace_ring(const Tracing *t, Index first, Bytes *out) {
    const Index headings[] = {1, t->pitch, -1, -t->pitch}; /* east, south, west, north */
    const size_t count_at = start_count(out);
    double start[2] = {0};
    uint32_t corners = 0;
    Index pixel = first;
    int heading = 0;
    do {
        const Index ahead = pixel + headings[heading], ahead_left = ahead + headings[(heading + 3) % 4];
        const int turns_left = t->marks[ahead_left] >= IN_PART, goes_on = t->marks[ahead] >= IN_PART;
        if (heading == 0) t->marks[pixel] = TOP_TRACED;
        if (!turns_left && goes_on) {
            pixel = ahead;
            continue;
        }
        const Index col = pixel % t->pitch - (heading >= 2), r = pixel / t->pitch - (heading == 0 || heading == 3);
        const double corner[] = {t->left + t->step * col, t->top + t->step * r};
        if (!corners++) memcpy(start, corner, sizeof corner);
        append(out, corner, sizeof corner);
        pixel = turns_left ? ahead_left : pixel;
        heading = (heading + (turns_left ? 3 : 1)) % 4;
    } while (pixel != first || heading != 0);
    append(out, start, sizeof start);
    set_count(out, count_at, corners + 1);
}

/* The first pixel is the uppermost, so the first ring is the shell. */
static void trace_part(const Tracing *t, Index first, Bytes *out) {
    const Index count = fill_part(t, first);
    const size_t rings_at = start_shape(out, WKB_POLYGON);
    uint32_t rings = 0;
    for (Index at = 0; at < count; at++)
        if (t->marks[t->part[at]] == IN_PART && t->marks[t->part[at] - t->pitch] < IN_PART)
            trace_ring(t, t->part[at], out), rings++;
    set_count(out, rings_at, rings);
    for (Index at = 0; at < count; at++) t->marks[t->part[at]] = GROUND;
}

/* Appends one mask's shape, and gives the place where it starts. The marks are all ground before and after. */
static size_t trace_mask(const Tracing *t, const Array *masks, Index at, Bytes *out) {
    const Index rows = masks->shape[1], cols = masks->shape[2];
    const size_t start = out->used, parts_at = start_shape(out, WKB_MULTIPOLYGON);
    uint8_t *next = t->marks, *end = t->marks + (rows + 1) * t->pitch;
    uint32_t parts = 0;
    for (Index r = 0; r < rows; r++) {
        const uint8_t *mask = row_of(masks, at, r);
        uint8_t *restrict marks = t->marks + (r + 1) * t->pitch + 1;
        for (Index c = 0; c < cols; c++) marks[c] = mask[c] ? UNTRACED : GROUND;
    }
    for (; (next = memchr(next, UNTRACED, end - next)); parts++) trace_part(t, next - t->marks, out);
    set_count(out, parts_at, parts);
    return parts == 1 ? start + WKB_HEADER_BYTES : start;
}

/* `spans` gets the start and the end of each mask's shape within `out`. */
static void outlines(double step, const Array *masks, const Array *corners, size_t (*spans)[2], Bytes *out) {
    const Index pitch = masks->shape[2] + 2, pixels = (masks->shape[1] + 2) * pitch;
    Tracing t = {calloc(pixels, 1), malloc(pixels * sizeof *t.part), pitch, .step = step};
    out->lost = !t.marks || !t.part;
    for (Index at = 0; !out->lost && at < masks->shape[0]; at++) {
        const int64_t *corner = row(corners, at);
        t.left = (double)corner[0], t.top = (double)corner[1];
        spans[at][0] = trace_mask(&t, masks, at, out);
        spans[at][1] = out->used;
    }
    free(t.marks), free(t.part);
}
