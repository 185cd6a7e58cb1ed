"""A convolution learns scikit-learn's 8 × 8 digits, in the gateware. It needs `nlbp[sklearn]`.

python examples/digits.py [BACKEND]
"""

import sys

import numpy as np
from sklearn.datasets import load_digits

import nlbp


def main(backend="rtl", epochs=6):
    digits = load_digits()
    np.savez("digits.npz", x=digits.images, y=digits.target)
    result = nlbp.train(
        data="digits.npz",
        test=0.2,
        layers="conv:8:3,maxpool:2",
        activation="relu",
        softmax=True,
        epochs=epochs,
        engine="pipeline",
        backend=backend,
    )
    summary = result.summary
    print(f"{summary['test_accuracy']:.1%} of the held-out digits are right")
    print(f"the weights' SHA-256 is {summary['weights_sha256']}")
    print(f"{result.run.folder} has pictures of the kernels and of the mistakes")
    return summary


if __name__ == "__main__":
    main(*sys.argv[1:])
