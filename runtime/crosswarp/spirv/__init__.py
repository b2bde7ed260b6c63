"""SPIR-V as a format: its grammar, its words, and a disassembler."""
