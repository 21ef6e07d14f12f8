"""What a kernel for the CPU is made of: vectors for one core, and threads for all of them."""
