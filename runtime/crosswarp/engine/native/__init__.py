"""From thread IR to machine code, through LLVM."""
