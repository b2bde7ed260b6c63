"""What the writer and the driver agree on, besides the places of arguments in `kernel.places`."""

ENTRY_POINT = "main"
