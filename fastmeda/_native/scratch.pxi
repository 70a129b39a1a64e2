# Working memory. Each Python thread keeps an arena between calls, since fresh memory costs a page fault every 4 KB.
# An entry point makes a Scratch and takes its buffers from it, for itself and for each of its OpenMP threads.
from cpython.buffer cimport PyBuffer_FillInfo

import math
import threading

cdef extern from *:
    """
    #if defined(__has_feature)
    #if __has_feature(address_sanitizer)
    #define FASTMEDA_ASAN
    #endif
    #endif
    #if defined(__SANITIZE_ADDRESS__) || defined(FASTMEDA_ASAN)
    #include <sanitizer/asan_interface.h>
    #else
    #define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
    #define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
    #endif
    """
    # Under AddressSanitizer, only the bytes that were asked for may be touched.
    void forbid "ASAN_POISON_MEMORY_REGION" (void* start, size_t size)
    void allow "ASAN_UNPOISON_MEMORY_REGION" (void* start, size_t size)

cdef enum:
    CACHE_LINE = 64
    LINE_REALS = 16                # fill whole cache lines in either precision
    MOST_ARENA_BYTES = 64 << 20    # a call that needs more gets the rest for itself alone

cdef object arenas = threading.local()  # so a thread's arenas end with it


@cython.final
@cython.internal
@cython.no_gc
cdef class Block:
    """Unset memory that starts on a cache line."""
    cdef object owner
    cdef char* start
    cdef index size

    def __cinit__(self, index size):
        self.owner = np.empty(size + CACHE_LINE, np.uint8)  # NumPy asks for huge pages, which fault far less
        cdef uint8_t[::1] room = self.owner
        self.start = <char*>&room[-<size_t>&room[0] % CACHE_LINE]
        self.size = size
        forbid(self.start, size)

    def __dealloc__(self):
        allow(self.start, self.size)


@cython.final
@cython.internal
@cython.no_gc
cdef class Arena:
    cdef Block block
    cdef index wanted  # the most bytes that one call has taken
    cdef bint busy


cdef Arena free_arena(str purpose):
    """This thread's arena, grown to what earlier calls wanted; or an empty one, if that is in use."""
    cdef Arena arena = getattr(arenas, purpose, None)
    if arena is None:
        arena = Arena()
        setattr(arenas, purpose, arena)
    elif arena.busy:
        arena = Arena()
    cdef index size = min(arena.wanted, <index>MOST_ARENA_BYTES)
    if arena.block is None or arena.block.size < size:
        arena.block = Block(size)
    return arena


@cython.final
@cython.internal
@cython.no_gc
cdef class Scratch:
    """Hands out cache-aligned buffers that live as long as it does."""
    cdef Arena arena
    cdef list overflow  # a Block for each buffer that did not fit
    cdef index used, wanted

    def __cinit__(self, str purpose="work"):
        self.overflow = []
        self.arena = free_arena(purpose)
        self.arena.busy = True

    cdef void* take(self, index count, index itemsize) except NULL:
        cdef index size = count * itemsize
        if size < 0:
            raise MemoryError(f"cannot allocate {size} bytes of working memory")
        cdef index spaced = round_up(size, CACHE_LINE) + CACHE_LINE  # the gap is where an overrun is caught
        cdef char* start = self.arena.block.start + self.used
        cdef Block extra
        if self.used + spaced <= self.arena.block.size:
            self.used += spaced
        else:
            extra = Block(spaced)
            self.overflow.append(extra)
            start = extra.start
        self.wanted += spaced
        allow(start, size)
        return start

    cdef void* take_zeros(self, index count, index itemsize) except NULL:
        return memset(self.take(count, itemsize), 0, count * itemsize)

    cdef real* reals(self, index count) except NULL:
        return <real*>self.take(count, sizeof(real))

    cdef real* zeros(self, index count) except NULL:
        return <real*>self.take_zeros(count, sizeof(real))

    def __dealloc__(self):
        if self.arena is not None:
            forbid(self.arena.block.start, self.used)
            self.arena.wanted = max(self.arena.wanted, self.wanted)
            self.arena.busy = False


@cython.final
@cython.internal
cdef class Loan:
    """Shows one buffer to NumPy, whose arrays then keep it from being handed out again."""
    cdef Scratch scratch
    cdef real* values
    cdef index count

    def __cinit__(self, index count):
        self.scratch = Scratch("results")
        self.values = self.scratch.reals(count)
        self.count = count

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.values, self.count * sizeof(real), False, flags)


cdef object temporary_array(tuple shape):
    """Like np.empty, for a large result that the caller drops before it asks for the next."""
    return np.frombuffer(Loan(math.prod(shape)), REAL).reshape(shape)


cdef object aligned_array(tuple shape, dtype):
    """Like np.zeros, but it starts on a cache line. For tables, which outlive a call."""
    cdef index size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.empty(size + CACHE_LINE, np.uint8)
    cdef uint8_t[::1] flat = room
    cdef index skip = -<size_t>&flat[0] % CACHE_LINE
    # Written now: a page of np.zeros that is read first faults twice, and the second time stops every core.
    memset(&flat[0], 0, flat.shape[0])
    return room[skip:skip + size].view(dtype).reshape(shape)


def aligned_zeros(index rows, index columns):
    """A matrix that starts on a cache line, as NumPy's own need not."""
    return aligned_array((rows, columns), REAL)
