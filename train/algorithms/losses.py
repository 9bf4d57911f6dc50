"""The loss of each reply token: the policy term and the KL term.

    loss = clipped_loss + algorithm.kl * kl_penalty        (likelihood_loss in place of the first, when imitating)

`Gradients._loss` in learner/gradients.py sums these, and for PPO adds the critic's squared error. Every tensor here is
[tokens], and each token has the advantage of its turn. There are four policies, each given by its log-probabilities:

    logp        pi, the weights being trained. Only this has a gradient
    proximal    the learner's weights before this update, which PPO calls the old policy
    behaviour   the sampler's weights when it drew the token, which may be some updates older
    reference   the weights that RL began with
"""

import torch
from torch import Tensor


def likelihood_loss(logp: Tensor, advantage: Tensor) -> Tensor:
    """The REINFORCE loss, -A log pi. With advantages of 1 it is supervised fine-tuning."""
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
    """The decoupled PPO loss with dual clipping, after AsyncWebRL: -weight * surrogate.

    ratio = pi / pi_proximal
    surrogate = min(ratio A, clip(ratio, 1 - clip, 1 + clip) A), and at least dual_clip A where A < 0
    weight = pi_proximal / pi_behaviour, the importance weight. It has no gradient, and above the cap it drops the token
    """
    ratio = (logp - proximal).exp()
    surrogate = torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)
    surrogate = torch.where(advantage < 0, torch.maximum(surrogate, dual_clip * advantage), surrogate)
    weight = (proximal - behaviour).detach().exp()
    return -torch.where(weight > weight_cap, 0.0, weight) * surrogate


def kl_penalty(logp: Tensor, reference: Tensor) -> Tensor:
    """The k3 estimator of KL(pi || pi_reference): r - 1 - log r, for r = pi_reference / pi. It is never negative."""
    log_ratio = (reference - logp).clamp(-20, 20)
    return log_ratio.exp() - 1 - log_ratio
