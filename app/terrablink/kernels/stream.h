/* The default detector in one pass down a window. change/detectors/multiview.py defines its views.
 *
 * Made one after another, the views' planes are larger than the processor's cache, and the time goes in moving them.
 * Here each step keeps only the few rows that the next still needs. A `quad` is a square of 2 x 2 cells.
 */

#pragma once

#include <stdlib.h>

#include "views.h"

enum { SPECTRUM, CONTRAST, DETAIL, TEXTURE, SPOT, VIEWS };
enum { SURROUNDINGS_BLUR, DETAIL_BLUR, TEXTURE_BLUR, POOLING_BLUR, SPOT_BLUR, BLURS };
enum { MOST_REACH = 4 }; /* of a blur */

enum {
    LAG_QUADS = MOST_REACH + 1, /* from a row's coming in to its being scored: a blur, and then an enlargement */
    KEPT_CELL_ROWS = 2 * (LAG_QUADS + 1),
    KEPT_ROUGH_ROWS = KEPT_CELL_ROWS + MOST_REACH + 1,
    KEPT_SMOOTH_ROWS = 3,
    DETAIL_ROWS = 8, /* the room that a cell's four pixels take, on two dates */
};

typedef struct {
    const Array *dates[2];
    Index structure[2];
    const Array *logarithms; /* the dark and the lift of each plane */
    const Array *blurs;      /* the weights of each, from the middle outwards, filled up with zeros */
    Ratio ratios[VIEWS];
    float spot_origin, spot_gain, offset;
} Views;

/* Rows are cut from one allocation. With none yet, it only counts what they would take. */
typedef struct {
    float *values;
    Index used;
} Room;

INLINE Index whole_strips(Index count) { return (count + STRIP - 1) / STRIP * STRIP; }

static float *rows_from(Room *room, Index rows, Index pitch) {
    float *first = room->values ? room->values + room->used : NULL;
    room->used += rows * whole_strips(pitch);
    return first;
}

/* The latest rows of a plane. */
typedef struct {
    float *values;
    Index kept, pitch;
} Ring;

static Ring ring_from(Room *room, Index kept, Index cols) {
    return (Ring){rows_from(room, kept, cols), kept, whole_strips(cols)};
}

INLINE float *ring_row(const Ring *ring, Index r) {
    return ring->values + (unsigned)r % (unsigned)ring->kept * ring->pitch;
}

/* A plane that is written a row at a time, and read blurred once the rows within reach have been written. */
typedef struct {
    Ring rough, smooth;
    Index rows, cols, smoothed;
    const float *weights;
    float *line; /* with room for a cache line before it, and the reach after */
} Blurred;

static Blurred blurred_from(Room *room, Index kept, Index rows, Index cols, const float *weights, float *line) {
    return (Blurred){
        ring_from(room, kept, cols), ring_from(room, KEPT_SMOOTH_ROWS, cols), rows, cols, 0, weights, line};
}

/* Beyond its ends a line is its mirror image, without the end itself. */
INLINE Index mirrored(Index at, Index count) {
    while (count > 1 && (at < 0 || at >= count)) at = at < 0 ? -at : 2 * (count - 1) - at;
    return count > 1 ? at : 0;
}

INLINE void blur_row(const Blurred *plane, Index r, const int reach, float *restrict out) {
    const Index cols = plane->cols;
    const float *above[MOST_REACH + 1], *below[MOST_REACH + 1];
    float weights[MOST_REACH + 1], *restrict line = plane->line + LINE_VALUES;
    for (int step = 0; step <= reach; step++) {
        above[step] = ring_row(&plane->rough, mirrored(r - step, plane->rows));
        below[step] = ring_row(&plane->rough, mirrored(r + step, plane->rows));
        weights[step] = plane->weights[step];
    }
    for (Index c = 0; c < cols; c++) {
        float sum = weights[0] * above[0][c];
        for (int step = 1; step <= reach; step++) sum += weights[step] * (above[step][c] + below[step][c]);
        line[c] = sum;
    }
    for (int step = 1; step <= reach; step++) {
        line[-step] = line[mirrored(-step, cols)];
        line[cols - 1 + step] = line[mirrored(cols - 1 + step, cols)];
    }
    for (Index c = 0; c < cols; c++) {
        float sum = weights[0] * line[c];
        for (int step = 1; step <= reach; step++) sum += weights[step] * (line[c - step] + line[c + step]);
        out[c] = sum;
    }
}

