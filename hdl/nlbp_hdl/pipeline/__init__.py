"""The pipeline engine: a cascade of synapses and neurons, compiled for one network's shape."""
