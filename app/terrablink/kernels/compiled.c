/* The kernels of the headers as a Python module. Each checks its arrays, and runs without the interpreter lock. */

#define Py_LIMITED_API 0x030B0000
#include <Python.h>

#include "loops.h"
#include "stream.h"

enum { MOST_ARRAYS = 20 };

/* The arrays of one call, which are its last arguments. */
typedef struct {
    Py_buffer buffers[MOST_ARRAYS];
    Array arrays[MOST_ARRAYS];
    int count;
} Call;

static PyObject *finish(Call *call, int fitting) {
    while (call->count) PyBuffer_Release(&call->buffers[--call->count]);
    if (fitting) Py_RETURN_NONE;
    if (!PyErr_Occurred()) PyErr_SetString(PyExc_ValueError, "The arguments do not fit the kernel; see plain.py.");
    return NULL;
}

static int has_type(const Py_buffer *buffer, char type) {
    const char format = buffer->format[strlen(buffer->format) - 1];
    switch (type) {
    case 'f': return format == 'f';
    case 'p': return format == 'f' || format == 'H';
    case 'b': return format == '?';
    case 'i': return strchr("il", format) && buffer->itemsize == 4;
    case 'q': return strchr("lq", format) && buffer->itemsize == 8;
    default: return format != 'O';
    }
}

/* Reads the leading `numbers`, and then an array for each type and count of axes in `kinds`, such as "f2 q1 >f1".
 * The types are float32, that or uint16, bool, int32, int64 and any; those after ">" are written to. */
static int begin(Call *call, PyObject *arguments, double *numbers, int number_count, const char *kinds) {
    int flags = PyBUF_RECORDS_RO;
    call->count = 0;
    for (int at = 0; at < number_count; at++) {
        PyObject *number = PyTuple_GetItem(arguments, at);
        if (!number || ((numbers[at] = PyFloat_AsDouble(number)) == -1 && PyErr_Occurred())) return 0;
    }
    for (const char *kind = kinds; *kind; kind++) {
        if (*kind == '>') flags = PyBUF_RECORDS;
        if (*kind == '>' || *kind == ' ') continue;
        const char type = *kind++;
        const int axes = *kind - '0';
        Py_buffer *buffer = &call->buffers[call->count];
        PyObject *object = PyTuple_GetItem(arguments, number_count + call->count);
        if (!object || PyObject_GetBuffer(object, buffer, flags) < 0) return 0;
        Array *array = &call->arrays[call->count++];
        if (buffer->ndim != axes || !has_type(buffer, type)) return 0;
        if (buffer->shape[axes - 1] > 1 && buffer->strides[axes - 1] != buffer->itemsize) return 0;
        *array = (Array){.data = buffer->buf, .item = buffer->itemsize};
        for (int axis = 0; axis < axes; axis++) {
            array->shape[axis] = buffer->shape[axis];
            array->stride[axis] = buffer->strides[axis];
        }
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

#define UNLOCKED(statement) Py_BEGIN_ALLOW_THREADS statement; Py_END_ALLOW_THREADS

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

static PyObject *call_shift(PyObject *module, PyObject *arguments) {
    Call call;
    if (!begin(&call, arguments, NULL, 0, "p3 i2 i2 >f3")) return finish(&call, 0);
    const Array *values = call.arrays, *across = values + 1, *down = values + 2, *out = values + 3;
    int fitting = values->shape[0] == out->shape[0] && has_shape(down, across->shape[0], across->shape[1]) &&
                  (has_shape(across, 1, 1) || has_shape(across, out->shape[1], out->shape[2]));
    UNLOCKED(fitting = fitting && shift(values, across, down, out))
    return finish(&call, fitting);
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

#define KERNEL(name) {#name, call_##name, METH_VARARGS, NULL}

static PyMethodDef kernels[] = {
    KERNEL(cell_variance), KERNEL(draw_in), KERNEL(flood), KERNEL(less_enlarged), KERNEL(logarithm),
    KERNEL(mix),           KERNEL(ratio),   KERNEL(shift), KERNEL(squares), KERNEL(five_views), {NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_compiled", .m_methods = kernels};

PyMODINIT_FUNC PyInit__compiled(void) { return PyModuleDef_Init(&definition); }