/* Rows are asked for in order, or at most `KEPT_SMOOTH_ROWS` back. */
VECTORISED static const float *blurred_row(Blurred *plane, Index r) {
    for (; plane->smoothed <= r; plane->smoothed++) {
        float *out = ring_row(&plane->smooth, plane->smoothed);
        if (plane->weights[4] > 0) /* a constant reach lets the compiler unroll */
            blur_row(plane, plane->smoothed, 4, out);
        else if (plane->weights[3] > 0)
            blur_row(plane, plane->smoothed, 3, out);
        else
            blur_row(plane, plane->smoothed, 2, out);
    }
    return ring_row(&plane->smooth, r);
}

/* Row r of a plane, less the enlargement of a blurred plane of half its size. */
static void less_blurred(const float *values, Index r, Blurred *half, float *out) {
    const float *nearer = blurred_row(half, r / 2), *further = blurred_row(half, further_row(r, half->rows));
    row_less_enlarged(values, nearer, further, half->cols, half->line, out);
}

static void halve(const float *upper, const float *lower, Index half, float *restrict line, float *restrict out) {
    for (Index c = 0; c < 2 * half; c++) line[c] = upper[c] + lower[c];
    for (Index c = 0; c < half; c++) out[c] = 0.25f * (line[2 * c] + line[2 * c + 1]);
}

VECTORISED static void roots(const float *values, Index count, float *restrict out) {
    for (Index c = 0; c < count; c++) out[c] = sqrtf(values[c]);
}

/* Meanwhile it fetches two rows of pixels, which start at `coming` and `down` bytes after that. */
VECTORISED static void take_logs(float dark, float lift, const float *cells, Index count, float *restrict out,
                                 const float *coming, Index down) {
    for (Index start = 0; start < count; start += STRIP) {
        fetch(coming + 2 * start, 2 * STRIP * sizeof *coming);
        fetch((const char *)(coming + 2 * start) + down, 2 * STRIP * sizeof *coming);
        for (Index i = start; i < start + STRIP; i++)
            out[i] = quick_log((cells[i] < dark ? 0 : cells[i] - dark) + lift);
    }
}

typedef struct {
    Index rows, cols, pitch, planes; /* in cells */
    Ring cells, logs;                /* a row of these holds a row of every plane */
    Blurred *surroundings;           /* of each plane's cells, and then of each plane's logs */
    Blurred structure[2], variance[2], sum, spot;
    float *view; /* a row of each plane of the view in hand */
} Stream;

static void lay_out(Stream *s, const Views *views, Room *room) {
    const Index rows = s->rows, cols = s->cols, blur_rows = 2 * MOST_REACH + 1;
    float *line = rows_from(room, 1, LINE_VALUES + cols + MOST_REACH);
    s->cells = ring_from(room, KEPT_CELL_ROWS, s->planes * s->pitch);
    s->logs = ring_from(room, KEPT_CELL_ROWS, s->planes * s->pitch);
    s->view = rows_from(room, larger(s->planes, DETAIL_ROWS), s->pitch);
    for (Index at = 0; at < 2 * s->planes; at++)
        s->surroundings[at] =
            blurred_from(room, blur_rows, rows / 2, cols / 2, row(views->blurs, SURROUNDINGS_BLUR), line);
    for (int date = 0; date < 2; date++) {
        s->structure[date] = blurred_from(room, KEPT_ROUGH_ROWS, rows, cols, row(views->blurs, DETAIL_BLUR), line);
        s->variance[date] = blurred_from(room, blur_rows, rows, cols, row(views->blurs, TEXTURE_BLUR), line);
    }
    s->sum = blurred_from(room, blur_rows, rows, cols, row(views->blurs, POOLING_BLUR), line);
    s->spot = blurred_from(room, blur_rows, rows, cols, row(views->blurs, SPOT_BLUR), line);
}

