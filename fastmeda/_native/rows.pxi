# Rows of input in any supported dtype.
from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer


cdef int require(bint condition) except -1:
    """Kernels do not check bounds, so each one checks its shapes here first."""
    if not condition:
        raise ValueError("array shapes do not fit together; if this is a loaded model, it is damaged")
    return 0


cdef struct Rows:
    const char* data
    index count, width, stride, itemsize  # the item size tells uint8, float16, float32 and float64 apart


cdef Rows rows_of(array) except *:
    """Describe a 2-D array whose rows are contiguous. The caller keeps the array alive."""
    cdef Py_buffer view
    cdef Rows rows
    PyObject_GetBuffer(array, &view, PyBUF_RECORDS_RO)
    try:
        require(view.ndim == 2 and view.format[0] in b"Befd")
        rows = Rows(<const char*>view.buf, view.shape[0], view.shape[1], view.strides[0], view.itemsize)
        require(rows.count == 0 or rows.width < 2 or view.strides[1] == view.itemsize)
    finally:
        PyBuffer_Release(&view)
    return rows


cdef inline const index* order_of(const index[::1] order) noexcept:
    """NULL for None, which leaves the rows in place."""
    if order is None:
        return NULL
    return &order[0]


cdef inline index row_at(const index* order, index place) noexcept nogil:
    return order[place] if order else place


cdef union FloatBits:
    float value
    uint32_t bits


cdef inline float from_half(uint16_t half) noexcept nogil:
    """Widen a float16 without branches or subnormals, so that loops over it vectorise."""
    cdef FloatBits number, offset
    cdef uint32_t exponent = half & 0x7c00
    cdef uint32_t subnormal = -<uint32_t>(exponent == 0), special = -<uint32_t>(exponent == 0x7c00)
    # 112 is the difference of the exponents' biases. A subnormal gets a leading 1, which is then subtracted.
    number.bits = ((<uint32_t>(half & 0x7fff) << 13) + (112 << 23) + (subnormal & 1 << 23)) | (special & 255 << 23)
    offset.bits = subnormal & 113 << 23
    number.value -= offset.value
    number.bits |= <uint32_t>(half & 0x8000) << 16
    return number.value


cdef void load_row(
    const Rows* rows, index row, index first, index width,
    const real* centre,  # IN  (width,)
    real gain,
    real* out,           # OUT (width,)
) noexcept nogil:
    """out = (rows[row, first : first + width] - centre) * gain"""
    cdef const char* source = rows.data + row * rows.stride + first * rows.itemsize
    cdef index j
    if rows.itemsize == 1:
        for j in range(width):
            out[j] = (<real>(<const uint8_t*>source)[j] - centre[j]) * gain
    elif rows.itemsize == 2:
        for j in range(width):
            out[j] = (<real>from_half((<const uint16_t*>source)[j]) - centre[j]) * gain
    elif rows.itemsize == 4:
        for j in range(width):
            out[j] = (<real>(<const float*>source)[j] - centre[j]) * gain
    else:
        for j in range(width):
            out[j] = <real>((<const double*>source)[j] - centre[j]) * gain
