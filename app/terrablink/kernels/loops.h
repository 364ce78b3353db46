/* The arithmetic of the kernels, which plain.py documents. Nothing here knows of Python.
 *
 * Loops are written for the compiler to vectorise. A pixel's result must not depend on where in a row it lies, so the
 * end of a row gets the same arithmetic as the rest.
 */

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Built twice on x86-64 Linux, and chosen by the processor when it is loaded. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && __GNUC__ >= 12
#define VECTORISED __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define VECTORISED
#endif

#ifdef _MSC_VER
#define restrict __restrict
#define INLINE static __forceinline
#else
#define INLINE static inline __attribute__((always_inline))
#endif

enum { STRIP = 32, MOST_PLANES = 256, SHIFT_STEPS_PER_PX = 32, LONGEST_RUN = 512, LARGEST_SIDE = 63 };

typedef ptrdiff_t Index;

/* Strides are in bytes. */
typedef struct {
    char *data;
    Index shape[4], stride[4], item;
} Array;

INLINE void *row(const Array *array, Index at) { return array->data + at * array->stride[0]; }

INLINE void *row_of(const Array *array, Index plane, Index at) {
    return array->data + plane * array->stride[0] + at * array->stride[1];
}

/* Good to 1e-6, for a positive number. It splits off a power of two, which leaves m between 0.71 and 1.41, and sums
 * the series log m = 2 (s + s^3 / 3 + s^5 / 5 + ...) in s = (m - 1) / (m + 1). */
INLINE float quick_log(float value) {
    const int32_t root_half = 0x3f3504f3, mantissa_bits = 23, mantissa = (1 << 23) - 1;
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits -= root_half;
    float power = (float)(bits >> mantissa_bits), m;
    bits = (bits & mantissa) + root_half;
    memcpy(&m, &bits, sizeof m);
    float s = (m - 1) / (m + 1), s2 = s * s;
    return power * 0.69314718f + s * (2 + s2 * (0.66655f + s2 * 0.41202f));
}

/* 0, or NaN for what is not finite, which `quick_log` would hide. */
INLINE float taint(float value) { return value - value; }

/* Adds the squares of some rows of the whitened strip to `sum`. Row r draws on planes `from` to `to` + r, since the
 * whitening is triangular. */
INLINE void add_squares(const Array *whitening, Index first, Index count, Index from, Index to,
                        const float (*restrict strip)[STRIP], float *restrict sum) {
    for (Index r = 0; r < count; r++) {
        const float *weights = row(whitening, first + r);
        float white[STRIP];
        for (int i = 0; i < STRIP; i++) white[i] = weights[from] * strip[from][i];
        for (Index plane = from + 1; plane <= to + r; plane++)
            for (int i = 0; i < STRIP; i++) white[i] += weights[plane] * strip[plane][i];
        for (int i = 0; i < STRIP; i++) sum[i] += white[i] * white[i];
    }
}

VECTORISED static void ratio(Index x_planes, float lift, const Array *pixels, const float *mean,
                             const Array *whitening, const float *weights, float *out) {
    const Index planes = pixels->shape[0], count = pixels->shape[1], y_planes = planes - x_planes;
    const float w_x = weights[0], w_y = weights[1], w_xy = weights[2], scale = lift > 0 ? 1 / lift : 1;
    float strip[MOST_PLANES][STRIP] = {{0}};
    for (Index start = 0; start < count; start += STRIP) {
        const Index length = count - start < STRIP ? count - start : STRIP;
        for (Index plane = 0; plane < planes; plane++) {
            const float *values = (const float *)row(pixels, plane) + start, centre = mean[plane];
            if (length == STRIP)
                for (int i = 0; i < STRIP; i++) strip[plane][i] = values[i] - centre;
            else
                for (int i = 0; i < length; i++) strip[plane][i] = values[i] - centre;
        }
        float x[STRIP] = {0}, y[STRIP] = {0}, error[STRIP] = {0}, result[STRIP];
        add_squares(whitening, 0, x_planes, 0, 0, strip, x);
        add_squares(whitening, x_planes, y_planes, x_planes, x_planes, strip, y);
        add_squares(whitening, planes, y_planes, 0, x_planes, strip, error);
        if (lift > 0)
            for (int i = 0; i < STRIP; i++)
                result[i] = w_x * quick_log(1 + scale * x[i]) + w_y * quick_log(1 + scale * y[i]) +
                            w_xy * quick_log(1 + scale * (x[i] + error[i])) + taint(x[i] + error[i]);
        else
            for (int i = 0; i < STRIP; i++) result[i] = w_x * x[i] + w_y * y[i] + w_xy * (x[i] + error[i]);
        if (length == STRIP)
            memcpy(out + start, result, sizeof result);
        else
            memcpy(out + start, result, length * sizeof *out);
    }
}

VECTORISED static void logarithm(float dark, float lift, const float *values, float *out, Index count) {
    for (Index i = 0; i < count; i++) {
        float above = values[i] - dark;
        out[i] = quick_log((above < 0 ? 0 : above) + lift) + taint(above);
    }
}

