"""Every option of a training run. `nlbp train` makes its flags from these fields."""

import difflib
from collections.abc import Callable, Iterable
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_serializer,
    field_validator,
    model_validator,
)

from nlbp_hdl.errors import NlbpError

MAX_EPOCHS = 1_000_000

BackendName = Literal["rtl", "board", "fixed", "float"]
GATEWARE = ("rtl", "board")


def _folded(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _listed(value: object) -> object:
    if isinstance(value, str):
        return value.split(",")
    return (value,) if isinstance(value, Real) else value


def _number_or_path(value: object) -> object:
    if not isinstance(value, str):
        return value
    for kind in (int, float):
        try:
            return kind(value)
        except ValueError:
            pass
    return value if value == "rest" else Path(value)


def _columns(value: object) -> object:
    """Text stays whole, because a column's name may hold a comma."""
    if isinstance(value, list | tuple | range):
        return tuple(map(str, value))
    return str(value) if isinstance(value, int) else value


def _yes_or_no(value: object) -> object:
    return ("yes" if value else "no") if isinstance(value, bool) else value


def _layers(sizes: tuple[int, ...]) -> tuple[int, ...]:
    if len(sizes) > 1 and 0 in sizes:
        raise ValueError("every hidden layer needs a unit; 0 alone means no hidden layer")
    return () if sizes == (0,) else sizes


Folded = BeforeValidator(_folded)
Listed = BeforeValidator(_listed)
Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]
Amount = Annotated[float, Field(ge=0)]
PerLayer = Annotated[tuple[Annotated[int, Field(ge=0)], ...], Listed, Field(min_length=1)]
Columns = Annotated[str | tuple[str, ...], BeforeValidator(_columns)]
Sizes = Annotated[tuple[Annotated[int, Field(ge=0)], ...], Listed, AfterValidator(_layers)]


def _option(group: str, metavar: str, text: str, default: object = None, shown: str = "") -> Any:
    """`shown` describes a default that depends on the data, the board or `--from`."""
    extra: dict[str, Any] = {"group": group, "metavar": metavar, "shown": shown}
    return Field(default, description=text, json_schema_extra=extra)


def flag(name: str) -> str:
    return "--" + name.rstrip("_").replace("_", "-")


