/* The kernels of the headers as a Python module. Each checks its arrays, and runs without the interpreter lock. */

#define Py_LIMITED_API 0x030B0000
#include <Python.h>

#include "cutting.h"
#include "mixing.h"
#include "outlines.h"
#include "resampling.h"
#include "stream.h"
#include "sums.h"

enum { MOST_ARRAYS = 20 };

/* The arrays of one call, which are its last arguments. */
typedef struct {
    Py_buffer buffers[MOST_ARRAYS];
    Array arrays[MOST_ARRAYS];
    int count;
} Call;

static void release(Call *call) {
    while (call->count) PyBuffer_Release(&call->buffers[--call->count]);
}

static PyObject *finish(Call *call, int fitting) {
    release(call);
    if (fitting) Py_RETURN_NONE;
    if (!PyErr_Occurred())
        PyErr_SetString(PyExc_ValueError, "The arguments do not fit the kernel; see its definition.");
    return NULL;
}

/* The types are float32, any of a chunk's, bool, uint8, int64 and any at all. */
static int has_type(const Array *array, char type) {
    switch (type) {
    case 'c': return strchr("BHhf", array->type) != NULL;
    case 'b': return array->type == '?';
    case 'q': return strchr("lq", array->type) && array->item == 8;
    case '*': return array->type != 'O';
    default: return array->type == type;
    }
}

/* Whether an object is an array of a `kind`, which is a type and a count of axes, such as "f2". Its buffer must be
 * released either way. */
static int read_array(PyObject *object, const char *kind, int flags, Py_buffer *buffer, Array *array) {
    const int axes = kind[1] - '0';
    buffer->obj = NULL;
    if (!object || PyObject_GetBuffer(object, buffer, flags) < 0 || buffer->ndim != axes) return 0;
    *array = (Array){.data = buffer->buf, .item = buffer->itemsize, .type = buffer->format[strlen(buffer->format) - 1]};
    for (int axis = 0; axis < axes; axis++) {
        array->shape[axis] = buffer->shape[axis];
        array->stride[axis] = buffer->strides[axis];
    }
    const int contiguous = array->shape[axes - 1] <= 1 || !buffer->len || array->stride[axes - 1] == array->item;
    return contiguous && has_type(array, kind[0]);
}

/* Reads the leading `numbers`, and then an array for each of `kinds`, such as "f2 q1 >f1". Those after ">" are
 * written to, and "-" passes over an argument. */
static int begin(Call *call, PyObject *arguments, double *numbers, int number_count, const char *kinds) {
    int flags = PyBUF_RECORDS_RO, at = 0;
    call->count = 0;
    for (; at < number_count; at++) {
        PyObject *number = PyTuple_GetItem(arguments, at);
        if (!number || ((numbers[at] = PyFloat_AsDouble(number)) == -1 && PyErr_Occurred())) return 0;
    }
    for (const char *kind = kinds; *kind; kind++) {
        if (*kind == '>') flags = PyBUF_RECORDS;
        if (*kind == '-') at++;
        if (strchr("> -", *kind)) continue;
        const int slot = call->count++;
        if (!read_array(PyTuple_GetItem(arguments, at++), kind++, flags, &call->buffers[slot], &call->arrays[slot]))
            return 0;
    }
    return 1;
}

static int has_shape(const Array *array, Index rows, Index cols) {
    return array->shape[0] == rows && array->shape[1] == cols;
}

/* Whether there are `count` indexes, all from `least` to `most`. */
static int all_within(const Array *indexes, Index count, Index least, Index most) {
    const int64_t *values = row(indexes, 0);
    int within = indexes->shape[0] == count;
    for (Index at = 0; within && at < count; at++) within = least <= values[at] && values[at] <= most;
    return within;
}

#define UNLOCKED(statement)           \
    Py_BEGIN_ALLOW_THREADS statement; \
    Py_END_ALLOW_THREADS

/* From three arrays: the mean, the whitening and the weights. Gives 0 if they are not those of so many planes. */
static int read_ratio(Ratio *ratio, Index x_planes, Index planes, double lift, const Array *mean) {
    const Array *whitening = mean + 1, *weights = mean + 2;
    *ratio = (Ratio){x_planes, planes - x_planes, (float)lift, row(mean, 0), row(weights, 0), whitening};
    return planes <= MOST_PLANES && 0 < x_planes && x_planes < planes && mean->shape[0] == planes &&
           has_shape(whitening, 2 * planes - x_planes, planes) && weights->shape[0] == 3;
}

