"""The child process that owns the CUDA context. It is replaced after a fault."""

import os

# Otherwise importing NumPy starts a thread per core. Only worker processes import this package, so
# users' programs don't inherit the variable.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
