"""The allow-lists: everything that an architecture may name. docs/reference/networks.md shows them."""

from __future__ import annotations


def _names(text: str) -> frozenset[str]:
    """Return the words of a text, where `Conv#D` stands for Conv1D, Conv2D and Conv3D."""
    return frozenset(word.replace("#", rank) for word in text.split() for rank in "123")


MODELS = {"Sequential": "keras", "Functional": "keras.src.models.functional"}
# These are Keras's own layers too, but only keras.applications uses them.
APPLICATION_LAYERS = {
    "LayerScale": "keras.src.applications.convnext",
    "CustomScaleLayer": "keras.src.applications.inception_resnet_v2",
}

ACTIVATION_LAYERS = _names("Activation ELU LeakyReLU ReLU Softmax")
NOISE_LAYERS = _names("AlphaDropout Dropout GaussianDropout GaussianNoise SpatialDropout#D")
MERGING_LAYERS = _names("Add Average Concatenate Dot Maximum Minimum Multiply Subtract")
NORMALISATION_LAYERS = _names(
    "BatchNormalization GroupNormalization LayerNormalization Normalization RMSNormalization UnitNormalization"
)
CONVOLUTION_LAYERS = _names("Conv#D Conv#DTranspose DepthwiseConv1D DepthwiseConv2D SeparableConv1D SeparableConv2D")
POOLING_LAYERS = _names(
    """AveragePooling#D MaxPooling#D GlobalAveragePooling#D GlobalMaxPooling#D
    AdaptiveAveragePooling#D AdaptiveMaxPooling#D"""
)
RECURRENT_LAYERS = _names("Bidirectional GRU LSTM RNN SimpleRNN ConvLSTM#D")
IMAGE_LAYERS = _names(
    """AutoContrast CenterCrop RandomBrightness RandomColorJitter RandomContrast RandomErasing RandomFlip
    RandomGaussianBlur RandomGrayscale RandomHue RandomInvert RandomRotation RandomSaturation RandomSharpness
    RandomShear RandomTranslation RandomZoom Resizing"""
)
LAYERS = _names(
    """InputLayer Dense EinsumDense Embedding CategoryEncoding Identity Masking ActivityRegularization PReLU Rescaling
    AdditiveAttention Attention GroupQueryAttention MultiHeadAttention
    GRUCell LSTMCell SimpleRNNCell StackedRNNCells TimeDistributed Pipeline
    Cropping#D Flatten Permute RepeatVector Reshape UpSampling#D ZeroPadding#D"""
).union(
    ACTIVATION_LAYERS,
    NOISE_LAYERS,
    MERGING_LAYERS,
    NORMALISATION_LAYERS,
    CONVOLUTION_LAYERS,
    POOLING_LAYERS,
    RECURRENT_LAYERS,
    IMAGE_LAYERS,
)

LAYER_ALIASES = {
    "Model": "Functional",
    "Input": "InputLayer",
    "GroupedQueryAttention": "GroupQueryAttention",
    "BatchNormalizationV1": "BatchNormalization",
    "BatchNormalizationV2": "BatchNormalization",
    **{
        alias.replace("#", rank): name.replace("#", rank)
        for rank in "123"
        for alias, name in [
            ("Convolution#D", "Conv#D"),
            ("MaxPool#D", "MaxPooling#D"),
            ("AvgPool#D", "AveragePooling#D"),
            ("GlobalMaxPool#D", "GlobalMaxPooling#D"),
            ("GlobalAvgPool#D", "GlobalAveragePooling#D"),
        ]
    },
}

# Users do meet these layers, so each has a reason to give for refusing it.
REFUSED_LAYERS = {
    name: reason
    for names, reason in [
        (
            "Lambda TFOpLambda SlicingOpLambda TensorFlowOpLayer TorchModuleWrapper JaxLayer FlaxLayer",
            "It runs code that the architecture supplies.",
        ),
        ("TFSMLayer KerasLayer", "It loads a model from a path or a URL."),
        (
            "StringLookup IntegerLookup TextVectorization",
            "Its vocabulary can name a file, and is not part of the stored weights.",
        ),
        ("RandomCrop", "Keras 3 does not crop when it predicts, so the next layer would get another shape."),
        ("LocallyConnected1D LocallyConnected2D CuDNNLSTM CuDNNGRU", "Keras 3 does not have it."),
    ]
    for name in _names(names)
}

# Arithmetic on tensors, and the masks that Keras derives, leave these operations in a Keras 3 graph.
OPERATIONS = {
    "keras.src.ops.numpy": _names(
        """Add Subtract Multiply Divide TrueDivide Negative Power Abs Absolute Square Sqrt Exp Log Log1p Sin Cos Tanh
        Maximum Minimum Clip Mean Sum Max Min Std Var Matmul GetItem Reshape Transpose ExpandDims Squeeze
        Concatenate Stack Split Where Equal NotEqual Greater GreaterEqual Less LessEqual
        All Any LogicalAnd LogicalOr LogicalNot BroadcastTo OnesLike ZerosLike"""
    ),
    "keras.src.ops.nn": _names("Relu Relu6 LeakyRelu Elu Selu Gelu Silu Sigmoid Softplus Softmax LogSoftmax Normalize"),
    "keras.src.ops.core": _names("Cast ConvertToTensor StopGradient"),
}

ACTIVATIONS = _names(
    """celu elu exponential gelu hard_shrink hard_sigmoid hard_silu hard_tanh leaky_relu linear log_sigmoid log_softmax
    mish relu relu6 selu sigmoid silu soft_shrink softmax softplus softsign sparse_plus sparse_sigmoid sparsemax
    squareplus tanh tanh_shrink"""
)
ACTIVATION_ALIASES = {
    "swish": "silu",
    "hard_swish": "hard_silu",
    "softmax_v2": "softmax",
    "log_softmax_v2": "log_softmax",
}

# The key is the last word of the argument that takes such an object.
WEIGHT_OPTIONS = {
    "initializer": _names(
        """Constant GlorotNormal GlorotUniform HeNormal HeUniform Identity LecunNormal LecunUniform Ones Orthogonal
        RandomNormal RandomUniform TruncatedNormal VarianceScaling Zeros"""
    ),
    "regularizer": _names("L1 L1L2 L2 OrthogonalRegularizer"),
    "constraint": _names("MaxNorm MinMaxNorm NonNeg UnitNorm"),
}
WEIGHT_OPTION_ALIASES = {
    "zero": "Zeros",
    "one": "Ones",
    "uniform": "RandomUniform",
    "normal": "RandomNormal",
    "identityinitializer": "Identity",
    "orthogonalinitializer": "Orthogonal",
}

# Only these arguments take text, so that no argument of a later Keras can bring in a path.
TEXT_ARGUMENTS = _names(
    """padding data_format interpolation fill_mode mode merge_mode score_mode output_mode equation bias_axes
    distribution"""
)

TENSOR_DTYPES = _names("float32 float64 float16 bfloat16 int8 int16 int32 int64 uint8 bool")
# A mixed policy keeps its weights in float32, so the same network runs without it.
DTYPE_POLICIES = _names("float32 mixed_float16 mixed_bfloat16")
