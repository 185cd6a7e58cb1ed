"""A network is trained in floating point, then deployed on a sensor whose channels drift.

The frozen copy decays. The one that goes on learning in fixed point keeps up.
"""

import numpy as np

import nlbp

DAYS, READINGS = 12, 400


def readings(day, random):
    """Three gases seen by two channels, which slowly leak into each other."""
    gas = random.integers(3, size=READINGS)
    angle = 2 * np.pi * gas / 3 + 0.12 * day
    channels = np.column_stack([np.cos(angle), np.sin(angle)])
    return channels + random.normal(0, 0.25, channels.shape), gas


def main(backend="fixed"):
    random = np.random.default_rng(0)
    x, y = readings(0, random)
    np.savez("day.npz", x=x, y=y)
    frozen = learning = nlbp.train(data="day.npz", hidden=8, backend="float").run

    print("day  frozen  learning")
    for day in range(1, DAYS + 1):
        x, y = readings(day, random)
        # Each day's readings are judged before they are learned.
        scores = [
            np.mean([int(row["label"]) for row in nlbp.predict(run, x, backend=backend)] == y)
            for run in (frozen, learning)
        ]
        print(f"{day:3}  {scores[0]:6.0%}  {scores[1]:8.0%}")
        np.savez("day.npz", x=x, y=y)
        learning = nlbp.train(data="day.npz", from_=learning.folder, epochs=1, backend=backend).run
    return scores


if __name__ == "__main__":
    main()