#define RATIO_KINDS " f1 f2 f1 "

static PyObject *call_ratio(PyObject *module, PyObject *arguments) {
    Call call;
    Ratio its;
    double numbers[2];
    if (!begin(&call, arguments, numbers, 2, "f2" RATIO_KINDS ">f1")) return finish(&call, 0);
    const Array *pixels = call.arrays, *out = pixels + 4;
    if (!read_ratio(&its, (Index)numbers[0], pixels->shape[0], numbers[1], pixels + 1) ||
        pixels->stride[0] % sizeof(float) || out->shape[0] != pixels->shape[1])
        return finish(&call, 0);
    UNLOCKED(ratio(&its, pixels, row(out, 0)))
    return finish(&call, 1);
}

static PyObject *call_five_views(PyObject *module, PyObject *arguments) {
    Call call;
    double numbers[5 + VIEWS];
    const char *kinds = "f3 f3 f2 f2" RATIO_KINDS RATIO_KINDS RATIO_KINDS RATIO_KINDS RATIO_KINDS ">f2";
    if (!begin(&call, arguments, numbers, 5 + VIEWS, kinds)) return finish(&call, 0);
    const Array *x = call.arrays, *y = x + 1, *ratios = x + 4, *out = ratios + 3 * VIEWS;
    const Index planes = x->shape[0] + y->shape[0], rows = out->shape[0], cols = out->shape[1];
    const double *lifts = numbers + 5;
    Views views = {
        .dates = {x, y},
        .structure = {(Index)numbers[0], (Index)numbers[1]},
        .logarithms = x + 2,
        .blurs = x + 3,
        .spot_origin = (float)numbers[2],
        .spot_gain = (float)numbers[3],
        .offset = (float)numbers[4],
    };
    int fitting = rows && cols && rows % 2 == 0 && cols % 2 == 0 && lifts[DETAIL] > 0 &&
                  has_shape(views.logarithms, planes, 2) && has_shape(views.blurs, BLURS, MOST_REACH + 1);
    for (int at = 0; at < 2; at++)
        fitting = fitting && views.dates[at]->shape[1] == 2 * rows && views.dates[at]->shape[2] == 2 * cols &&
                  0 <= views.structure[at] && views.structure[at] < views.dates[at]->shape[0];
    for (int at = 0; at < VIEWS; at++) {
        const int lone = at == DETAIL || at == TEXTURE;
        fitting &= read_ratio(&views.ratios[at], lone ? 1 : x->shape[0], lone ? 2 : planes, lifts[at], ratios + 3 * at);
    }
    if (!fitting) return finish(&call, 0);
    UNLOCKED(fitting = five_views(&views, out))
    return finish(&call, fitting || PyErr_NoMemory());
}

static PyObject *call_logarithm(PyObject *module, PyObject *arguments) {
    Call call;
    double numbers[2];
    if (!begin(&call, arguments, numbers, 2, "f1 >f1")) return finish(&call, 0);
    const Array *values = call.arrays, *out = values + 1;
    if (values->shape[0] != out->shape[0]) return finish(&call, 0);
    UNLOCKED(logarithm((float)numbers[0], (float)numbers[1], row(values, 0), row(out, 0), out->shape[0]))
    return finish(&call, 1);
}

static PyObject *call_less_enlarged(PyObject *module, PyObject *arguments) {
    Call call;
    if (!begin(&call, arguments, NULL, 0, "f2 f2 >f2")) return finish(&call, 0);
    const Array *plane = call.arrays, *half = plane + 1, *out = plane + 2;
    const Index rows = 2 * half->shape[0], cols = 2 * half->shape[1];
    if (!has_shape(plane, rows, cols) || !has_shape(out, rows, cols)) return finish(&call, 0);
    float *line = PyMem_Calloc(half->shape[1] + 2, sizeof *line);
    if (!line) return finish(&call, PyErr_NoMemory() != NULL);
    UNLOCKED(less_enlarged(plane, half, out, line))
    PyMem_Free(line);
    return finish(&call, 1);
}

static PyObject *call_cell_variance(PyObject *module, PyObject *arguments) {
    Call call;
    if (!begin(&call, arguments, NULL, 0, "f2 >f2")) return finish(&call, 0);
    const Array *plane = call.arrays, *out = plane + 1;
    if (!has_shape(plane, 2 * out->shape[0], 2 * out->shape[1])) return finish(&call, 0);
    UNLOCKED(cell_variance(plane, out))
    return finish(&call, 1);
}

