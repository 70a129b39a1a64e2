# Dense SIFT with a flat window, as VLFeat's vl_phow defines it.
#
# Bin (by, bx, t) of the descriptor at (x, y) is w[by] w[bx] H_t(x + s bx, y + s by), where H_t is the
# gradient mass of orientation t under a tent of half-width s, and w the mean of a Gaussian window
# over each bin. Those points lie on a lattice of pitch g = gcd(s, step). A tent of half-width s is a
# sum of tents of half-width g on that lattice, weighted by a tent of half-width s/g. So one narrow
# filter takes the image down to the lattice, and the wide filter runs there.

cdef struct GridLevel:
    index size          # of a bin, in pixels
    index pitch         # gcd(size, step)
    index offset        # of the first patch, from the left and from the top
    index across, down  # patches


GRID_LEVEL = np.dtype([(name, np.intp) for name in ("size", "pitch", "offset", "across", "down")])


cdef struct SiftScale:
    index size, step, offset, across, down  # bin size, and the grid of descriptors
    index pitch, ratio                      # g and s/g
    index columns, rows                     # lattice points that descriptors read
    index first                             # the number of its first descriptor


cdef struct SiftWork:
    # For the largest bin size, `taps` is 2 size + 1, which no filter exceeds.
    real* line            # (stride,), with a margin of over `size` at each end: a row in the middle of its blur
    real* blurred         # (height, stride), with a margin before it. It is dead by the time `lattice` overwrites it.
    real* gradients       # (2, height, stride): magnitudes and angles
    real* binned          # (stride, 8): one row of the lattice, at every pixel
    real* thinned         # (stride + taps, 8): the same at the lattice's columns, and the wide tent's margin
    real* lattice         # (rows + 2 ratio, lattice_stride)
    real* gaussian        # (taps,): the filters' weights
    real* narrow
    real* wide
    const real** sources  # (taps,): what a filter sums
    const real** shifts   # (taps,): `line`, moved by each tap of the blur


cdef void weighted_sum(const real** sources, const real* weights, index taps, real* out, index count) noexcept nogil:
    """out = sum_i weights[i] sources[i], over `count` rounded up to 4 vectors. `out` may be sources[0]."""
    cdef vreal sums[4]
    cdef index x, i, v
    for x from 0 <= x < count by 4 * LANES:
        for v in range(4):
            sums[v] = v_splat(0)
        for i in range(taps):
            for v in range(4):
                sums[v] = sums[v] + v_splat(weights[i]) * v_load(sources[i] + x + v * LANES)
        for v in range(4):
            v_store(out + x + v * LANES, sums[v])


cdef inline index clamp(index i, index count) noexcept nogil:
    return max(0, min(i, count - 1))


cdef void fill_tent(real* weights, index half_width) noexcept nogil:
    cdef index i
    for i in range(2 * half_width - 1):
        weights[i] = 1 - fabs(i + 1 - half_width) / half_width


cdef void blur(
    const real* image, index height, index width, index stride, double sigma, const SiftWork* work,
) noexcept nogil:
    cdef real* out = work.blurred
    cdef real* line = work.line
    cdef real* weights = work.gaussian
    cdef const real** sources = work.sources
    cdef index y, i, radius = <index>ceil(4 * sigma), taps = 2 * radius + 1
    cdef double total = 0
    for i in range(taps):
        weights[i] = exp(-0.5 * ((i - radius) / sigma) * ((i - radius) / sigma))
        total += weights[i]
    scale(weights, taps, 1 / total)
    for i in range(taps):
        work.shifts[i] = line + i - radius
    for y in range(height):
        for i in range(taps):
            sources[i] = image + clamp(y + i - radius, height) * stride
        weighted_sum(sources, weights, taps, line, width)
        for i in range(radius):
            line[-1 - i] = line[0]
            line[width + i] = line[width - 1]
        weighted_sum(work.shifts, weights, taps, out + y * stride, width)
    for y in range(height):  # extend each row linearly, so that central differences are one-sided at its ends
        out[y * stride - 1] = 2 * out[y * stride] - out[y * stride + 1]
        out[y * stride + width] = 2 * out[y * stride + width - 1] - out[y * stride + width - 2]


