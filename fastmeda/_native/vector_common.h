/* The vector types, and the primitives that GCC and Clang compile well for any processor. */
#include <stdint.h>
#include <string.h>

#if FASTMEDA_BITS == 32
typedef float real;
typedef int32_t lane_int;
typedef uint32_t lane_uint;
#define MANTISSA_BITS 23
#define EXPONENT_BIAS 127
#else
typedef double real;
typedef int64_t lane_int;
typedef uint64_t lane_uint;
#define MANTISSA_BITS 52
#define EXPONENT_BIAS 1023
#endif

#define LANES (VECTOR_BYTES * 8 / FASTMEDA_BITS)
#define OCTET_LANES (LANES < 8 ? LANES : 8)

#define VECTOR(type, name, bytes) typedef type name __attribute__((vector_size(bytes)))
VECTOR(real, vreal, VECTOR_BYTES);
VECTOR(real, voctet, OCTET_LANES * sizeof(real));
VECTOR(lane_int, vint, VECTOR_BYTES);
VECTOR(lane_uint, vuint, VECTOR_BYTES); /* for arithmetic that may wrap */
VECTOR(int16_t, vpairs, VECTOR_BYTES);
VECTOR(uint8_t, vbytes, VECTOR_BYTES);

/* Memory is read and written through these, at any address. */
#define UNALIGNED(type, name, bytes) VECTOR(type, name, bytes) __attribute__((aligned(1), may_alias))
UNALIGNED(real, unaligned_vreal, VECTOR_BYTES);
UNALIGNED(real, unaligned_voctet, OCTET_LANES * sizeof(real));
UNALIGNED(float, unaligned_floats, LANES * sizeof(float));
UNALIGNED(int32_t, unaligned_int32s, LANES * sizeof(int32_t));
UNALIGNED(int16_t, unaligned_vpairs, VECTOR_BYTES);
UNALIGNED(uint8_t, unaligned_vbytes, VECTOR_BYTES);

/* EACH_LANE(f, n) is the list f(0, n), f(1, n), ..., f(LANES - 1, n), since shuffles need constant places. */
#define LANES_2(f, n, at) f(at, n), f(at + 1, n)
#define LANES_4(f, n, at) LANES_2(f, n, at), LANES_2(f, n, at + 2)
#define LANES_8(f, n, at) LANES_4(f, n, at), LANES_4(f, n, at + 4)
#if LANES == 16
#define EACH_LANE(f, n) LANES_8(f, n, 0), LANES_8(f, n, 8)
#elif LANES == 8
#define EACH_LANE(f, n) LANES_8(f, n, 0)
#elif LANES == 4
#define EACH_LANE(f, n) LANES_4(f, n, 0)
#else
#define EACH_LANE(f, n) LANES_2(f, n, 0)
#endif
#define ZIPPED(i, from) ((from) + (i) / 2 + (i) % 2 * LANES)
#define SWAPPED(i, distance) (((i) ^ (distance)) % LANES)
#define NUMBERED(i, unused) (i)

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (vint){__VA_ARGS__})
#endif

#define PRIMITIVE static inline __attribute__((always_inline))
#define lowest_bit(mask) __builtin_ctz(mask)
#define prefetch(p) __builtin_prefetch(p)

/* ---- Reals ---- */

#define v_swap(v, distance) SHUFFLE(v, v, EACH_LANE(SWAPPED, distance))

PRIMITIVE vreal v_load(const real *p) {
    return *(const unaligned_vreal *)p;
}

PRIMITIVE void v_store(real *p, vreal v) {
    *(unaligned_vreal *)p = v;
}

/* Subtracting zero changes nothing, so it is compiled away. Adding zero would change -0. */
PRIMITIVE vreal v_splat(real x) {
    return x - (vreal){0};
}

PRIMITIVE vreal v_lane_numbers(void) {
    return (vreal){EACH_LANE(NUMBERED, 0)};
}

PRIMITIVE real v_first(vreal v) {
    return v[0];
}

PRIMITIVE vreal v_zip_low(vreal a, vreal b) {
    return SHUFFLE(a, b, EACH_LANE(ZIPPED, 0));
}