class Settings(BaseModel):
    """One field per flag of `nlbp train`. Values may be given as the command line spells them.

    `lambda` and `from` are Python keywords, so their fields are `lambda_` and `from_`.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    data: Path | None = _option(
        "Data", "FILE", "A lexicon, or with --target a table.", shown="the embedded lexicon"
    )
    words: Annotated[Count | Path | None, BeforeValidator(_number_or_path)] = _option(
        "Data", "FILE|N", "A word list, or the first N words.", shown="all; 1000 without --data"
    )
    test: Annotated[
        Literal["rest"]
        | Annotated[int, Field(ge=2)]
        | Annotated[float, Field(gt=0, lt=1)]
        | Path
        | None,
        BeforeValidator(_number_or_path),
    ] = _option(
        "Data",
        "FILE|FRACTION",
        "A second file, a share or a count to hold out, or `rest` for the words not chosen.",
    )
    target: Columns | None = _option(
        "Tables", "A[,B…]", "What to predict: names, numbers from 1, ranges as 2-5, or `last`."
    )
    task: Annotated[Literal["classification", "regression"] | None, Folded] = _option(
        "Tables", "NAME", "classification or regression.", shown="by the target's values"
    )
    ignore: Columns | None = _option("Tables", "A[,B…]", "Columns that are no input.")
    inputs: Columns | None = _option(
        "Tables", "A[,B…]", "The input columns, in order.", shown="all others but IDs and dates"
    )
    header: Annotated[Literal["yes", "no"] | None, Folded, BeforeValidator(_yes_or_no)] = _option(
        "Tables", "yes|no", "Whether the first row holds names, where the file leaves that open."
    )
    missing: Annotated[Literal["drop", "fill"] | None, Folded] = _option(
        "Tables", "drop|fill", "Leave out rows with missing values, or fill them in."
    )
    decimal: Literal[".", ","] | None = _option(
        "Tables", ".|,", "A table's decimal mark, where its cells leave that open."
    )
    balance: bool = _option("Tables", "", "Repeat rare classes' rows, to weigh them up.", False)
    classes: (
        Annotated[tuple[str, ...], Listed, BeforeValidator(_columns), Field(min_length=2)] | None
    ) = _option("Tables", "A,B[,C…]", "The classes of --from's ONNX file, in its outputs' order.")
    series: bool = _option("Tables", "", "The rows are in time order.", False)
    ahead: int | None = _option(
        "Tables", "K", "A series' target lies K rows after its window's last.", shown="0"
    )
    shuffle: bool = _option("Tables", "", "Learn a series' windows in random order.", False)
    encoding: str | None = _option(
        "Data", "NAME", "The encoding of text files.", shown="UTF-8, UTF-16 or Windows-1252"
    )
    window: int | None = _option(
        "Data", "N", "Letters that the network sees, or rows of a series.", shown="7, or 1 row"
    )
    outputs: Annotated[Literal["features", "one-hot"] | None, Folded] = _option(
        "Data", "features|one-hot", "The code of a phoneme.", shown="features"
    )

    hidden: Sizes | None = _option(
        "Network", "N[,N…]", "Units of each hidden layer; 0 for no layer.", shown="80"
    )
    activation: str | Path | Callable[..., Any] | None = _option(
        "Network", "NAME|FILE", "tanh, logistic, relu, or a measured curve.", shown="tanh"
    )
    activation_columns: Columns | None = _option(
        "Network", "H,G", "The curve's columns of input and output: names, or numbers from 1."
    )
    activation_mapping: Annotated[Literal["auto", "on", "off"], Folded] = _option(
        "Network", "auto|on|off", "Map the curve into the network's range; auto if needed.", "auto"
    )
    recurrent: bool = _option("Network", "", "Connect each hidden layer to itself.", False)
    iterations: int | None = _option("Network", "N", "The limit of a relaxation.", shown="16")
    tolerance: float | None = _option(
        "Network", "X", "A relaxation ends when no unit moves further.", shown="1/64"
    )
    init: Amount | None = _option("Network", "X", "Start weights uniform in ±X.", shown="0.5/√n")
    from_: Path | None = _option("Network", "DIR|FILE.onnx", "Go on from a trained network.")

    rule: Annotated[Literal["nlbp", "backprop"], Folded] = _option(
        "Learning", "nlbp|backprop", "Non-linear or ordinary back-propagation.", "nlbp"
    )
    cost: Annotated[Literal["entropic", "squared"], Folded] = _option(
        "Learning", "entropic|squared", "The cost that is lowered.", "entropic"
    )
    nudge: Annotated[Literal["alternating", "forward", "central"], Folded] = _option(
        "Learning", "NAME", "The nudge's sign: alternating, forward or central.", "alternating"
    )
    lambda_: Positive | None = _option("Learning", "X", "The nudge's size, λ.", shown="0.125")
    alpha: Annotated[tuple[Positive, ...], Listed, Field(min_length=1)] | None = _option(
        "Learning", "X[,X…]", "α, or one per layer, so that λ = η / α."
    )
    eta: Amount | None = _option(
        "Learning", "X", "The rate η. Each layer divides it by √n.", shown="0.25, falling to 0.05"
    )
    eta_final: Positive | None = _option("Learning", "X", "η falls geometrically to this.")
    layer_eta: Annotated[tuple[Amount, ...], Listed] | None = _option(
        "Learning", "X,X…", "Each layer's rate as it is, input side first. 0 freezes a layer."
    )
    momentum: float = _option("Learning", "X", "The share of each step that the next keeps.", 0.0)
    weight_decay: Amount = _option(
        "Learning", "X", "Each step shrinks a weight by X times its layer's rate.", 0.0
    )
    batch: Annotated[Count | Literal["all"], Folded] = _option(
        "Learning", "N|all", "Patterns per step, which follows their mean.", 1
    )
    delay: PerLayer | None = _option(
        "Learning", "D[,D…]", "Patterns by which each layer's updates are late, input side first."
    )
    error_levels: PerLayer | None = _option(
        "Learning", "K[,K…]", "Round each layer's δ to K powers of two; 0 for no rounding."
    )
    epochs: Annotated[int, Field(ge=0, le=MAX_EPOCHS)] = _option(
        "Learning", "N", "Passes over the data.", 10
    )
    seed: int = _option("Learning", "N", "Fixes every random choice.", 0)

    monitor: Annotated[Literal["auto", "on", "off"], Folded] = _option(
        "Monitor", "auto|on|off", "Evaluate after every epoch; auto where it is cheap.", "auto"
    )
    stop_change: Positive | None = _option(
        "Monitor", "X", "Stop when an epoch moves the weights less than this."
    )
    stop_gradient: Positive | None = _option(
        "Monitor", "X", "Stop when the gradient's norm is below this (--batch all)."
    )
    patience: Count | None = _option(
        "Monitor", "N", "Stop after N epochs with no lower held-out loss, and keep the best."
    )
    line_search: bool = _option(
        "Monitor", "", "Halve each step until it lowers the loss (--batch all).", False
    )

    backend: Annotated[BackendName, Folded] = _option(
        "Hardware", "NAME", "rtl (the virtual board), board, fixed or float.", "rtl"
    )
    engine: Annotated[Literal["programmable", "pipeline"], Folded] = _option(
        "Hardware", "NAME", "programmable, or pipeline: built for one shape.", "programmable"
    )
    cycles: Count | None = _option(
        "Hardware", "N", "The pipeline's most cycles per pattern.", shown="the fewest on --board"
    )
    board: str | None = _option("Hardware", "NAME", "Use this board's core, on any back end.")
    port: str | None = _option("Hardware", "DEVICE", "The serial port.", shown="the only one")
    baud: Count | None = _option("Hardware", "N", "The serial port's rate.", shown="3000000")
    weight_bits: int | None = _option("Hardware", "N", "Width of a weight.", shown="18")
    table_size: int | None = _option("Hardware", "N", "Entries in the table of g.", shown="1024")
    rounding: Annotated[Literal["nearest", "stochastic"], Folded] = _option(
        "Hardware", "nearest|stochastic", "How updates are rounded.", "nearest"
    )
    verify: bool = _option("Hardware", "", "Compare gateware with the golden model.", True)
    waveform: Path | None = _option("Hardware", "FILE", "Write a VCD of a few patterns (rtl).")

    analog: Annotated[Literal["pairs", "sampled"] | None, Folded] = _option(
        "Analog neurons", "pairs|sampled", "The paper's figure 3 or figure 4 (float only)."
    )
    mismatch: Amount | None = _option(
        "Analog neurons", "X", "The circuit's own error.", shown="0.01 for pairs, else 0.001"
    )
    gain_error: Amount | None = _option("Analog neurons", "X", "The spread of a block's gain.")
    offset_error: Amount | None = _option("Analog neurons", "X", "The spread of its offset in h.")
    noise: Amount | None = _option("Analog neurons", "X", "Noise, as a share of g's swing.")
    compensate: bool = _option("Analog neurons", "", "Cancel each neuron's δ at ε = 0.", False)

    out: Path | None = _option("Run folder", "DIR", "The run folder.", shown="a new one in runs/")
    resume: bool = _option("Run folder", "", "Go on with an interrupted run.", False)
    overwrite: bool = _option("Run folder", "", "Replace the run in --out.", False)

    def __init__(self, **values: Any) -> None:
        named = {field_name(name): value for name, value in values.items()}
        try:
            super().__init__(**named)
        except ValidationError as error:
            raise NlbpError(_explain(error, named)) from None

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some fields changed."""
        return type(self)(**dict(self) | {field_name(name): new for name, new in changes.items()})

    def record(self) -> dict[str, Any]:
        """The fields as JSON values, with paths that hold in any working directory."""
        paths = {name: value.resolve() for name, value in self if isinstance(value, Path)}
        return self.model_copy(update=paths).model_dump(mode="json")

    @property
    def watches(self) -> bool:
        """Whether an option must see the weights after every epoch."""
        return bool(self.stop_change or self.stop_gradient or self.patience or self.line_search)

    @property
    def imports(self) -> bool:
        """Whether --from names an ONNX file."""
        return self.from_ is not None and self.from_.suffix.lower() == ".onnx"

    @field_validator("activation")
    @classmethod
    def _name_or_file(cls, value: object) -> object:
        if isinstance(value, str):
            return value.lower() if value.isalpha() and not Path(value).is_file() else Path(value)
        return value

    @field_serializer("activation", when_used="json-unless-none")
    def _activation_name(self, value: object) -> str:
        return "function" if callable(value) else str(value)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for pair in (
            ("lambda_", "alpha"),
            ("init", "from_"),
            ("layer_eta", "eta"),
            ("layer_eta", "eta_final"),
            ("resume", "overwrite"),
            ("line_search", "momentum"),
            ("line_search", "weight_decay"),
            ("target", "words"),
            ("target", "outputs"),
        ):
            if all(map(self.given, pair)):
                raise NlbpError(f"give {flag(pair[0])} or {flag(pair[1])}, not both")
        for names, met, need in (
            (("line_search", "stop_gradient"), self.batch == "all", "--batch all"),
            (("window",), not self.target or self.series or self.from_, "--series, for a table"),
            (("ahead", "shuffle"), self.series or self.from_, "--series"),
            (("classes",), self.imports, "--from FILE.onnx"),
            (
                ("activation_columns", "activation_mapping"),
                isinstance(self.activation, Path),
                "--activation FILE",
            ),
            (("port", "baud"), self.backend == "board", "--backend board"),
            (("cycles",), self.engine == "pipeline", "--engine pipeline"),
            (("waveform",), self.backend == "rtl", "--backend rtl"),
            (("iterations", "tolerance"), self.recurrent or self.from_, "--recurrent"),
            (("analog",), self.backend == "float", "--backend float"),
            (
                ("mismatch", "gain_error", "offset_error", "noise", "compensate"),
                self.analog,
                "--analog",
            ),
            (("eta_final",), self.eta != 0, "an --eta above 0"),
        ):
            if not met and (name := next(filter(self.given, names), None)):
                raise NlbpError(f"{flag(name)} needs {need}")
        if self.watches and self.monitor == "off":
            raise NlbpError("stopping rules and --line-search need the monitor: drop --monitor off")
        return self

    def given(self, name: str) -> bool:
        """Whether a field differs from its default."""
        return bool(getattr(self, name) != type(self).model_fields[name].default)


def field_name(name: str) -> str:
    fields = {flag(each): each for each in Settings.model_fields}
    if (wanted := flag(name.lstrip("-"))) not in fields:
        near = difflib.get_close_matches(name, Settings.model_fields, n=1)
        raise NlbpError(f"there is no setting {name!r}" + "".join(f"; try {n!r}" for n in near))
    return fields[wanted]


def _explain(error: ValidationError, values: dict[str, Any]) -> str:
    name = str(error.errors()[0]["loc"][0])
    problems: Iterable[str] = (
        problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        for problem in error.errors()
        if problem["loc"][0] == name
    )
    reason = {
        "test": "give a file, a share between 0 and 1, a count from 2, or rest",
        "words": "give a file, or a count from 1",
        "batch": "give a count from 1, or all",
    }.get(name) or next(iter(problems))
    return f"{flag(name)} cannot be {values[name]!r}: {reason}"
