"""What `crosswarp check` does: check the kernels of files, and guess what their launches leave open."""
