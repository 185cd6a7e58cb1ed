"""The programs of a stream, in which each pattern gives its outputs before it is learned."""

from dataclasses import replace

from ..core.passes import Destination, Mode, Pass, Then, Update
from ..job import Coefficient, Learning
from .compiler import Compiler, Inputs


class StreamCompiler(Compiler):
    def stream(self, inputs: Inputs, learning: Learning, learns: bool) -> list[Pass]:
        """Unless the pattern `learns`, it has no targets, and only momentum and batches move on.

        It is one pass longer than `train`, so `longest_program` has room for it.
        """
        passes = self._training(inputs, learning)
        judges = next(at for at, one in enumerate(passes) if one.result == Destination.JUDGE)
        forward = [*passes[:judges], replace(passes[judges], result=Destination.STORE)]
        rest = passes[judges + 1 :]
        if learns:
            # The outputs are judged where they lie. A second sum would count saturations twice.
            one = Coefficient(self._one)
            rest.insert(
                0, self._revisit(self._output, one, mode=Mode.LINEAR, result=Destination.JUDGE)
            )
        else:
            rest = [each for each in rest if each.update == Update.RELEASE]
            if rest and learning.batch > 1:
                forward[-1] = replace(forward[-1], then=Then.FINISH_UNLESS_BATCH_ENDS)
        # The core stores what it emits too, but the scheduler waits only for a stored result.
        program = self._program(forward + rest, inputs)
        program[judges] = replace(program[judges], result=Destination.EMIT)
        return program
