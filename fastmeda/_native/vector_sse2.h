/* SSE2, which every x86-64 processor has: 16 registers of 16 bytes. */
#define VECTOR_BYTES 16
#define TILE_ROWS 6
#define DOT_ROWS 2
#define X86(name) _mm_##name

#include "vector_common.h"
#include "vector_compare.h"
#include "vector_x86.h"

PRIMITIVE unsigned v_greater_mask(vreal a, vreal b) {
    return X86_REAL(movemask)((vreal)(a > b));
}

#if FASTMEDA_BITS == 32
#define CAN_FUSE_PAIRS 0

PRIMITIVE vint p_add_dot(vint sums, vpairs a, vpairs b) {
    return i_add(sums, p_dot(a, b));
}
#else
PRIMITIVE vreal v_load_floats(const float *p) {
    return __builtin_convertvector(*(const unaligned_floats *)p, vreal);
}
#endif
