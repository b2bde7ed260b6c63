"""Products of tiles, on matrix units where the device has them."""
