"""The same network, trained by PyTorch on one core."""

from collections.abc import Callable
from typing import Any

from nlbp_hdl.layers import Conv
from nlbp_sim.curves import TANH
from nlbp_sim.network import Network

_RATE = 0.02


def torch_trainer(
    network: Network, inputs: Any, targets: Any, batch: int = 1
) -> Callable[[], None]:
    """A pass of plain descent over these patterns. Any hidden curve but tanh is timed as a ReLU."""
    import torch

    torch.set_num_threads(1)
    # These two speed up a batch of images, and slow down a single one.
    torch.backends.mkldnn.enabled = batch > 1
    order = torch.channels_last if batch > 1 else torch.contiguous_format
    model = torch_model(network).to(memory_format=order)
    if network.output is None:
        loss = torch.nn.MSELoss()
    elif network.topology.softmax:
        loss, targets = torch.nn.CrossEntropyLoss(), targets.argmax(axis=1)
    else:
        loss = torch.nn.BCEWithLogitsLoss(reduction="sum")
        targets = (targets > network.midpoint).astype(inputs.dtype)
    optimiser = torch.optim.SGD(model.parameters(), lr=_RATE)
    pairs = list(zip(*(torch.tensor(each).split(batch) for each in (inputs, targets)), strict=True))
    if batch == 1 and not any(isinstance(layer, Conv) for layer in network.layers):
        pairs = [(pattern[0], wanted[0]) for pattern, wanted in pairs]

    def job() -> None:
        for patterns, wanted in pairs:
            optimiser.zero_grad()
            loss(model(patterns), wanted).backward()
            optimiser.step()

    return job


def torch_model(network: Network) -> Any:
    """From flat rows to the outputs' fields, without any skip path."""
    from torch import nn

    class Convolution(nn.Module):
        """From flat rows to flat rows, with their channels last."""

        def __init__(self, layer: Conv) -> None:
            super().__init__()
            flat = len(layer.takes) == 2
            kernel, pool = ((1, side) if flat else side for side in (layer.kernel, layer.pool))
            pad, self.shape = (0, layer.pad) if flat else layer.pad, (1, *layer.takes)[-3:]
            self.sums = nn.Conv2d(layer.takes[-1], layer.channels, kernel, layer.stride, pad)
            pooling = nn.AvgPool2d if layer.averages else nn.MaxPool2d
            self.pool = pooling(pool) if layer.pool > 1 else nn.Identity()

        def forward(self, rows: Any) -> Any:
            images = rows.view(-1, *self.shape).permute(0, 3, 1, 2)
            return self.pool(self.sums(images)).permute(0, 2, 3, 1).flatten(1)

    parts = []
    for layer in network.layers:
        sums = Convolution(layer) if isinstance(layer, Conv) else None
        parts.append(sums or nn.Linear(layer.inputs, layer.units))
        parts.append(nn.Tanh() if layer.curve == TANH else nn.ReLU())
    return nn.Sequential(*parts[:-1])
