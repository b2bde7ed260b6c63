// CUDA 13 has dropped this header, which Clang includes before its release 21.
