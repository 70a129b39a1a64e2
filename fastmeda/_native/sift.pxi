# Dense SIFT with a flat window, as VLFeat's vl_phow defines it.
#
# Bin (by, bx, t) of the descriptor at (x, y) is w[by] w[bx] H_t(x + s bx, y + s by), where H_t is the
# gradient mass of orientation t under a tent of half-width s, and w the mean of a Gaussian window
# over each bin. Those points lie on a lattice of pitch g = gcd(s, step). A tent of half-width s is a
# sum of tents of half-width g on that lattice, weighted by a tent of half-width s/g. So one narrow
# filter takes the image down to the lattice, and the wide filter runs there.

cdef struct SiftScale:
    index size, step, offset, across, down  # bin size, and the grid of descriptors
    index pitch, ratio                      # g and s/g
    index columns, rows                     # lattice points that descriptors read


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
    const real* image, index height, index width, index stride, double sigma,
    real* out, real* line, real* weights, const real** sources,
) noexcept nogil:
    cdef index y, i, radius = <index>ceil(4 * sigma), taps = 2 * radius + 1
    cdef double total = 0
    for i in range(taps):
        weights[i] = exp(-0.5 * ((i - radius) / sigma) * ((i - radius) / sigma))
        total += weights[i]
    scale(weights, taps, 1 / total)
    for i in range(taps):
        sources[taps + i] = line + i - radius
    for y in range(height):
        for i in range(taps):
            sources[i] = image + clamp(y + i - radius, height) * stride
        weighted_sum(sources, weights, taps, line, width)
        for i in range(radius):
            line[-1 - i], line[width + i] = line[0], line[width - 1]
        weighted_sum(sources + taps, weights, taps, out + y * stride, width)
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
        up, down = clamp(y - 1, height), clamp(y + 1, height)
        for x from 0 <= x < width by LANES:
            at = y * stride + x
            gx = v_splat(0.5) * (v_load(image + at + 1) - v_load(image + at - 1))
            gy = v_splat(1.0 / (down - up)) * (v_load(image + down * stride + x) - v_load(image + up * stride + x))
            ax, ay = v_abs(gx), v_abs(gy) + v_splat(1.1920929e-7)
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
            mass, angle = v_load(magnitudes[i] + x) * v_splat(weights[i]), v_load(magnitudes[i] + to_angle + x)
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
            if taps == 3 and 0 <= left <= width - 3:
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
    cdef vreal bins[32]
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
            corner, mass, squares = lattice + (y * stride + 8 * x) * hop, zero, zero
            for b in range(128 // LANES):
                i = b * LANES
                bins[b] = v_load_octets(corner + i // 32 * s.ratio * stride + i // 8 % 4 * gap + i % 8, gap)
                bins[b] = bins[b] * v_load(weights + i)
                mass, squares = mass + bins[b], squares + bins[b] * bins[b]
            factor, squares = v_splat(1) / (v_sqrt(v_total(squares)) + epsilon), zero
            for b in range(128 // LANES):
                bins[b] = v_min(bins[b] * factor, v_splat(0.2))
                squares = squares + bins[b] * bins[b]
            factor = v_if_greater(least_mass, v_total(mass), zero, v_splat(512) / (v_sqrt(v_total(squares)) + epsilon))
            for b in range(128 // LANES):
                v_store_bytes(out + b * LANES, v_min(bins[b] * factor, v_splat(255)))
            out += 128


cdef inline index lattice_stride(const SiftScale* s) noexcept nogil:
    return round_up(8 * s.columns, 64) + 16


cdef void sift_at_scale(
    const SiftScale* s, const real* image, index height, index width, index stride, real threshold,
    real* planes, real* lines, real* narrow, const real** sources, uint8_t* out,
) noexcept nogil:
    cdef index plane = height * stride, pitch = lattice_stride(s), taps = 2 * s.ratio - 1, u, i
    cdef real* magnitude = planes
    cdef real* lattice = planes + 2 * plane + 16  # holds the blurred image first
    cdef real* thinned = lines + 8 * stride
    cdef real* wide = narrow + 2 * s.pitch
    blur(image, height, width, stride, s.size / 6.0, lattice, lines + round_up(s.size + 1, 16), narrow, sources)
    gradients(lattice, height, width, stride, magnitude, magnitude + plane)
    fill_tent(narrow, s.pitch)
    fill_tent(wide, s.ratio)
    for u in range(s.rows + taps - 1):
        for i in range(2 * s.pitch - 1):
            sources[i] = magnitude + clamp(s.offset + (u - s.ratio) * s.pitch + 1 + i, height) * stride
        bin_orientations(sources, plane, narrow, 2 * s.pitch - 1, width, lines)
        thin_columns(s, lines, width, narrow, thinned)
        for i in range(taps):
            sources[i] = thinned + 8 * i
        weighted_sum(sources, wide, taps, lattice + u * pitch, 8 * s.columns)
        if u >= taps - 1:
            for i in range(taps):
                sources[i] = lattice + (u - taps + 1 + i) * pitch
            weighted_sum(sources, wide, taps, lattice + (u - taps + 1) * pitch, 8 * s.columns)
    describe(s, lattice, pitch, threshold, out)


def place_patches(const index[:, ::1] grids, index step, float[:, ::1] xy, float[::1] sizes):
    """Write each patch's centre and bin size, in the order of `dense_sift`."""
    cdef index level, across, down, i = 0
    cdef float first
    for level in range(grids.shape[0]):
        require(i + grids[level, 3] * grids[level, 4] <= xy.shape[0] == sizes.shape[0])
        first = grids[level, 2] + 1.5 * grids[level, 0]
        for down in range(grids[level, 4]):
            for across in range(grids[level, 3]):
                xy[i, 0], xy[i, 1], sizes[i] = first + across * step, first + down * step, grids[level, 0]
                i += 1


def dense_sift(pixels, double gain, const index[:, ::1] grids, index step, double threshold, int threads):
    """uint8 descriptors (m, 128) of pixels * gain. A row of `grids` is size, gcd, offset, across, down."""
    cdef Rows source = rows_of(pixels)
    cdef index height = source.count, width = source.width, stride = round_up(width, 64) + 16
    cdef index i, n_scales = grids.shape[0], lattice = height * stride, largest = 0
    cdef Scratch scratch = Scratch()
    cdef SiftScale* scales = <SiftScale*>scratch.bytes(n_scales * sizeof(SiftScale))
    cdef index* starts = <index*>scratch.bytes((n_scales + 1) * sizeof(index))
    cdef SiftScale* s
    starts[0] = 0
    for i in range(n_scales):
        s = scales + i
        s[0] = SiftScale(grids[i, 0], step, grids[i, 2], grids[i, 3], grids[i, 4], grids[i, 1], 0, 0, 0)
        require(s.size > 0 and s.pitch > 0 and s.offset >= 0 and s.across > 0 and s.down > 0)
        s.ratio = s.size // s.pitch
        s.columns = (s.across - 1) * step // s.pitch + 3 * s.ratio + 1
        s.rows = (s.down - 1) * step // s.pitch + 3 * s.ratio + 1
        require(s.offset + (s.columns - 1) * s.pitch < width and s.offset + (s.rows - 1) * s.pitch < height)
        lattice = max(lattice, (s.rows + 2 * s.ratio) * lattice_stride(s))
        largest = max(largest, s.size)
        starts[i + 1] = starts[i] + s.across * s.down
    threads = max(1, min(threads, n_scales))
    cdef index planes_size = 2 * height * stride + lattice + 32, taps = 4 * largest + 16
    cdef index lines_size = 16 * (stride + largest + 8)
    cdef real* image = scratch.reals(height * stride)
    cdef real* planes = scratch.reals(threads * planes_size)
    cdef real* lines = scratch.zeros(threads * lines_size)
    cdef real* weights = scratch.reals(threads * taps)
    cdef const real** sources = <const real**>scratch.bytes(threads * taps * sizeof(void*))
    cdef unsigned mode
    cdef int thread
    result = np.empty((starts[n_scales], 128), np.uint8)
    cdef uint8_t[:, ::1] out = result
    with nogil:
        for i in range(height):
            load_row(&source, i, 0, width, lines, gain, image + i * stride)
            memset(image + i * stride + width, 0, (stride - width) * sizeof(real))
        for i in prange(n_scales, num_threads=threads, schedule="dynamic"):
            thread, mode = threadid(), flush_subnormals()
            sift_at_scale(
                scales + i, image, height, width, stride, threshold, planes + thread * planes_size,
                lines + thread * lines_size, weights + thread * taps, sources + thread * taps, &out[starts[i], 0],
            )
            restore_subnormals(mode)
    return result