static PyObject *call_mix(PyObject *module, PyObject *arguments) {
    Call call;
    if (!begin(&call, arguments, NULL, 0, "f2 f1 f3 >f3")) return finish(&call, 0);
    const Array *matrix = call.arrays, *offset = matrix + 1, *planes = matrix + 2, *out = matrix + 3;
    if (planes->shape[0] > MOST_PLANES || !has_shape(matrix, out->shape[0], planes->shape[0]) ||
        offset->shape[0] != out->shape[0] || planes->shape[1] != out->shape[1] || planes->shape[2] != out->shape[2])
        return finish(&call, 0);
    UNLOCKED(mix(matrix, row(offset, 0), planes, out))
    return finish(&call, 1);
}

static PyObject *call_draw_in(PyObject *module, PyObject *arguments) {
    Call call;
    double most;
    if (!begin(&call, arguments, &most, 1, ">f2 f1")) return finish(&call, 0);
    const Array *vectors = call.arrays, *squared_length = vectors + 1;
    if (squared_length->shape[0] != vectors->shape[1]) return finish(&call, 0);
    UNLOCKED(draw_in((float)most, vectors, row(squared_length, 0)))
    return finish(&call, 1);
}

static Array plane_of(const Array *array, Index at) {
    return (Array){row(array, at), {array->shape[1], array->shape[2]}, {array->stride[1]}};
}

/* From its two factors. Gives 0 unless its limits are in order, and small enough to count in steps. */
static int read_field(Field *field, const Array *factors, const int64_t *limits_px) {
    const int64_t furthest_px = 1 << 18;
    *field = (Field){factors, factors + 1, limits_px[0], limits_px[1]};
    return -furthest_px <= limits_px[0] && limits_px[0] <= limits_px[1] && limits_px[1] <= furthest_px;
}

/* From a pair of values and their state, with two buffers to release. */
static int read_chunk(Chunk *chunk, PyObject *pair, Index planes, const int64_t *corner, Py_buffer *buffers) {
    chunk->top = corner[0], chunk->left = corner[1];
    return read_array(PyTuple_GetItem(pair, 0), "c3", PyBUF_RECORDS_RO, buffers, &chunk->values) &&
           read_array(PyTuple_GetItem(pair, 1), "B2", PyBUF_RECORDS_RO, buffers + 1, &chunk->state) &&
           chunk->values.shape[0] == planes && has_shape(&chunk->state, chunk->values.shape[1], chunk->values.shape[2]);
}

static PyObject *call_resample(PyObject *module, PyObject *arguments) {
    Call call;
    double nodata;
    if (!begin(&call, arguments, &nodata, 1, "- q2 f2 q2 f3 f3 >f3 B2")) return finish(&call, 0);
    const Array *corners = call.arrays, *scales = corners + 1, *limits_px = corners + 2, *by_row = corners + 3;
    const Array *by_col = corners + 4, *values = corners + 5, *state = corners + 6;
    const Index planes = values->shape[0], rows = values->shape[1], cols = values->shape[2];
    PyObject *list = PyTuple_GetItem(arguments, 1);
    const Index count = PyList_Size(list);
    if (!has_shape(corners, count, 2) || !has_shape(scales, 2, planes) || !has_shape(limits_px, 2, 2) ||
        !has_shape(by_row, 2, rows) || !has_shape(by_col, 2, by_row->shape[2]) || !has_shape(state, rows, cols) ||
        (by_col->shape[2] != 1 && by_col->shape[2] != cols))
        return finish(&call, 0);
    Chunk *chunks = PyMem_Calloc(count + 1, sizeof *chunks);
    Py_buffer *buffers = PyMem_Calloc(2 * count + 1, sizeof *buffers);
    Source source = {chunks, count, row(scales, 0), row(scales, 1), (uint8_t)nodata};
    Array factors[] = {plane_of(by_row, 0), plane_of(by_col, 0), plane_of(by_row, 1), plane_of(by_col, 1)};
    int fits = chunks && buffers;
    int fitting = fits && read_field(&source.across, factors, row(limits_px, 0)) &&
                  read_field(&source.down, factors + 2, row(limits_px, 1));
    for (Index at = 0; fitting && at < count; at++)
        fitting = read_chunk(chunks + at, PyList_GetItem(list, at), planes, row(corners, at), buffers + 2 * at);
    if (fitting) {
        UNLOCKED(fits = resample(&source, values, state))
    }
    for (Index at = 0; buffers && at < 2 * count; at++) PyBuffer_Release(buffers + at);
    PyMem_Free(chunks), PyMem_Free(buffers);
    return finish(&call, fits ? fitting : PyErr_NoMemory() != NULL);
}

