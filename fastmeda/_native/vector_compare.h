/* Comparisons for processors without mask registers: a > b is a vector, with -1 (all bits) where it holds. */

VECTOR(int8_t, vsigned_bytes, VECTOR_BYTES);

PRIMITIVE vreal v_if_greater(vreal a, vreal b, vreal yes, vreal no) {
    vint greater = (vint)(a > b);
    return (vreal)((greater & (vint)yes) | (~greater & (vint)no));
}

PRIMITIVE vint i_count_above(vint counts, vreal a, vreal b) {
    return counts - (vint)(a > b);
}

/* x86 compares only signed bytes. Flipping the top bit keeps the order. */
PRIMITIVE vbytes b_count_above(vbytes counts, vbytes a, vbytes b) {
    vsigned_bytes signed_a = (vsigned_bytes)a ^ (int8_t)-128;
    vsigned_bytes signed_b = (vsigned_bytes)b ^ (int8_t)-128;
    return counts - (vbytes)(signed_a > signed_b);
}
