"""The command line. A command parses, calls the library and prints."""

import os

# The matrices are small, and on a busy machine BLAS threads spend their time waiting for each
# other. This has to come before NumPy is imported.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
