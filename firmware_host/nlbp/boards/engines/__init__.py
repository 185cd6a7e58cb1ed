"""The two engines behind one interface, and the one place that chooses between them."""

from nlbp_hdl.config import CoreConfig
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.program.layout import check_programmable
from nlbp_sim.network import Network

from .engine import Engine, EngineConfig, Wanted
from .pipeline import Pipeline
from .programmable import Programmable

__all__ = ["Engine", "EngineConfig", "Pipeline", "Programmable", "Wanted"]

ENGINES: dict[str, type[Engine]] = {each.name: each for each in (Programmable, Pipeline)}


def engine_of(config: EngineConfig) -> Engine:
    return Programmable(config) if isinstance(config, CoreConfig) else Pipeline(config)


def engine_for(
    name: str | None, network: Network | None = None, cycles: int | None = None, late: bool = False
) -> type[Engine]:
    """The one of that `name`. With none, the core runs what it can, and the pipeline the rest.

    `late` says that something else was asked for which only a pipeline has, such as delays.
    """
    if not name:
        try:
            if network:
                check_programmable(network.layers)
        except NlbpError:
            return Pipeline
        return Pipeline if cycles or late else Programmable
    if not (kind := ENGINES.get(name.lower())):
        raise NlbpError(f"the engine must be {' or '.join(ENGINES)}, not {name!r}")
    if cycles and kind is Programmable:
        raise NlbpError("--cycles needs --engine pipeline")
    return kind
