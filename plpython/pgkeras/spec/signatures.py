"""The order of the arguments that may be given by position.

The backend reads some arguments by name and cannot import Keras, so it keeps this list. A test compares the two.
"""

_ADAM = "learning_rate beta_1 beta_2 epsilon"
_DECAY = "initial_learning_rate decay_steps decay_rate staircase"

POSITIONAL = {
    "optimizer": {
        "Adadelta": "learning_rate rho epsilon",
        "Adafactor": "learning_rate",
        "Adagrad": "learning_rate initial_accumulator_value epsilon",
        "Adam": f"{_ADAM} amsgrad",
        "Adamax": _ADAM,
        "AdamW": "learning_rate weight_decay beta_1 beta_2 epsilon amsgrad",
        "Ftrl": "learning_rate learning_rate_power initial_accumulator_value",
        "Lamb": _ADAM,
        "Lion": "learning_rate beta_1 beta_2",
        "Muon": "learning_rate",
        "Nadam": _ADAM,
        "RMSprop": "learning_rate rho momentum epsilon centered",
        "ScheduleFreeAdamW": _ADAM,
        "SGD": "learning_rate momentum nesterov",
    },
    "schedule": {
        "CosineDecay": "initial_learning_rate decay_steps alpha name warmup_target warmup_steps",
        "CosineDecayRestarts": "initial_learning_rate first_decay_steps t_mul m_mul alpha",
        "ExponentialDecay": _DECAY,
        "InverseTimeDecay": _DECAY,
        "PiecewiseConstantDecay": "boundaries values",
        "PolynomialDecay": "initial_learning_rate decay_steps end_learning_rate power cycle",
        "ReduceLROnPlateau": "initial_learning_rate factor patience min_delta cooldown min_lr",
    },
    "loss": {
        "BinaryCrossentropy": "from_logits label_smoothing",
        "BinaryFocalCrossentropy": "apply_class_balancing alpha gamma from_logits",
        "CategoricalCrossentropy": "from_logits label_smoothing",
        "CategoricalFocalCrossentropy": "alpha gamma from_logits",
        "CategoricalGeneralizedCrossEntropy": "q",
        "Huber": "delta",
        "quantile": "q",
        "SparseCategoricalCrossentropy": "from_logits ignore_class",
        "Tversky": "alpha beta",
    },
    "metric": {
        "AUC": "num_thresholds curve",
        "F1Score": "average threshold",
        "FBetaScore": "average beta threshold",
        "IoU": "num_classes target_class_ids",
        "MeanIoU": "num_classes",
        "Precision": "thresholds top_k class_id",
        "PrecisionAtRecall": "recall",
        "Recall": "thresholds top_k class_id",
        "RecallAtPrecision": "precision",
        "SensitivityAtSpecificity": "specificity",
        "SparseTopKCategoricalAccuracy": "k",
        "SpecificityAtSensitivity": "sensitivity",
        "TopKCategoricalAccuracy": "k",
    },
}