PRIMITIVE vreal v_zip_high(vreal a, vreal b) {
    return SHUFFLE(a, b, EACH_LANE(ZIPPED, LANES / 2));
}

PRIMITIVE vreal v_abs(vreal v) {
    vint sign_bit = (vint)v_splat(-0.0);
    return (vreal)((vint)v & ~sign_bit);
}

PRIMITIVE vreal v_with_sign(vreal v, vreal of) {
    vint sign_bit = (vint)v_splat(-0.0);
    return (vreal)((vint)v | ((vint)of & sign_bit));
}

/* The fraction's bits under the exponent of 1. */
PRIMITIVE vreal v_mantissa(vreal v) {
    vint fraction = (vint)v & (((lane_int)1 << MANTISSA_BITS) - 1);
    return (vreal)(fraction | (vint)v_splat(1));
}

PRIMITIVE vreal v_exponent(vreal v) {
    return __builtin_convertvector(((vint)v >> MANTISSA_BITS) - EXPONENT_BIAS, vreal);
}

/* The shift drops all of `rounded` but n, and lines n up with the exponent of v. */
PRIMITIVE vreal v_times_power_of_two(vreal v, vreal rounded) {
    return (vreal)((vuint)v + ((vuint)rounded << MANTISSA_BITS));
}

#if FASTMEDA_BITS == 32 && VECTOR_BYTES <= 32
/* A vector holds no more than one run of 8. */
PRIMITIVE vreal v_load_octets(const real *p, intptr_t gap) {
    (void)gap;
    return v_load(p);
}
#endif

#if FASTMEDA_BITS == 32 && VECTOR_BYTES == 16
/* Wider instruction sets have their own. */
PRIMITIVE void v_store_bytes(uint8_t *p, vreal v) {
    vint whole = __builtin_convertvector(v, vint);
    for (int lane = 0; lane < LANES; lane++)
        p[lane] = whole[lane];
}
#endif

/* ---- Octets ---- */

PRIMITIVE voctet o_load(const real *p) {
    return *(const unaligned_voctet *)p;
}

PRIMITIVE void o_store(real *p, voctet v) {
    *(unaligned_voctet *)p = v;
}

PRIMITIVE voctet o_splat(real x) {
    return x - (voctet){0};
}

/* ---- Integers ---- */

PRIMITIVE vint i_zeros(void) {
    return (vint){0};
}

PRIMITIVE vint i_load(const int32_t *p) {
    return __builtin_convertvector(*(const unaligned_int32s *)p, vint);
}

PRIMITIVE void i_store(int32_t *p, vint v) {
    *(unaligned_int32s *)p = __builtin_convertvector(v, unaligned_int32s);
}

PRIMITIVE vint i_add(vint a, vint b) {
    return (vint)((vuint)a + (vuint)b);
}

PRIMITIVE vreal i_to_reals(vint v) {
    return __builtin_convertvector(v, vreal);
}

/* ---- Bytes ---- */

PRIMITIVE vbytes b_zeros(void) {
    return (vbytes){0};
}

PRIMITIVE vbytes b_load(const uint8_t *p) {
    return *(const unaligned_vbytes *)p;
}

PRIMITIVE void b_store(uint8_t *p, vbytes v) {
    *(unaligned_vbytes *)p = v;
}

/* ---- Pairs of int16 ---- */

#if FASTMEDA_BITS == 32
PRIMITIVE vpairs p_load(const int16_t *p) {
    return *(const unaligned_vpairs *)p;
}

PRIMITIVE void p_store(int16_t *p, vpairs v) {
    *(unaligned_vpairs *)p = v;
}

PRIMITIVE vpairs p_splat(const int16_t *pair) {
    int32_t both;
    memcpy(&both, pair, sizeof both);
    return (vpairs)(both + (vint){0});
}

PRIMITIVE vpairs p_from_reals(vreal first, vreal second) {
    vuint low = (vuint)__builtin_convertvector(first, vint);
    vuint high = (vuint)__builtin_convertvector(second, vint);
    return (vpairs)((low & 0xffff) | (high << 16));
}
#endif