static PyObject *call_outlines(PyObject *module, PyObject *arguments) {
    Call call;
    double step;
    if (!begin(&call, arguments, &step, 1, "b3 q2")) return finish(&call, 0);
    const Array *masks = call.arrays, *corners = masks + 1;
    const Index count = masks->shape[0];
    if (!has_shape(corners, count, 2) || (masks->shape[1] + 2) * (masks->shape[2] + 2) > INT32_MAX)
        return finish(&call, 0);
    size_t (*spans)[2] = PyMem_Calloc(count + 1, sizeof *spans);
    Bytes wkb = {.lost = !spans};
    if (spans) {
        UNLOCKED(outlines(step, masks, corners, spans, &wkb))
    }
    release(&call);
    PyObject *shapes = wkb.lost ? PyErr_NoMemory() : PyList_New(count);
    for (Index at = 0; shapes && at < count; at++) {
        PyObject *shape = PyBytes_FromStringAndSize(wkb.data + spans[at][0], spans[at][1] - spans[at][0]);
        if (!shape || PyList_SetItem(shapes, at, shape) < 0) Py_CLEAR(shapes);
    }
    PyMem_Free(spans), free(wkb.data);
    return shapes;
}

static PyObject *call_squares(PyObject *module, PyObject *arguments) {
    Call call;
    if (!begin(&call, arguments, NULL, 0, "*3 q1 q1 >*4")) return finish(&call, 0);
    const Array *values = call.arrays, *tops = values + 1, *lefts = values + 2, *out = values + 3;
    if (values->item != out->item || values->shape[0] != out->shape[0] ||
        !all_within(tops, out->shape[1], 0, values->shape[1] - out->shape[2]) ||
        !all_within(lefts, out->shape[1], 0, values->shape[2] - out->shape[3]))
        return finish(&call, 0);
    UNLOCKED(squares(values, row(tops, 0), row(lefts, 0), out))
    return finish(&call, 1);
}

static PyObject *call_flood(PyObject *module, PyObject *arguments) {
    Call call;
    double numbers[2];
    if (!begin(&call, arguments, numbers, 2, "f2 q1 q1 >b3 b1")) return finish(&call, 0);
    const Array *score = call.arrays, *rows = score + 1, *cols = score + 2, *regions = score + 3, *highest = score + 4;
    const Index count = regions->shape[0], side = regions->shape[1], reach = side / 2;
    if (side % 2 == 0 || side > LARGEST_SIDE || regions->shape[2] != side || (count && regions->stride[1] != side) ||
        highest->shape[0] != count || !all_within(rows, count, reach, score->shape[0] - 1 - reach) ||
        !all_within(cols, count, reach, score->shape[1] - 1 - reach))
        return finish(&call, 0);
    UNLOCKED(flood((float)numbers[0], (float)numbers[1], score, row(rows, 0), row(cols, 0), regions, row(highest, 0)))
    return finish(&call, 1);
}

static PyObject *call_correlate(PyObject *module, PyObject *arguments) {
    Call call;
    if (!begin(&call, arguments, NULL, 0, "f2 f2 >f2")) return finish(&call, 0);
    const Array *fixed = call.arrays, *moving = fixed + 1, *out = fixed + 2;
    if (!has_shape(out, moving->shape[0] - fixed->shape[0] + 1, moving->shape[1] - fixed->shape[1] + 1))
        return finish(&call, 0);
    UNLOCKED(correlate(fixed, moving, out))
    return finish(&call, 1);
}

static PyObject *call_mean_products(PyObject *module, PyObject *arguments) {
    Call call;
    if (!begin(&call, arguments, NULL, 0, "f2 f2 >f2")) return finish(&call, 0);
    const Array *one = call.arrays, *other = one + 1, *out = one + 2;
    if (!has_shape(other, one->shape[0], one->shape[1]) || !out->shape[0] || !out->shape[1] ||
        one->shape[0] % out->shape[0] || one->shape[1] % out->shape[1])
        return finish(&call, 0);
    mean_products(one, other, out); /* too brief to be worth giving up the lock */
    return finish(&call, 1);
}

