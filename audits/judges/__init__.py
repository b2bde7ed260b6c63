"""Tools that other people wrote, set to judge what the tests build and launch."""
