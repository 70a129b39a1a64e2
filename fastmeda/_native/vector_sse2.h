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
/* A vector holds no more than one run of 8. */
PRIMITIVE vreal v_load_octets(const real *p, intptr_t gap) {
    (void)gap;
    return v_load(p);
}

PRIMITIVE void v_store_bytes(uint8_t *p, vreal v) {
    vint whole = __builtin_convertvector(v, vint);
    for (int lane = 0; lane < LANES; lane++)
        p[lane] = whole[lane];
}

#define CAN_FUSE_PAIRS 0

PRIMITIVE vint p_add_dot(vint sums, vpairs a, vpairs b) {
    return i_add(sums, p_dot(a, b));
}
#else
PRIMITIVE vreal v_load_floats(const float *p) {
    return __builtin_convertvector(*(const unaligned_floats *)p, vreal);
}
#endif
