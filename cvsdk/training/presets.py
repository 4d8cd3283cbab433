"""The presets that train on this machine."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from cvsdk.core.terms import Preset, Task, one_of

if TYPE_CHECKING:
    from cvsdk.training.backbones.backbone import Backbone

# For classifiers and for detectors, which look at many more pixels. By name, so that listing them imports nothing.
_BACKBONES: dict[Preset, tuple[str, str]] = {
    "tiny": ("filter_bank:BACKBONE", "filter_bank:BACKBONE"),
    "edge": ("mobilenet_v3:BACKBONE", "mobilenet_v3:BACKBONE"),
    "accurate": ("dinov2:BASE", "dinov2:SMALL"),
}
LOCAL_PRESETS: tuple[Preset, ...] = tuple(_BACKBONES)


def backbone_of(preset: Preset, task: Task) -> "Backbone":
    classifier, detector = _BACKBONES[one_of(LOCAL_PRESETS, preset, "preset")]
    backbone: Backbone = resolve_name(f"cvsdk.training.backbones.{detector if task == 'detection' else classifier}")
    return backbone


def fetch_weights(preset: Preset, task: Task) -> None:
    """Make sure that the pretrained weights, if any are needed, are on this machine."""
    for weights in backbone_of(preset, task).weights:
        weights.read()
