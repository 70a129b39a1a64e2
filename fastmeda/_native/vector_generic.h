/* Any other little-endian processor, in the compiler's own vectors of 16 bytes. */
#define VECTOR_BYTES 16
#define TILE_ROWS 6
#define DOT_ROWS 2

#include "vector_common.h"
#include "vector_compare.h"

PRIMITIVE vreal v_min(vreal a, vreal b) {
    return v_if_greater(b, a, a, b);
}

PRIMITIVE vreal v_max(vreal a, vreal b) {
    return v_if_greater(a, b, a, b);
}

PRIMITIVE vreal v_sqrt(vreal v) {
    for (int lane = 0; lane < LANES; lane++)
        v[lane] = __builtin_sqrt(v[lane]);
    return v;
}

PRIMITIVE unsigned v_greater_mask(vreal a, vreal b) {
    unsigned mask = 0;
    for (int lane = 0; lane < LANES; lane++)
        mask |= (a[lane] > b[lane]) << lane;
    return mask;
}

/* There is no portable switch, so subnormals stay. */
PRIMITIVE unsigned flush_subnormals(void) {
    return 0;
}

PRIMITIVE void restore_subnormals(unsigned old) {
    (void)old;
}

#if FASTMEDA_BITS == 32
/* The first of each pair, with its sign extended. */
PRIMITIVE vint p_firsts(vpairs v) {
    return (((vint)v & 0xffff) ^ 0x8000) - 0x8000;
}

PRIMITIVE vint p_dot(vpairs a, vpairs b) {
    return i_add(p_firsts(a) * p_firsts(b), ((vint)a >> 16) * ((vint)b >> 16));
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
