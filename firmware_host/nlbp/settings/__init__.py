"""Every setting of a run. The flags of `nlbp train` are made from them."""
