# The least and the largest values of a matrix, in one pass that also finds NaN and infinity.

cdef enum:
    RANGE_RUN = 16384  # contiguous rows are read about this many values at a time


cdef struct Range:
    real low, high  # of the values and 0; both NaN unless every value is finite


cdef Range range_of(const real* values, index count) noexcept nogil:
    cdef vreal low = v_splat(0), high = v_splat(0), x
    cdef vreal poison = v_splat(0)  # x - x is 0 for a finite x, and otherwise NaN
    cdef index j
    for j from 0 <= j < count by LANES:
        x = v_load_some(values + j, count - j)
        low = v_min(low, x)
        high = v_max(high, x)
        poison = poison + (x - x)
    poison = v_total(poison)
    return Range(v_first(poison - v_largest(-low)), v_first(poison + v_largest(high)))


cdef tuple ranges_of_runs(const real[:, :] values, index run, int threads):
    """The lows and the highs of each `run` rows, which must be contiguous."""
    cdef index rows = values.shape[0], width = values.shape[1], runs = (rows + run - 1) // run, i
    require(rows == 0 or width < 2 or values.strides[1] == sizeof(real))
    lows_array = np.empty(runs, REAL)
    highs_array = np.empty(runs, REAL)
    cdef real[::1] lows = lows_array, highs = highs_array
    cdef Range found
    for i in prange(runs, nogil=True, num_threads=threads, schedule="static"):
        found = range_of(&values[i * run, 0], min(run, rows - i * run) * width)
        lows[i] = found.low
        highs[i] = found.high
    return lows_array, highs_array


def row_ranges(const real[:, :] values, int threads):
    """For each row, the least and the largest of its values and 0; NaN for both unless every value is finite."""
    return ranges_of_runs(values, 1, threads)


def value_range(const real[:, :] values, int threads):
    """The least and the largest of the values and 0; NaN for both unless every value is finite."""
    cdef index width = values.shape[1], run = 1
    if values.strides[0] == width * <index>sizeof(real):
        run += RANGE_RUN // max(width, 1)
    lows, highs = ranges_of_runs(values, run, threads)
    return float(lows.min(initial=0)), float(highs.max(initial=0))