static PyObject *call_sum_logs(PyObject *module, PyObject *arguments) {
    Call call;
    double numbers[3];
    if (!begin(&call, arguments, numbers, 3, "f2 B2 q2 >f2")) return finish(&call, 0);
    const Array *plane = call.arrays, *state = plane + 1, *points = plane + 2, *out = plane + 3;
    const Index reach = (Index)numbers[0], count = points->shape[0], rows = plane->shape[0], cols = plane->shape[1];
    int fitting = 0 < reach && reach < rows && has_shape(state, rows, cols) && has_shape(points, count, 2) &&
                  has_shape(out, 2, count);
    for (Index at = 0, latest_row = reach; fitting && at < count; at++) {
        const int64_t *point = row(points, at);
        fitting = latest_row <= point[0] && point[0] < rows - reach && reach <= point[1] && point[1] < cols - reach;
        latest_row = point[0];
    }
    if (!fitting) return finish(&call, 0);
    UNLOCKED(fitting = sum_logs(reach, (float)numbers[1], (float)numbers[2], plane, state, points, out))
    return finish(&call, fitting || PyErr_NoMemory());
}

static PyObject *call_cheapest_merges(PyObject *module, PyObject *arguments) {
    Call call;
    if (!begin(&call, arguments, NULL, 0, "f2 f1 >q1")) return finish(&call, 0);
    const Array *centres = call.arrays, *sizes = centres + 1, *nearest = centres + 2;
    int fitting = sizes->shape[0] == centres->shape[1] && nearest->shape[0] == centres->shape[1];
    if (!fitting) return finish(&call, 0);
    UNLOCKED(fitting = cheapest_merges(centres, row(sizes, 0), row(nearest, 0)))
    return finish(&call, fitting || PyErr_NoMemory());
}

static PyObject *call_departures(PyObject *module, PyObject *arguments) {
    Call call;
    if (!begin(&call, arguments, NULL, 0, "f3 f2 f2 >f2 f2")) return finish(&call, 0);
    const Array *change = call.arrays, *ground = change + 1, *direction = change + 2, *size = change + 3;
    const Array *along = change + 4;
    const Index channels = change->shape[0], count = change->shape[1], pixels = change->shape[2];
    if (!has_shape(ground, channels, count) || !has_shape(direction, channels, count) ||
        !has_shape(size, count, pixels) || !has_shape(along, count, pixels))
        return finish(&call, 0);
    UNLOCKED(departures(change, ground, direction, size, along))
    return finish(&call, 1);
}

static int are_squares(const Array *array, Index count, Index side) {
    return has_shape(array, count, side) && array->shape[2] == side;
}

static PyObject *call_keep_parts(PyObject *module, PyObject *arguments) {
    Call call;
    double least;
    if (!begin(&call, arguments, &least, 1, "b3 b3 q1 >b3")) return finish(&call, 0);
    const Array *scored = call.arrays, *summits = scored + 1, *peaks = scored + 2, *changed = scored + 3;
    const Index count = peaks->shape[0], side = changed->shape[1];
    if (side > LARGEST_SIDE || !are_squares(scored, count, side) || !are_squares(summits, count, side) ||
        !are_squares(changed, count, side))
        return finish(&call, 0);
    UNLOCKED(keep_parts((Index)least, scored, summits, row(peaks, 0), changed))
    return finish(&call, 1);
}

#define KERNEL(name) {#name, call_##name, METH_VARARGS, NULL}

static PyMethodDef kernels[] = {
    KERNEL(cell_variance), KERNEL(cheapest_merges), KERNEL(correlate),
    KERNEL(departures),    KERNEL(draw_in),         KERNEL(five_views),
    KERNEL(flood),         KERNEL(keep_parts),      KERNEL(less_enlarged),
    KERNEL(logarithm),     KERNEL(mean_products),   KERNEL(mix),
    KERNEL(outlines),      KERNEL(ratio),           KERNEL(resample),
    KERNEL(squares),       KERNEL(sum_logs),        {NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_compiled", .m_methods = kernels};

PyMODINIT_FUNC PyInit__compiled(void) { return PyModuleDef_Init(&definition); }
