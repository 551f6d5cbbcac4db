"""What a Keras metric must be given for its value to be right, whatever the form of the network's output.

Keras gives every metric the output as it is, so F1Score takes a lone sigmoid unit for the likeliest class, and
Precision pools two softmax units into accuracy.
"""

from __future__ import annotations

from enum import Enum, auto

import numpy as np

from pgkeras.spec.calls import Call, plain_name


class Family(Enum):
    YES_OR_NO = auto()
    F_SCORE = auto()
    LABELS = auto()
    ONE_HOT = auto()
    SPARSE = auto()
    DISTANCE = auto()
    """Such a metric compares the output's units with their truths, one by one. Custom functions count as such."""


_MEMBERS = {
    Family.YES_OR_NO: """AUC BinaryAccuracy BinaryCrossentropy BinaryFocalCrossentropy BinaryIoU FalseNegatives
        FalsePositives Precision PrecisionAtRecall Recall RecallAtPrecision SensitivityAtSpecificity
        SpecificityAtSensitivity TrueNegatives TruePositives""",
    Family.F_SCORE: "F1Score FBetaScore",
    Family.LABELS: "Accuracy IoU MeanIoU OneHotIoU OneHotMeanIoU",
    Family.ONE_HOT: """CategoricalAccuracy CategoricalCrossentropy CategoricalFocalCrossentropy CategoricalHinge
        CosineSimilarity KLDivergence TopKCategoricalAccuracy""",
    Family.SPARSE: "SparseCategoricalAccuracy SparseCategoricalCrossentropy SparseTopKCategoricalAccuracy",
}
_ALSO_FOR_NUMBERS = {"binarycrossentropy", "binaryfocalcrossentropy", "cosinesimilarity", "kldivergence"}
_OF_CHOSEN_LABELS = {
    *("binaryaccuracy", "categoricalaccuracy", "sparsecategoricalaccuracy", "binaryiou", "precision", "recall"),
    *("truepositives", "truenegatives", "falsepositives", "falsenegatives"),
}
_SAME_AFTER_A_SHIFT = {
    *("huber", "logcosh", "logcosherror", "meanabsoluteerror", "meansquarederror", "rootmeansquarederror"),
    "r2score",
}


class Form:
    """The inputs that one metric needs. `name` is that of the Keras class or function which the call resolved to."""

    def __init__(self, name: str, call: Call) -> None:
        self._name = plain_name(name)
        self._arguments = call.arguments
        self._family = _family(self._name)
        self.needs_classes = self._family is not Family.DISTANCE and self._name not in _ALSO_FOR_NUMBERS
        self.counts_labels = self._name in _OF_CHOSEN_LABELS or self._family in (Family.F_SCORE, Family.LABELS)
        """This says whether the metric counts right and wrong answers, which class weights change."""
        self.ignores_a_shift = self._name in _SAME_AFTER_A_SHIFT

    def of_classes(self, labels: np.ndarray, probabilities: np.ndarray, units: int) -> tuple[np.ndarray, np.ndarray]:
        """Return y_true and y_pred, from class numbers and a column for each class. A lone unit is the last column."""
        classes = np.arange(probabilities.shape[1])
        one_hot = labels[:, None] == classes
        predicted = probabilities.argmax(axis=1)
        match self._family:
            case Family.YES_OR_NO if len(classes) == 2 and not self._picks_classes(units):
                return one_hot[:, 1:], probabilities[:, 1:]
            case Family.YES_OR_NO | Family.ONE_HOT:
                return one_hot, probabilities
            case Family.F_SCORE if self._arguments.get("threshold") is None:
                return one_hot[:, -units:], (predicted[:, None] == classes)[:, -units:]
            case Family.LABELS:
                sparse = not self._name.startswith("onehot")
                return (
                    labels if self._arguments.get("sparse_y_true", sparse) else one_hot,
                    predicted if self._arguments.get("sparse_y_pred", sparse) else probabilities,
                )
            case Family.SPARSE if self._arguments.get("from_sorted_ids"):
                return labels, np.argsort(-probabilities, axis=1, kind="stable")
            case Family.SPARSE:
                return labels[:, None], probabilities
            case _:
                return one_hot[:, -units:], probabilities[:, -units:]

    def of_label_sets(
        self, truth: np.ndarray, probabilities: np.ndarray, chosen: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return y_true and y_pred, from a column for each label. `chosen` has the labels of each row's answer."""
        if self._arguments.get("from_logits"):
            probabilities = np.clip(probabilities, 1e-7, 1 - 1e-7)
            return truth, np.log(probabilities) - np.log1p(-probabilities)
        return truth, chosen if self._family is Family.LABELS else probabilities

    def _picks_classes(self, units: int) -> bool:
        if any(self._arguments.get(key) is not None for key in ("class_id", "top_k")):
            return True
        return units > 1 and any(self._arguments.get(key) for key in ("multi_label", "label_weights"))


def _family(name: str) -> Family:
    for family, members in _MEMBERS.items():
        if name in members.lower().split():
            return family
    return Family.SPARSE if name.startswith("sparse") else Family.DISTANCE
