"""Brings the config.json of an earlier version up to the present one. No other file has changed."""

from math import sqrt
from typing import Any

Json = dict[str, Any]


def migrated(config: Json) -> Json:
    """Its `version` stays that of the file."""
    return _from_version_1(config) if config["version"] == 1 else config


def _from_version_1(config: Json) -> Json:
    """It had one hidden curve, and defaults that did not look at the job."""
    settings, network, rule = dict(config["settings"]), dict(config["network"]), config["rule"]
    inputs, *hidden, outputs = network.pop("sizes")
    curves = {role: _curve(network.pop(role), role) for role in ("activation", "output")}
    recurrent = network.pop("recurrent")
    layers = [
        *(
            {"shape": f"dense:{n}", "curve": curves["activation"], "recurrent": recurrent}
            for n in hidden
        ),
        {"shape": f"dense:{outputs}", "curve": curves["output"]},
    ]
    chosen = {"lambda_": rule["lambda_"]}
    delays, linear = rule.get("delays") or (), not curves["output"]
    if settings.get("eta") is None and not settings.get("layer_eta"):
        share = 3.3 / delays[0] / 0.25 if delays and linear else 1
        share = share if share < 1 else 1 - settings.get("momentum", 0.0)
        chosen |= {"eta": share * 0.25, "eta_final": settings.get("eta_final") or share * 0.05}
    for name, default in ("rounding", "nearest"), ("engine", "programmable"):
        if settings.get(name, default) == default:
            settings[name], chosen[name] = None, default
    if settings.get("init") is not None:
        settings["init"] = [settings["init"]]

    chosen["split"] = "random"
    if config["coding"] and "columns" in config["coding"]:
        chosen["missing_codes"] = "none"
    if "activation_mapping" not in settings:
        chosen["activation_mapping"] = "off"

    steady = []
    if delays and linear:
        # The rates that it was trained with stay steady at its own delays.
        flags = settings | chosen
        eta = flags.get("eta_final") if flags.get("epochs", 0) > 1 else None
        roots = [sqrt(1 + count) for count in (inputs, *hidden)]
        rates = flags.get("layer_eta") or [(eta or flags["eta"]) / root for root in roots]
        steady = [max(3.3 / n, r * d) for n, r, d in zip(roots, rates, delays, strict=True)]
    network |= {"inputs": inputs, "layers": layers}
    return config | {"settings": settings, "chosen": chosen, "steady": steady, "network": network}


def _curve(curve: Json | None, role: str) -> Json | None:
    if curve is None:
        return None
    kept = {name: value for name, value in curve.items() if name != "sampled"}
    return kept | {"points": f"curve.{role}" if curve["sampled"] else None}