/* Reads the four rows of pixels of a row of quads, for one plane of one date. */
static void take_in(Stream *s, const Views *views, int date, Index band, Index quad_row) {
    const Array *pixels = views->dates[date];
    const Index plane = date * views->dates[0]->shape[0] + band;
    const float *dark_and_lift = row(views->logarithms, plane);
    float *cells[2], *logs[2];
    for (Index at = 0, r = 2 * quad_row; at < 2; at++, r++) {
        cells[at] = ring_row(&s->cells, r) + plane * s->pitch;
        logs[at] = ring_row(&s->logs, r) + plane * s->pitch;
        halve(row_of(pixels, band, 2 * r), row_of(pixels, band, 2 * r + 1), s->cols, s->view, cells[at]);
        take_logs(dark_and_lift[0], dark_and_lift[1], cells[at], s->cols, logs[at],
                  row_of(pixels, band, r + 2 < s->rows ? 2 * (r + 2) : 0), pixels->stride[1]);
        if (band == views->structure[date])
            memcpy(ring_row(&s->structure[date].rough, r), cells[at], s->cols * sizeof(float));
    }
    halve(cells[0], cells[1], s->cols / 2, s->view, ring_row(&s->surroundings[plane].rough, quad_row));
    halve(logs[0], logs[1], s->cols / 2, s->view, ring_row(&s->surroundings[s->planes + plane].rough, quad_row));
}

static void add_less_surroundings(Stream *s, const Ratio *ratio, const Ring *planes, Blurred *around, Index r,
                                  float *sum) {
    for (Index plane = 0; plane < s->planes; plane++)
        less_blurred(ring_row(planes, r) + plane * s->pitch, r, around + plane, s->view + plane * s->pitch);
    add_ratios(ratio, s->view, s->pitch, s->cols, sum);
}

/* The mean of the ratios of each cell's four pixels. Their logarithms are summed as that of a product. */
VECTORISED static void add_mean_ratios(const Ratio *ratio, const float *x, const float *y, Index pitch, Index cells,
                                       float *restrict sum) {
    const float root = 1 / sqrtf(ratio->lift), x_mean = ratio->mean[0], y_mean = ratio->mean[1];
    const float *of_x = row(ratio->whitening, 0), *of_y = row(ratio->whitening, 1),
                *of_error = row(ratio->whitening, 2);
    const float x_gain = root * of_x[0], y_gain = root * of_y[1];
    const float error_by_x = root * of_error[0], error_by_y = root * of_error[1];
    const float w_x = ratio->weights[0] / 4, w_y = ratio->weights[1] / 4, w_xy = ratio->weights[2] / 4;
    for (Index start = 0; start < cells; start += STRIP) {
        float by_x[2 * STRIP], by_y[2 * STRIP], by_both[2 * STRIP];
        for (int i = 0; i < 2 * STRIP; i++) {
            float column_x = 1, column_y = 1, column_both = 1;
            for (Index at = 2 * start + i, r = 0; r < 2; r++, at += pitch) {
                const float dx = x[at] - x_mean, dy = y[at] - y_mean;
                const float white_x = x_gain * dx, white_y = y_gain * dy, error = error_by_x * dx + error_by_y * dy;
                const float lifted_x = 1 + white_x * white_x;
                column_x *= lifted_x, column_y *= 1 + white_y * white_y, column_both *= lifted_x + error * error;
            }
            by_x[i] = column_x, by_y[i] = column_y, by_both[i] = column_both;
        }
        for (int i = 0; i < STRIP; i++)
            sum[start + i] += w_x * quick_log(by_x[2 * i] * by_x[2 * i + 1]) +
                              w_y * quick_log(by_y[2 * i] * by_y[2 * i + 1]) +
                              w_xy * quick_log(by_both[2 * i] * by_both[2 * i + 1]);
    }
}

