# Kernels written over `real`, and built for both precisions.
include "vector.pxi"
include "memory.pxi"
include "matrix.pxi"
include "meda.pxi"
include "gram.pxi"
include "moments.pxi"
include "pegasos.pxi"
include "logm.pxi"
