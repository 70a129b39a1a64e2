/* Small vector primitives. The compiler's flags choose the processor's file, and FASTMEDA_BITS the precision.
 *
 * A processor's file sets VECTOR_BYTES and the heights of the register tiles, includes vector_common.h, and defines
 * the primitives that vector_generic.h does. vector.pxi says what each one means.
 */
#if defined(__AVX512F__)
#include "vector_avx512.h"
#elif defined(__AVX2__)
#include "vector_avx2.h"
#elif defined(__SSE2__)
#include "vector_sse2.h"
#else
#include "vector_generic.h"
#endif