static void add_detail(Stream *s, const Views *views, Index r, float *sum) {
    const Index pitch = 2 * s->pitch;
    for (int date = 0; date < 2; date++)
        for (Index at = 0, pixel_row = 2 * r; at < 2; at++, pixel_row++)
            less_blurred(row_of(views->dates[date], views->structure[date], pixel_row), pixel_row, &s->structure[date],
                         s->view + (2 * date + at) * pitch);
    add_mean_ratios(&views->ratios[DETAIL], s->view, s->view + 2 * pitch, pitch, s->cols, sum);
}

static void add_texture(Stream *s, const Views *views, Index r, float *sum) {
    for (int date = 0; date < 2; date++) {
        const Array *pixels = views->dates[date];
        const Index band = views->structure[date];
        for (Index ahead = r ? r + MOST_REACH : 0; ahead <= r + MOST_REACH && ahead < s->rows; ahead++)
            row_variance(row_of(pixels, band, 2 * ahead), row_of(pixels, band, 2 * ahead + 1), s->cols,
                         ring_row(&s->variance[date].rough, ahead));
        roots(blurred_row(&s->variance[date], r), s->cols, s->view + date * s->pitch);
    }
    add_ratios(&views->ratios[TEXTURE], s->view, s->pitch, s->cols, sum);
}

static void score_row(Stream *s, const Views *views, Index r) {
    float *sum = memset(ring_row(&s->sum.rough, r), 0, s->pitch * sizeof(float));
    float *spot = memset(ring_row(&s->spot.rough, r), 0, s->pitch * sizeof(float));
    add_ratios(&views->ratios[SPECTRUM], ring_row(&s->cells, r), s->pitch, s->cols, sum);
    add_less_surroundings(s, &views->ratios[SPOT], &s->cells, s->surroundings, r, spot);
    add_less_surroundings(s, &views->ratios[CONTRAST], &s->logs, s->surroundings + s->planes, r, sum);
    add_detail(s, views, r, sum);
    add_texture(s, views, r, sum);
}

VECTORISED static void pool_row(Stream *s, const Views *views, Index r, float *restrict out) {
    const float *sum = blurred_row(&s->sum, r), *spot = blurred_row(&s->spot, r);
    const float origin = views->spot_origin, gain = views->spot_gain, offset = views->offset;
    for (Index c = 0, cols = s->cols; c < cols; c++)
        out[c] = sum[c] + offset + gain * sqrtf(spot[c] > origin ? spot[c] - origin : 0);
}

static void run(Stream *s, const Views *views, const Array *out) {
    for (Index quad_row = 0; 2 * (quad_row - LAG_QUADS) < s->rows + MOST_REACH; quad_row++) {
        for (int date = 0; date < 2 && 2 * quad_row < s->rows; date++)
            for (Index band = 0; band < views->dates[date]->shape[0]; band++) take_in(s, views, date, band, quad_row);
        /* Now, while the oldest of the rows that it draws on is still kept. */
        for (Index at = 0; at < 2 * s->planes && quad_row >= MOST_REACH && 2 * (quad_row - MOST_REACH) < s->rows; at++)
            blurred_row(&s->surroundings[at], quad_row - MOST_REACH);
        for (Index r = 2 * (quad_row - LAG_QUADS); r < 2 * (quad_row - LAG_QUADS + 1); r++) {
            if (0 <= r && r < s->rows) score_row(s, views, r);
            if (MOST_REACH <= r && r < s->rows + MOST_REACH)
                pool_row(s, views, r - MOST_REACH, row(out, r - MOST_REACH));
        }
    }
}

/* Gives 0 for want of memory. */
static int five_views(const Views *views, const Array *out) {
    const Index planes = views->dates[0]->shape[0] + views->dates[1]->shape[0];
    Stream s = {.rows = out->shape[0], .cols = out->shape[1], .pitch = whole_strips(out->shape[1]), .planes = planes};
    Room counted = {0}, room = {0};
    float *values = NULL;
    if ((s.surroundings = malloc(2 * planes * sizeof *s.surroundings))) {
        lay_out(&s, views, &counted);
        values = calloc(counted.used + LINE_VALUES, sizeof(float));
    }
    const int fits = values != NULL;
    if (fits) {
        room.values = at_a_cache_line(values);
        lay_out(&s, views, &room);
        run(&s, views, out);
    }
    free(values);
    free(s.surroundings);
    return fits;
}
