"""What compiled kernels are built from. Private: it may change in any release."""
