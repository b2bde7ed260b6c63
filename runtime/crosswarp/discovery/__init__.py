"""What devices a machine has, found without loading a driver into this process."""
