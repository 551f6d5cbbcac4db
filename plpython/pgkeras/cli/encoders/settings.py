"""How sentence-transformers would use a model: its modules, its pooling, its normalising and its length."""

from __future__ import annotations

from typing import Any, NamedTuple

from pgkeras.cli.encoders import documents
from pgkeras.cli.encoders.sources import Files, Repository
from pgkeras.cli.process import CommandError, say

_POOLINGS = {
    **dict.fromkeys(("mean", "mean_tokens"), "mean"),
    **dict.fromkeys(("cls", "cls_token"), "cls"),
    **dict.fromkeys(("max", "max_tokens"), "max"),
    "lasttoken": "last",
}
_FAMILIES = ("bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
"""Early releases named the Transformer module's file after the model's family."""
_MAIN_SETTINGS = ("pooling", "normalize", "max_tokens")
_USUAL_MAX_TOKENS = 512
_UNSTATED_LENGTH = 10**9
"""A tokenizer with no limit states a larger number."""


class Module(NamedTuple):
    class_name: str
    path: str


def modules_of(files: Files) -> list[Module]:
    """List the modules in order. A class from another package keeps its whole name, since it may compute anything."""
    found = [Module(each["type"], each["path"]) for each in files.document("modules.json", documents.Modules)]
    return [
        Module(
            stated_class.rpartition(".")[2] if stated_class.startswith("sentence_transformers.") else stated_class, path
        )
        for stated_class, path in found
        if not stated_class.endswith(".Dropout")
    ]


def stating_settings(files: Files, given: dict[str, Any]) -> Files:
    """Return the files that state the settings. A conversion to ONNX often leaves them with the original model."""
    if files.find("modules.json") or given.keys() >= set(_MAIN_SETTINGS):
        return files
    card = files.card()
    bases = [card["base_model"]] if isinstance(card.get("base_model"), str) else card.get("base_model") or []
    relation = card.get("base_model_relation")
    if len(bases) != 1 or relation not in (None, "quantized"):
        return files
    base = Repository(bases[0])
    if not base.find("modules.json"):
        return files
    # A fine-tuned model names its base in the same field, and may have been trained with any other pooling.
    exported_from = files.document("config.json", documents.Model).get("_name_or_path") or base.name
    if not relation and (card.get("library_name") != "transformers.js" or exported_from.lower() != base.name.lower()):
        raise CommandError(
            f"{files.name} states no settings, nor whether it is a conversion of {base.name} or was trained from it",
            "State them with --pooling, --max-tokens and --normalize or --no-normalize.",
        )
    say(f"{files.name} states no settings, so those of {base.name}, which it was converted from, are used")
    return base


def import_settings(files: Files, given: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments of madlib_import_encoder. Those that are `given` override the files."""
    modules, transformer = modules_of(files), _transformer(files)
    usage = files.document("config_sentence_transformers.json", documents.Usage)
    options = transformer.get("tokenizer_args") or transformer.get("processor_kwargs") or {}
    tokenizer = {**files.document("tokenizer_config.json", documents.Tokenizer), **options}
    settings = {
        "normalize": not modules or modules[-1].class_name == "Normalize",
        "max_tokens": options.get("model_max_length") or transformer.get("max_seq_length") or _most_tokens(files),
        "truncation_side": tokenizer.get("truncation_side"),
        "lower_case": bool(transformer.get("do_lower_case")),
        "prefix": (usage.get("prompts") or {}).get(usage.get("default_prompt_name")),
        **given,
    }
    if "pooling" not in given:
        settings["pooling"] = _pooling(files, modules, bool(settings["prefix"]))
    if not modules and (unstated := [key for key in _MAIN_SETTINGS if key not in given]):
        taken = ", ".join(f"{key} {str(settings[key]).lower()}" for key in unstated)
        say(f"{files.name} states no settings in a modules.json, so these are assumed: {taken}. Options change them.")
    return settings


def _transformer(files: Files) -> dict[str, Any]:
    configs = (files.document(f"sentence_{family}_config.json", documents.Transformer) for family in _FAMILIES)
    config: dict[str, Any] = next(filter(None, configs), {})
    unfollowed = {
        "processing_kwargs": config.get("processing_kwargs"),
        "chat template": "message" in (config.get("modality_config") or {}),
        "transformer_task": config.get("transformer_task", "feature-extraction") != "feature-extraction",
    }
    if what := next((key for key, is_set in unfollowed.items() if is_set), None):
        raise CommandError(f"pgkeras cannot follow the {what} of {files.name}, so its vectors would differ")
    return config


def _pooling(files: Files, modules: list[Module], has_prefix: bool) -> str:
    if not modules:
        architectures = files.document("config.json", documents.Model).get("architectures") or []
        return "last" if any(each.endswith("ForCausalLM") for each in architectures) else "mean"
    path = next((each.path for each in modules if each.class_name == "Pooling"), None)
    if path is None:
        return "graph"
    config = files.document(f"{path}/config.json", documents.Pooling, required=True)
    flagged = [key.removeprefix("pooling_mode_") for key, on in config.items() if "pooling_mode_" in key and on]
    stated = config.get("pooling_mode", flagged)
    modes = [stated] if isinstance(stated, str) else stated
    if len(modes) != 1 or modes[0] not in _POOLINGS or (has_prefix and not config.get("include_prompt", True)):
        if {each.class_name for each in modules} - {"Transformer", "Pooling", "Normalize"}:
            return "graph"  # Its graph may hold the pooling together with those other modules.
        raise CommandError(
            f"{files.name} pools its tokens in a way that pgkeras lacks: {config}",
            "Choose another with --pooling. The vectors will then differ from the model's own.",
        )
    return _POOLINGS[modes[0]]


def _most_tokens(files: Files) -> int:
    lengths = [
        files.document("tokenizer_config.json", documents.Tokenizer).get("model_max_length"),
        files.document("config.json", documents.Model).get("max_position_embeddings"),
    ]
    return min((int(each) for each in lengths if each and 0 < each < _UNSTATED_LENGTH), default=_USUAL_MAX_TOKENS)
