"""A line that flips, drops and repeats bytes."""

import random


class Damage:
    def __init__(self, one_in, seed=0):
        self.one_in, self.dice, self.count = one_in, random.Random(seed), 0

    def __call__(self, data):
        damaged = bytearray()
        for byte in data:
            if self.one_in and self.dice.randrange(self.one_in) == 0:
                self.count += 1
                damaged += bytes(
                    self.dice.choice([[], [byte, byte], [byte ^ 1 << self.dice.randrange(8)]])
                )
            else:
                damaged.append(byte)
        return bytes(damaged)


class Damaged:
    def __init__(self, line, one_in, seed=0):
        self.line, self.damage = line, Damage(one_in, seed)
        self.name, self.patience, self.close = line.name, line.patience, line.close

    def send(self, data):
        self.line.send(self.damage(data))

    def receive(self):
        return self.damage(self.line.receive())


class Forgetful(Damaged):
    """Loses only the byte at `place` of all that the board sends."""

    def __init__(self, line, place):
        super().__init__(line, one_in=0)
        self.before = place

    def receive(self):
        data = bytearray(self.line.receive())
        place, self.before = self.before, self.before - len(data)
        if 0 <= place < len(data):
            del data[place]
        return bytes(data)
