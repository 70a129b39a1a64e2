# Vector types, and the few functions built straight on the primitives of vector.h.
# To Cython `real` and `vreal` are floats, so + - * / work; C gives them their true width.
# The integer vectors are opaque to it, so it refuses to mix them up.
# Loops that step by LANES use `for i from ... by`, since range() needs a literal step to stay in C.
cimport cython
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
    ctypedef struct vint:  # LANES integers
        pass
    ctypedef struct vpairs:  # LANES pairs of int16
        pass
    ctypedef struct vbytes:  # VECTOR_BYTES unsigned bytes
        pass
    enum: VECTOR_BYTES, LANES, OCTET_LANES, TILE_ROWS, DOT_ROWS, MANTISSA_BITS, EXPONENT_BIAS

    vreal v_load(const real* p)
    vreal v_load_floats(const float* p)            # float64 only
    vreal v_load_octets(const real* p, index gap)  # float32 only: runs of 8 values, `gap` apart
    void v_store(real* p, vreal v)
    void v_store_bytes(uint8_t* p, vreal v)        # float32 only: truncates values in [0, 256)
    vreal v_splat(real x)                          # x in every lane
    vreal v_lane_numbers()                         # 0, 1, 2, ...
    real v_first(vreal v)
    vreal v_swap(vreal v, int distance)            # lane i gets lane i ^ distance
    vreal v_zip_low(vreal a, vreal b)              # a[0], b[0], a[1], b[1], ...
    vreal v_zip_high(vreal a, vreal b)             # the same, of the upper halves
    vreal v_min(vreal a, vreal b)                  # b where either is NaN
    vreal v_max(vreal a, vreal b)                  # b where either is NaN
    vreal v_sqrt(vreal v)
    vreal v_abs(vreal v)
    vreal v_with_sign(vreal v, vreal of)           # for v >= 0
    vreal v_if_greater(vreal a, vreal b, vreal yes, vreal no)
    unsigned v_greater_mask(vreal a, vreal b)      # bit i is a[i] > b[i]
    vreal v_mantissa(vreal v)                      # in [1, 2)
    vreal v_exponent(vreal v)                      # for v >= 0
    vreal v_times_power_of_two(vreal v, vreal rounded)  # v 2^n, for the integer n in the low bits of `rounded`

    voctet o_load(const real* p)
    void o_store(real* p, voctet v)
    voctet o_splat(real x)

    vint i_zeros()
    vint i_load(const int32_t* p)
    void i_store(int32_t* p, vint v)
    vint i_add(vint a, vint b)
    vint i_count_above(vint counts, vreal a, vreal b)  # adds 1 where a > b
    vreal i_to_reals(vint v)

    vbytes b_zeros()
    vbytes b_load(const uint8_t* p)
    void b_store(uint8_t* p, vbytes v)
    vbytes b_count_above(vbytes counts, vbytes a, vbytes b)

    # float32 only
    bint CAN_FUSE_PAIRS
    vpairs p_load(const int16_t* p)
    void p_store(int16_t* p, vpairs v)
    vpairs p_splat(const int16_t* pair)
    vpairs p_from_reals(vreal first, vreal second)  # truncates
    vint p_dot(vpairs a, vpairs b)                  # the dot product of each lane's pairs
    vint p_add_dot(vint sums, vpairs a, vpairs b)   # sums + p_dot(a, b); only if CAN_FUSE_PAIRS

    int lowest_bit(unsigned mask)
    void prefetch(const void* p)
    unsigned flush_subnormals()  # in this thread; returns the mode to restore
    void restore_subnormals(unsigned old)

cdef enum:  # sizes for local arrays, on any processor
    MOST_LANES = 16
    MOST_VECTOR_BYTES = 64
    MOST_TILE_ROWS = 8
    MOST_DOT_ROWS = 4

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
    # ln(2) in two parts, of which the first is short enough to multiply exactly.
    cdef vreal r = clipped - n * v_splat(0.693359375) + n * v_splat(2.1219444005469058e-4)
    cdef vreal series = v_splat(0)
    cdef int i, degree = 7 if sizeof(real) == 4 else 13
    cdef double coefficient = 1.0 / 5040 if sizeof(real) == 4 else 1.0 / 6227020800.0  # 1 / degree!
    for i in range(degree):
        series = (series + v_splat(coefficient)) * r
        coefficient *= degree - i
    series = v_times_power_of_two(series + v_splat(1), rounded)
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
