"""What every step needs: compiled kernels, threads, hardware, safe files, ragged arrays."""
