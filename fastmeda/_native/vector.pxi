# Vector types, and the few functions built straight on the primitives of vector.h.
# To Cython `real` and `vreal` are floats, so + - * / work; C gives them their true width.
# Loops that step by LANES use `for i from ... by`, since range() needs a literal step to stay in C.
from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, M_LN2, M_SQRT2, ceil, exp, fabs, log, sqrt
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy, memset

import numpy as np

ctypedef Py_ssize_t index

cdef extern from "vector.h" nogil:
    ctypedef float real
    ctypedef float vreal
    ctypedef float voctet  # a vector of at most 8 lanes
    enum: VECTOR_BYTES, LANES, OCTET_LANES, TILE_ROWS, DOT_ROWS, MANTISSA_BITS, EXPONENT_BIAS
    bint CAN_FUSE_PAIRS

    vreal v_load(const void* p)
    vreal v_load_floats(const float* p)
    vreal v_load_octets(const real* p, index gap)  # runs of 8 values, `gap` apart
    void v_store(void* p, vreal v)
    void v_store_bytes(uint8_t* p, vreal v)
    vreal v_splat(real x)
    vreal v_lane_numbers()
    real v_first(vreal v)
    vreal v_swap(vreal v, int distance)
    vreal v_zip_low(vreal a, vreal b)
    vreal v_zip_high(vreal a, vreal b)
    vreal v_min(vreal a, vreal b)
    vreal v_max(vreal a, vreal b)
    vreal v_sqrt(vreal v)
    vreal v_abs(vreal v)
    vreal v_with_sign(vreal v, vreal of)
    vreal v_if_greater(vreal a, vreal b, vreal yes, vreal no)
    unsigned v_greater_mask(vreal a, vreal b)
    vreal v_mantissa(vreal v)
    vreal v_exponent(vreal v)
    # These treat their vectors as integers.
    vreal v_low_bits_to_exponent(vreal v)
    vreal v_add_bits(vreal a, vreal b)
    vreal v_from_integers(vreal v)
    vreal v_to_pairs(vreal low, vreal high)  # truncated to int16, two in each lane
    vreal v_dot_pairs(vreal a, vreal b)  # each lane holds two int16
    vreal v_add_dot_pairs(vreal sums, vreal a, vreal b)  # both at once, if CAN_FUSE_PAIRS
    vreal v_count_above(vreal counts, vreal a, vreal b)
    vreal v_count_bytes_above(vreal counts, vreal a, vreal b)

    voctet o_load(const real* p)
    void o_store(real* p, voctet v)
    voctet o_splat(real x)

    int lowest_bit(unsigned mask)
    void prefetch(const void* p)
    unsigned flush_subnormals()
    void restore_subnormals(unsigned old)

REAL = np.float32 if sizeof(real) == 4 else np.float64


cdef inline index round_up(index n, index multiple) noexcept nogil:
    return (n + multiple - 1) // multiple * multiple


cdef inline vreal v_total(vreal v) noexcept nogil:
    """The sum of the lanes, in every lane."""
    if LANES > 8:
        v = v + v_swap(v, 8)
    if LANES > 4:
        v = v + v_swap(v, 4)
    if LANES > 2:
        v = v + v_swap(v, 2)
    return v + v_swap(v, 1)


cdef inline vreal v_largest(vreal v) noexcept nogil:
    """The largest lane, in every lane."""
    if LANES > 8:
        v = v_max(v, v_swap(v, 8))
    if LANES > 4:
        v = v_max(v, v_swap(v, 4))
    if LANES > 2:
        v = v_max(v, v_swap(v, 2))
    return v_max(v, v_swap(v, 1))


cdef inline vreal v_load_some(const real* p, index count) noexcept nogil:
    """Load at most `count` values; the other lanes are zero."""
    cdef vreal v = v_splat(0)
    cdef index i
    if count >= LANES:
        return v_load(p)
    for i in range(count):
        (<real*>&v)[i] = p[i]
    return v


cdef inline void v_store_some(real* p, vreal v, index count) noexcept nogil:
    cdef vreal spilled
    if count >= LANES:
        v_store(p, v)
    elif count > 0:
        spilled = v
        memcpy(p, &spilled, count * sizeof(real))


cdef inline vreal v_exp(vreal x) noexcept nogil:
    """exp(x) = 2^n exp(r) for x <= 0, with a Taylor series in |r| <= ln(2) / 2."""
    cdef vreal floor = v_splat((2 - EXPONENT_BIAS) * M_LN2)
    # Adding 1.5 * 2^MANTISSA_BITS rounds to an integer and leaves it in the low bits.
    cdef vreal rounder = v_splat(1.5 * (<int64_t>1 << MANTISSA_BITS))
    cdef vreal clipped = v_max(x, floor)
    cdef vreal rounded = clipped * v_splat(1 / M_LN2) + rounder
    cdef vreal n = rounded - rounder
    cdef vreal r = clipped - n * v_splat(0.693359375) + n * v_splat(2.1219444005469058e-4)
    cdef vreal series = v_splat(0)
    cdef int i, degree = 7 if sizeof(real) == 4 else 13
    cdef double coefficient = 1.0 / 5040 if sizeof(real) == 4 else 1.0 / 6227020800.0
    for i in range(degree):
        series = (series + v_splat(coefficient)) * r
        coefficient *= degree - i
    series = v_add_bits(series + v_splat(1), v_low_bits_to_exponent(rounded))
    return v_if_greater(x, floor, series, v_splat(0))


cdef inline vreal v_log(vreal mantissa, vreal exponent) noexcept nogil:
    """log(mantissa 2^exponent) for a mantissa in [1, 2), by the series of 2 atanh."""
    cdef vreal one = v_splat(1), middle = v_splat(M_SQRT2), series = v_splat(0)
    cdef vreal m = v_if_greater(mantissa, middle, mantissa * v_splat(0.5), mantissa)
    cdef vreal z = (m - one) / (m + one)
    cdef int i, terms = 5 if sizeof(real) == 4 else 11
    for i in range(terms):
        series = series * z * z + v_splat(2.0 / (2 * (terms - i) - 1))
    return series * z + v_if_greater(mantissa, middle, exponent + one, exponent) * v_splat(M_LN2)