cdef void gradients(
    const real* image, index height, index width, index stride, real* magnitude, real* angle,
) noexcept nogil:
    """Angles are in bins, in [-4, 4], by the cubic arctangent on which VLFeat's values rest."""
    cdef vreal gx, gy, ax, ay, r, turn, zero = v_splat(0), to_bins = v_splat(4 / 3.141592653589793)
    cdef index x, y, at, up, down
    for y in range(height):
        up = clamp(y - 1, height)
        down = clamp(y + 1, height)
        for x from 0 <= x < width by LANES:
            at = y * stride + x
            gx = v_splat(0.5) * (v_load(image + at + 1) - v_load(image + at - 1))
            gy = v_splat(1.0 / (down - up)) * (v_load(image + down * stride + x) - v_load(image + up * stride + x))
            ax = v_abs(gx)
            ay = v_abs(gy) + v_splat(1.1920929e-7)
            r = (ax - ay) / (ax + ay)
            turn = v_splat(1) + (v_splat(0.1821) * r * r - v_splat(0.9675)) * r * to_bins
            v_store(angle + at, v_with_sign(v_if_greater(zero, gx, v_splat(4) - turn, turn), gy))
            v_store(magnitude + at, v_sqrt(gx * gx + gy * gy))


cdef void bin_orientations(
    const real** magnitudes, index to_angle,  # IN  rows of the image; the angles lie `to_angle` further on
    const real* weights, index taps, index width,
    real* out,                                # OUT (width, 8): the rows' weighted sum for each orientation
) noexcept nogil:
    cdef vreal bins[8]
    cdef vreal mass, angle, gap, zero = v_splat(0)
    cdef index x, i
    cdef int t
    for x from 0 <= x < width by LANES:
        for t in range(8):
            bins[t] = zero
        for i in range(taps):
            mass = v_load(magnitudes[i] + x) * v_splat(weights[i])
            angle = v_load(magnitudes[i] + to_angle + x)
            for t in range(4):  # bins t and t + 4 are opposite, so one distance serves both
                gap = v_abs(angle - v_splat(t))
                bins[t] = bins[t] + mass * v_max(v_splat(1) - gap, zero)
                bins[t + 4] = bins[t + 4] + mass * v_max(v_splat(1) - v_abs(gap - v_splat(4)), zero)
        interleave(bins, 8)
        for t in range(8):
            v_store(out + 8 * x + t * LANES, bins[t])


cdef void thin_columns(
    const SiftScale* s, const real* line, index width, const real* weights, real* out,
) noexcept nogil:
    """The narrow tent along a row of (width, 8), at the lattice's columns and the wide tent's margin."""
    cdef voctet total
    cdef index u, i, t, left, taps = 2 * s.pitch - 1
    for u in range(s.columns + 2 * s.ratio - 2):
        left = s.offset + (u - s.ratio) * s.pitch + 1
        for t from 0 <= t < 8 by OCTET_LANES:
            total = o_splat(0)
            if taps == 3 and 0 <= left <= width - 3:  # the default grid's pitch, unrolled
                for i in range(3):
                    total = total + o_splat(weights[i]) * o_load(line + 8 * (left + i) + t)
            else:
                for i in range(taps):
                    total = total + o_splat(weights[i]) * o_load(line + 8 * clamp(left + i, width) + t)
            o_store(out + 8 * u + t, total)


