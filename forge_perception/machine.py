"""What both pipelines ask of the process that they run in."""

import scipy.linalg  # noqa: F401 (Numba calls SciPy's BLAS, which must be loaded to be found)
from threadpoolctl import ThreadpoolController

# The matrices here are small, and a pool of BLAS's own would spin on the cores that torch needs.
# Only BLAS is selected: else OpenMP is "restored" too, and a worker thread loses torch's limit.
one_blas_thread = ThreadpoolController().select(user_api="blas").wrap(limits=1)
