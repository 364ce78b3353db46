/* What all the kernels share. Nothing in these headers knows of Python.
 *
 * Loops are written for the compiler to vectorise. A pixel's result must not depend on where in a row it lies, so the
 * end of a row gets the same arithmetic as the rest.
 */

#pragma once

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Built twice on x86-64 Linux, and chosen by the processor when it is loaded. Loops that part or merge odd and even
 * values go without, since wide registers do that no faster. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && __GNUC__ >= 12
#define VECTORISED __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define VECTORISED
#endif

#ifdef _MSC_VER
#define restrict __restrict
#define INLINE static __forceinline
#define __builtin_prefetch(address) (void)(address)
#else
#define INLINE static inline __attribute__((always_inline))
#endif

/* Left to itself the compiler keeps running sums in memory, and not in registers. */
#ifdef __GNUC__
typedef float Lanes __attribute__((vector_size(32), aligned(4), may_alias));
#else
typedef float Lanes;
#endif

enum { LANES = sizeof(Lanes) / sizeof(float), MOST_PLANES = 256, CACHE_LINE_BYTES = 64 };
enum { STRIP = 32, STRIP_LANES = STRIP / LANES }; /* values that are worked on together */
enum { LINE_VALUES = CACHE_LINE_BYTES / sizeof(float) };

typedef ptrdiff_t Index;

/* Strides are in bytes. */
typedef struct {
    char *data;
    Index shape[4], stride[4], item;
    char type; /* as Python's struct module writes it */
} Array;

INLINE Index smaller(Index one, Index other) { return one < other ? one : other; }

INLINE Index larger(Index one, Index other) { return one > other ? one : other; }

INLINE void *row(const Array *array, Index at) { return array->data + at * array->stride[0]; }

INLINE void *row_of(const Array *array, Index plane, Index at) {
    return array->data + plane * array->stride[0] + at * array->stride[1];
}

/* At most `LINE_VALUES` on. A load that spans two lines takes twice as long. */
INLINE float *at_a_cache_line(float *values) {
    return values + LINE_VALUES - (uintptr_t)values / sizeof(float) % LINE_VALUES;
}

/* Asks for memory that will soon be read, so that waiting for it overlaps other work. */
INLINE void fetch(const void *start, Index bytes) {
    for (Index at = 0; at < bytes; at += CACHE_LINE_BYTES) __builtin_prefetch((const char *)start + at);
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
