"""The loss of each token. Every argument is [tokens], and a turn's tokens all have its advantage."""

import torch
from torch import Tensor


def likelihood_loss(logp: Tensor, advantage: Tensor) -> Tensor:
    """REINFORCE as written. With advantages of 1 it is supervised fine-tuning."""
    return -advantage * logp


def clipped_loss(
    logp: Tensor,
    proximal: Tensor,
    behaviour: Tensor,
    advantage: Tensor,
    clip: float = 0.2,
    dual_clip: float = 3.0,
    weight_cap: float = 5.0,
) -> Tensor:
    """-w s, after AsyncWebRL. `proximal` is the learner's log-probability before the update, `behaviour` the sampler's.

    s = min(rho A, clip(rho) A), and at least c A where A < 0, for rho = pi / pi_proximal.
    w = pi_proximal / pi_behaviour has no gradient. A token whose w is above the cap is dropped.
    """
    rho = (logp - proximal).exp()
    gain = torch.minimum(rho * advantage, rho.clamp(1 - clip, 1 + clip) * advantage)
    gain = torch.where(advantage < 0, torch.maximum(gain, dual_clip * advantage), gain)
    weight = (proximal - behaviour).detach().exp()
    return -torch.where(weight > weight_cap, 0.0, weight) * gain


def kl_penalty(logp: Tensor, reference: Tensor) -> Tensor:
    """r - 1 - log r for r = pi_reference / pi, which estimates the divergence and is never negative."""
    log_ratio = (reference - logp).clamp(-20, 20)
    return log_ratio.exp() - 1 - log_ratio
