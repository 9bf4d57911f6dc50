"""How a site looks: its style, layout, palette, type and pictures."""

from weblica.synth.kit.look.choose import STYLES, Look, choose_look
from weblica.synth.kit.look.pictures import MOTIFS

__all__ = ["MOTIFS", "STYLES", "Look", "choose_look"]
