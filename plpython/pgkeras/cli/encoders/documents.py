"""The shapes of a model's JSON files, as far as pgkeras reads them. Any other key may hold anything."""

# ruff: noqa: FA100 - Python 3.9 evaluates these annotations to check a file, and lacks `X | None`.
from typing import Any, Literal, Optional, TypedDict, Union

from pgkeras.spec.serialiser import MismatchError


class Count(int):
    @staticmethod
    def from_json(value: Any) -> int:
        if type(value) not in (int, float) or not 0 < value < 2**31 or value % 1:
            raise MismatchError("is not a positive whole number")
        return int(value)


class Module(TypedDict):
    type: str
    path: str


Modules = list[Module]


class Card(TypedDict, total=False):
    base_model: Union[str, list[str], None]


class Model(TypedDict, total=False):
    _name_or_path: Optional[str]
    architectures: Optional[list[str]]
    max_position_embeddings: Optional[float]


class Timm(TypedDict):
    input_size: list[Count]
    interpolation: Literal["nearest", "bilinear", "bicubic"]
    crop_pct: float
    mean: list[float]
    std: list[float]


class Vision(TypedDict, total=False):
    model_type: str
    pretrained_cfg: Timm


class ImageProcessor(TypedDict, total=False):
    image_processor_type: str
    feature_extractor_type: str
    size: Union[Count, dict[str, Optional[Count]]]
    crop_size: Union[Count, dict[str, Optional[Count]], None]
    crop_pct: float
    resample: int
    rescale_factor: float
    image_mean: list[float]
    image_std: list[float]


class Tokenizer(TypedDict, total=False):
    model_max_length: Optional[float]
    truncation_side: Optional[Literal["right", "left"]]


class TokenizerOptions(TypedDict, total=False):
    model_max_length: Optional[Count]
    truncation_side: Optional[Literal["right", "left"]]


class Transformer(TypedDict, total=False):
    max_seq_length: Optional[Count]
    do_lower_case: Optional[bool]
    modality_config: Optional[dict[str, Any]]
    tokenizer_args: Optional[TokenizerOptions]
    processor_kwargs: Optional[TokenizerOptions]


class Pooling(TypedDict, total=False):
    pooling_mode: Union[str, list[str]]
    include_prompt: bool


class Dense(TypedDict, total=False):
    out_features: Count
    activation_function: str
    bias: bool
    module_input_name: Optional[str]
    module_output_name: Optional[str]


class Usage(TypedDict, total=False):
    prompts: Optional[dict[str, Optional[str]]]
    default_prompt_name: Optional[str]
    truncate_dim: Optional[Count]