/* `line` has room for a row of `half`, and one more value at each end. */
VECTORISED static void less_enlarged(const Array *plane, const Array *half, const Array *out, float *restrict line) {
    const Index rows = half->shape[0], cols = half->shape[1];
    for (Index r = 0; r < 2 * rows; r++) {
        const Index own = r / 2, beside = r % 2 ? own + (own < rows - 1) : own - (own > 0);
        const float *nearer = row(half, own), *further = row(half, beside), *values = row(plane, r);
        float *result = row(out, r);
        for (Index c = 0; c < cols; c++) line[c + 1] = 0.75f * nearer[c] + 0.25f * further[c];
        line[0] = line[1];
        line[cols + 1] = line[cols];
        for (Index c = 0; c < cols; c++) {
            float left = values[2 * c] - (0.75f * line[c + 1] + 0.25f * line[c]);
            float right = values[2 * c + 1] - (0.75f * line[c + 1] + 0.25f * line[c + 2]);
            result[2 * c] = left;
            result[2 * c + 1] = right;
        }
    }
}

VECTORISED static void cell_variance(const Array *plane, const Array *out) {
    for (Index r = 0; r < out->shape[0]; r++) {
        const float *upper = row(plane, 2 * r), *lower = row(plane, 2 * r + 1);
        float *restrict result = row(out, r);
        for (Index i = 0, cols = out->shape[1]; i < cols; i++) {
            float a = upper[2 * i], b = upper[2 * i + 1], c = lower[2 * i], d = lower[2 * i + 1];
            float mean = 0.25f * ((a + b) + (c + d));
            a -= mean, b -= mean, c -= mean, d -= mean;
            result[i] = 0.25f * ((a * a + b * b) + (c * c + d * d));
        }
    }
}

static void fill_cubic_weights(float weights[SHIFT_STEPS_PER_PX][4]) {
    for (int step = 0; step < SHIFT_STEPS_PER_PX; step++)
        for (int tap = 0; tap < 4; tap++) {
            float d = (float)(tap - 1) - (float)step / SHIFT_STEPS_PER_PX;
            d = d < 0 ? -d : d;
            weights[step][tap] = d <= 1 ? (1.25f * d - 2.25f) * d * d + 1 : ((-0.75f * d + 3.75f) * d - 6) * d + 3;
        }
}

#define MIX_FOUR_ROWS(Type)                                                                       \
    const Type *a = (const Type *)corner, *b = (const Type *)(corner + down);                     \
    const Type *c = (const Type *)(corner + 2 * down), *d = (const Type *)(corner + 3 * down);    \
    for (Index i = 0; i < length + 3; i++) line[i] = u0 * a[i] + u1 * b[i] + u2 * c[i] + u3 * d[i]

/* `corner` is the first of the 4 x 4 samples of the run's first pixel. */
INLINE void shift_run(const Array *values, const char *corner, const float *along, const float *upright, Index length,
                      float *restrict out) {
    const Index down = values->stride[1];
    const float u0 = upright[0], u1 = upright[1], u2 = upright[2], u3 = upright[3];
    const float w0 = along[0], w1 = along[1], w2 = along[2], w3 = along[3];
    float line[LONGEST_RUN + 3];
    if (values->item == sizeof(uint16_t)) {
        MIX_FOUR_ROWS(uint16_t);
    } else {
        MIX_FOUR_ROWS(float);
    }
    for (Index i = 0; i < length; i++) out[i] = w0 * line[i] + w1 * line[i + 1] + w2 * line[i + 2] + w3 * line[i + 3];
}

/* A shift varies slowly, so each row is a few runs of pixels that share their weights. Gives 0 if one would be read
 * from beyond `values`. */
VECTORISED static int shift(const Array *values, const Array *across, const Array *down, const Array *out) {
    const Index rows = out->shape[1], cols = out->shape[2];
    const int varies = across->shape[0] * across->shape[1] > 1;
    float weights[SHIFT_STEPS_PER_PX][4];
    fill_cubic_weights(weights);
    for (Index r = 0; r < rows; r++) {
        const int32_t *col_steps = row(across, varies * r), *row_steps = row(down, varies * r);
        for (Index start = 0, end; start < cols; start = end) {
            const int32_t right = col_steps[varies * start], lower = row_steps[varies * start];
            const Index limit = cols - start < LONGEST_RUN ? cols : start + LONGEST_RUN;
            end = varies ? start + 1 : limit;
            while (end < limit && col_steps[end] == right && row_steps[end] == lower) end++;
            const Index top = r + lower / SHIFT_STEPS_PER_PX - 1, left = start + right / SHIFT_STEPS_PER_PX - 1;
            if (right < 0 || lower < 0 || top < 0 || left < 0) return 0;
            if (top + 4 > values->shape[1] || left + (end - start) + 3 > values->shape[2]) return 0;
            for (Index plane = 0; plane < out->shape[0]; plane++)
                shift_run(values, (char *)row_of(values, plane, top) + left * values->item,
                          weights[right % SHIFT_STEPS_PER_PX], weights[lower % SHIFT_STEPS_PER_PX], end - start,
                          (float *)row_of(out, plane, r) + start);
        }
    }
    return 1;
}

static void squares(const Array *values, const int64_t *tops, const int64_t *lefts, const Array *out) {
    const Index bytes = out->shape[3] * out->item;
    for (Index plane = 0; plane < out->shape[0]; plane++)
        for (Index at = 0; at < out->shape[1]; at++) {
            const char *from = (char *)row_of(values, plane, tops[at]) + lefts[at] * values->item;
            char *to = row_of(out, plane, at);
            for (Index r = 0; r < out->shape[2]; r++)
                memcpy(to + r * out->stride[2], from + r * values->stride[1], bytes);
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
