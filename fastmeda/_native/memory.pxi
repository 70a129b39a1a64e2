# Working memory, and rows of input in any supported dtype.
from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from libc.stdlib cimport free, malloc


cdef int require(bint condition) except -1:
    """Kernels do not check bounds, so each one checks its shapes here first."""
    if not condition:
        raise ValueError("array shapes do not fit together; if this is a loaded model, it is damaged")
    return 0


cdef class Scratch:
    """Hands out cache-aligned buffers that live as long as it does."""
    cdef void* blocks[16]
    cdef int used

    cdef void* bytes(self, index count) except NULL:
        cdef void* block = malloc(count + 64) if self.used < 16 and count >= 0 else NULL
        if block == NULL:
            raise MemoryError(f"cannot allocate {count} bytes of working memory")
        self.blocks[self.used] = block
        self.used += 1
        return <void*>((<size_t>block + 63) & ~<size_t>63)

    cdef real* reals(self, index count) except NULL:
        return <real*>self.bytes(count * sizeof(real))

    cdef real* zeros(self, index count) except NULL:
        return <real*>memset(self.reals(count), 0, count * sizeof(real))

    def __dealloc__(self):
        cdef int i
        for i in range(self.used):
            free(self.blocks[i])


def aligned_zeros(index rows, index columns):
    """A matrix that starts on a cache line, as NumPy's own need not."""
    # Written now: a page of np.zeros that is read first faults twice, and the second time stops every core.
    room = np.empty(rows * columns + 16, REAL)
    cdef real[::1] flat = room
    cdef index skip = -<size_t>&flat[0] % 64 // sizeof(real)
    memset(&flat[0], 0, flat.shape[0] * sizeof(real))
    return room[skip:skip + rows * columns].reshape(rows, columns)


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


cdef union FloatBits:
    float value
    uint32_t bits


cdef inline float from_half(uint16_t half) noexcept nogil:
    """Widen a float16 without branches or subnormals, so that loops over it vectorise."""
    cdef FloatBits number, offset
    cdef uint32_t exponent = half & 0x7c00
    cdef uint32_t subnormal = -<uint32_t>(exponent == 0), special = -<uint32_t>(exponent == 0x7c00)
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


cdef void widen_range(const real* values, index count, real* bounds) noexcept nogil:
    """Lower bounds[0] and raise bounds[1] to take in the values; make bounds[2] NaN if one is not finite."""
    cdef vreal low = v_splat(bounds[0]), high = v_splat(bounds[1]), poison = v_splat(bounds[2]), x
    cdef index j
    for j from 0 <= j < count by LANES:
        x = v_load_some(values + j, count - j)
        low, high, poison = v_min(low, x), v_max(high, x), poison + (x - x)
    bounds[0], bounds[1], bounds[2] = -v_first(v_largest(-low)), v_first(v_largest(high)), v_first(v_total(poison))


def value_range(const real[:, :] values, int threads):
    """The least and the largest of the values and 0; NaN for both unless every value is finite."""
    cdef index i, rows = values.shape[0], width = values.shape[1]
    require(rows == 0 or width < 2 or values.strides[1] == sizeof(real))
    cdef index run = 1 + 16384 // max(width, 1) if values.strides[0] == width * <index>sizeof(real) else 1
    cdef Scratch scratch = Scratch()
    cdef real* bounds = scratch.zeros(16 * threads)
    with nogil:
        if threads == 1:  # even a team of one costs more than a small set
            for i from 0 <= i < rows by run:
                widen_range(&values[i, 0], min(run, rows - i) * width, bounds)
        else:
            for i in prange(0, rows, run, num_threads=threads, schedule="static"):
                widen_range(&values[i, 0], min(run, rows - i) * width, bounds + 16 * threadid())
        widen_range(bounds + 16, 16 * (threads - 1), bounds)
    return bounds[0] + bounds[2], bounds[1] + bounds[2]
