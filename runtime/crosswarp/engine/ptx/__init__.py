"""Read PTX, and translate one of its kernels to thread IR."""
