"""One fit on several hosts: reading in shares, training, and watching over a process."""