cdef void describe(
    const SiftScale* s, const real* lattice, index stride, real threshold, uint8_t* out,
) noexcept nogil:
    """Gather, weight, normalise and quantise each descriptor while it is in registers."""
    cdef real window[4]
    cdef real weights[128]
    cdef vreal bins[32]  # 128 values, in vectors of at least 4
    cdef vreal mass, squares, factor, epsilon = v_splat(1.1920929e-7), zero = v_splat(0)
    cdef vreal least_mass = v_splat(threshold * (3 * s.size + 1) * (3 * s.size + 1))
    cdef index x, y, b, i, gap = 8 * s.ratio, hop = s.step // s.pitch
    cdef const real* corner
    cdef double z
    for b in range(4):
        window[b] = 0
        for i in range(1 - s.size, s.size):
            z = (i - s.size * (b - 1.5)) / (1.5 * s.size)
            window[b] += exp(-0.5 * z * z) / (2 * s.size - 1)
    for i in range(128):
        weights[i] = window[i // 32] * window[i // 8 % 4]
    for y in range(s.down):
        for x in range(s.across):
            corner = lattice + (y * stride + 8 * x) * hop
            mass = zero
            squares = zero
            for b in range(128 // LANES):
                i = b * LANES  # value i is orientation i % 8 of the bin in row i // 32 and column i // 8 % 4
                bins[b] = v_load_octets(corner + i // 32 * s.ratio * stride + i // 8 % 4 * gap + i % 8, gap)
                bins[b] = bins[b] * v_load(weights + i)
                mass = mass + bins[b]
                squares = squares + bins[b] * bins[b]
            factor = v_splat(1) / (v_sqrt(v_total(squares)) + epsilon)
            squares = zero
            for b in range(128 // LANES):
                bins[b] = v_min(bins[b] * factor, v_splat(0.2))
                squares = squares + bins[b] * bins[b]
            factor = v_if_greater(least_mass, v_total(mass), zero, v_splat(512) / (v_sqrt(v_total(squares)) + epsilon))
            for b in range(128 // LANES):
                v_store_bytes(out + b * LANES, v_min(bins[b] * factor, v_splat(255)))
            out += 128


cdef inline index filter_stride(index width) noexcept nogil:
    """Room for weighted_sum's four vectors at a time, and a line that puts successive rows in different cache sets."""
    return round_up(width, 4 * MOST_LANES) + LINE_REALS


cdef inline index lattice_stride(const SiftScale* s) noexcept nogil:
    return filter_stride(8 * s.columns)


cdef void sift_at_scale(
    const SiftScale* s, const real* image, index height, index width, index stride, real threshold,
    const SiftWork* work,
    uint8_t* out,  # OUT (down * across, 128)
) noexcept nogil:
    cdef index plane = height * stride, pitch = lattice_stride(s), taps = 2 * s.ratio - 1, u, i
    cdef real* magnitude = work.gradients
    cdef real* lattice = work.lattice
    cdef real* narrow = work.narrow
    cdef real* wide = work.wide
    cdef const real** sources = work.sources
    blur(image, height, width, stride, s.size / 6.0, work)
    gradients(work.blurred, height, width, stride, magnitude, magnitude + plane)
    fill_tent(narrow, s.pitch)
    fill_tent(wide, s.ratio)
    for u in range(s.rows + taps - 1):
        for i in range(2 * s.pitch - 1):
            sources[i] = magnitude + clamp(s.offset + (u - s.ratio) * s.pitch + 1 + i, height) * stride
        bin_orientations(sources, plane, narrow, 2 * s.pitch - 1, width, work.binned)
        thin_columns(s, work.binned, width, narrow, work.thinned)
        for i in range(taps):
            sources[i] = work.thinned + 8 * i
        weighted_sum(sources, wide, taps, lattice + u * pitch, 8 * s.columns)
        if u >= taps - 1:
            for i in range(taps):
                sources[i] = lattice + (u - taps + 1 + i) * pitch
            weighted_sum(sources, wide, taps, lattice + (u - taps + 1) * pitch, 8 * s.columns)
    describe(s, lattice, pitch, threshold, out)


cdef SiftScale plan_scale(GridLevel level, index step, index first, index height, index width) except *:
    require(level.size > 0 and level.pitch > 0 and level.offset >= 0 and level.across > 0 and level.down > 0)
    require(step > 0 and step % level.pitch == 0 and level.size % level.pitch == 0)
    cdef index ratio = level.size // level.pitch
    cdef index columns = (level.across - 1) * step // level.pitch + 3 * ratio + 1
    cdef index rows = (level.down - 1) * step // level.pitch + 3 * ratio + 1
    require(level.offset + (columns - 1) * level.pitch < width and level.offset + (rows - 1) * level.pitch < height)
    return SiftScale(
        size=level.size, step=step, offset=level.offset, across=level.across, down=level.down,
        pitch=level.pitch, ratio=ratio, columns=columns, rows=rows, first=first,
    )


cdef SiftWork new_sift_work(
    Scratch scratch, const SiftScale* scales, index n_scales, index height, index stride,
) except *:
    """Buffers that are large enough for any of the scales."""
    cdef index largest = 0, lattice_size = 0, i
    for i in range(n_scales):
        largest = max(largest, scales[i].size)
        lattice_size = max(lattice_size, (scales[i].rows + 2 * scales[i].ratio) * lattice_stride(scales + i))
    cdef index taps = 2 * largest + 1, margin = round_up(largest + 1, LINE_REALS)
    cdef SiftWork work
    work.line = scratch.zeros(margin + stride + margin) + margin
    work.blurred = scratch.reals(margin + max(height * stride, lattice_size)) + margin
    work.lattice = work.blurred
    work.gradients = scratch.reals(2 * height * stride)
    work.binned = scratch.zeros(stride * 8)
    work.thinned = scratch.zeros((stride + taps) * 8)
    work.gaussian = scratch.reals(taps)
    work.narrow = scratch.reals(taps)
    work.wide = scratch.reals(taps)
    work.sources = <const real**>scratch.take(taps, sizeof(void*))
    work.shifts = <const real**>scratch.take(taps, sizeof(void*))
    return work


def place_patches(const GridLevel[::1] levels, index step, float[:, ::1] xy, float[::1] sizes):
    """Write each patch's centre and bin size, in the order of `dense_sift`."""
    cdef index n, across, down, i = 0
    cdef GridLevel level
    cdef float first
    for n in range(levels.shape[0]):
        level = levels[n]
        require(i + level.across * level.down <= xy.shape[0] == sizes.shape[0] and xy.shape[1] == 2)
        first = level.offset + 1.5 * level.size
        for down in range(level.down):
            for across in range(level.across):
                xy[i, 0] = first + across * step
                xy[i, 1] = first + down * step
                sizes[i] = level.size
                i += 1


def dense_sift(pixels, double gain, const GridLevel[::1] levels, index step, double threshold, int threads):
    """uint8 descriptors (m, 128) of pixels * gain, level by level."""
    cdef Rows source = rows_of(pixels)
    cdef index height = source.count, width = source.width, stride = filter_stride(width)
    cdef index n_scales = levels.shape[0], count = 0, i
    threads = max(1, min(threads, n_scales))
    cdef Scratch scratch = Scratch()
    cdef SiftScale* scales = <SiftScale*>scratch.take(n_scales, sizeof(SiftScale))
    for i in range(n_scales):
        scales[i] = plan_scale(levels[i], step, count, height, width)
        count += scales[i].across * scales[i].down
    cdef real* zeros = scratch.zeros(width)
    cdef real* image = scratch.reals(height * stride)  # zero beyond the width
    cdef SiftWork* works = <SiftWork*>scratch.take(threads, sizeof(SiftWork))
    for i in range(threads):
        works[i] = new_sift_work(scratch, scales, n_scales, height, stride)
    cdef unsigned mode
    result = np.empty((count, 128), np.uint8)
    cdef uint8_t[:, ::1] out = result
    with nogil:
        for i in range(height):
            load_row(&source, i, 0, width, zeros, gain, image + i * stride)
            memset(image + i * stride + width, 0, (stride - width) * sizeof(real))
        for i in prange(n_scales, num_threads=threads, schedule="dynamic"):
            mode = flush_subnormals()
            sift_at_scale(
                scales + i, image, height, width, stride, threshold, works + threadid(), &out[scales[i].first, 0]
            )
            restore_subnormals(mode)
    return result
