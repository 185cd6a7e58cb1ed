"""The twin's loops over patterns: all that Python calls, and so all that numba caches."""

from typing import Any

from .kernels import ONE, entry_point, release_row
from .passes import (
    ERRORS,
    Net,
    backward,
    catch_up,
    expect_next,
    forward,
    judge,
    take_inputs,
    update_all,
)
from .sweeps import first_row, late_forward, late_learn, split_weights, take_late


@entry_point
def learn(
    jobs: Any, net: Net, rates: Any, values: Any, indices: Any, targets: Any, order: Any, draws: Any
) -> None:
    """A stretch of patterns. `draws` has one more, for the release at its end."""
    job = jobs[0]
    for now in range(len(order)):
        job.noise, negative = draws[now], draws[now] >> 31 != 0
        inputs = take_inputs(net, values, indices, order[now])
        expect_next(values, indices, targets, order, now)
        if job.lazy:
            catch_up(job, net, net.columns, inputs, now)
        forward(job, net, inputs)
        judge(job, net.activities[job.layers - 1], targets[order[now]], net.spare[ERRORS])
        backward(job, net, rates, negative)
        update_all(job, net, rates, negative, inputs)
        if job.pending and (now + 1) % job.batch == 0:
            for number in range(job.lazy, len(net.blocks)):
                block = net.blocks[number]
                for item in range(block.items if rates[block.layer].rate else 0):
                    release_row(job, net.weights, net.pending, block, item, job.release)
    if job.lazy:
        job.noise = draws[len(order)]
        catch_up(job, net, net.every, net.blocks[0].items, len(order))


@entry_point
def learn_late(
    jobs: Any, net: Net, rates: Any, values: Any, indices: Any, targets: Any, order: Any, draws: Any
) -> None:
    """An epoch as sweeps. The last ones have no forward sum, and finish what is in flight."""
    job = jobs[0]
    split_weights(job, net, rates)
    for sweep in range(len(order) + rates[0].delay):
        if sweep < len(order):
            expect_next(values, indices, targets, order, sweep)
            first = first_row(job, sweep)
            late_forward(job, net, rates, first, take_late(job, net, values, indices, order[sweep]))
            last = first + job.layers - 1
            judge(job, net.activities[last], targets[order[sweep]], net.errors[last])
        for layer in range(job.layers - 1, -1, -1):
            pattern = sweep - rates[layer].delay
            if not 0 <= pattern < len(order):
                continue
            job.noise, row = draws[pattern], first_row(job, pattern) + layer
            if not net.quiet[row]:
                inputs = 0 if layer else take_late(job, net, values, indices, order[pattern])
                late_learn(job, net, rates[layer], layer, row, inputs)
            elif layer:
                net.quiet[row - 1] = True


@entry_point
def run(jobs: Any, net: Net, values: Any, indices: Any, outputs: Any) -> None:
    job = jobs[0]
    for row in range(len(outputs)):
        forward(job, net, take_inputs(net, values, indices, row))
        for i in range(outputs.shape[1]):
            outputs[row, i] = net.activities[job.layers - 1, i] * (1 / ONE)
