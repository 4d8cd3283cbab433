"""Fitting a head to patches that are drawn from stored features."""

import numpy as np

from cvsdk.training.detection.head import Head
from cvsdk.training.detection.optimiser import AdamW
from cvsdk.training.detection.recipes import HeadRecipe
from cvsdk.training.detection.targets import TARGET, loss_slope, wanted_scores
from cvsdk.training.graph import Array
from cvsdk.training.supervision import Progress

STORED_UNIT = 24
"""Standardised features are kept as int8, in steps of one over this."""
WEIGHT_DECAY = 0.4
HARD_POOL = 4096
HARD_LOGIT = -1.5


class Learner:
    """Keeps the features of `capacity` views, and trains a head on them.

    A view has one target for each row of `taps`, which lists the feature rows that make up its patch.
    """

    def __init__(
        self, recipe: HeadRecipe, taps: Array, channels: int, capacity: int, classes: int, rng: np.random.Generator
    ) -> None:
        self.head = Head(taps.shape[1], channels, recipe.widths, classes, rng)
        self._taps = taps
        self._recipe = recipe
        self._rng = rng
        self._optimiser = AdamW(self.head.parameters, WEIGHT_DECAY)
        self._features = np.zeros((capacity, taps.max() + 1, channels), np.int8)
        self._targets = np.zeros((capacity, len(taps)), TARGET)

    def store(self, slot: int, features: Array, targets: Array) -> None:
        self._features[slot, : len(features)], self._targets[slot] = features, targets

    def forget(self) -> None:
        """Give back the memory of the stored features."""
        self._features = np.zeros(self._features.shape, np.int8)

    def recall(self, slot: int, rows: int) -> Array:
        return np.asarray(self._features[slot, :rows])

    def train(self, views: int, stretch: Array, progress: Progress) -> None:
        """On the first `views`, take a step for each value in `stretch`: a share of the recipe's learning rate."""
        rng, recipe, targets = self._rng, self._recipe, self._targets[:views].ravel()
        rates = recipe.rate * stretch
        positives = self._draw_positives(targets, (len(rates), recipe.on_objects))
        hard, found = rng.integers(len(targets), size=HARD_POOL), 0
        for rate, on_objects in progress.track(zip(rates.tolist(), positives, strict=True), len(rates)):
            revisited = rng.choice(hard[: max(found, recipe.hard)], recipe.hard)
            chosen = np.concatenate([on_objects, rng.integers(len(targets), size=recipe.anywhere), revisited])
            wanted = targets[chosen]
            values = self.head.forward(self._patches(chosen))
            slope = loss_slope(values[-1], wanted, wanted_scores(values[-1], wanted))
            self._optimiser.step(self.head.backward(values, slope), rate)

            fooled = chosen[(values[-1][:, 4:].max(1) > HARD_LOGIT) & (wanted["quality"] == 0)]
            hard[np.arange(found, found + len(fooled)) % HARD_POOL] = fooled
            found += len(fooled)

    def _draw_positives(self, targets: Array, shape: tuple[int, int]) -> Array:
        """Small objects are drawn as often as large ones, and those of rare classes more often."""
        on_objects = np.flatnonzero(targets["quality"])
        if not len(on_objects):
            return self._rng.integers(len(targets), size=shape)
        labels, share = targets["label"][on_objects], targets["share"][on_objects].astype(float)
        chance = share / np.sqrt(np.bincount(labels, share)[labels])
        return self._rng.choice(on_objects, shape, p=chance / chance.sum())

    def _patches(self, chosen: Array) -> Array:
        _, rows, channels = self._features.shape
        view, patch = np.divmod(chosen, len(self._taps))
        stored = self._features.reshape(-1, channels).take(view[:, None] * rows + self._taps[patch], 0)
        # Dropout of whole channels, apart from the last, which marks mirrored views.
        keep = 1 - self._recipe.dropout
        gain = (self._rng.random((len(chosen), 1, channels), np.float32) < keep) / np.float32(keep * STORED_UNIT)
        gain[..., -1] = 1 / STORED_UNIT
        patches: Array = stored.astype(np.float32)
        patches *= gain
        return patches
