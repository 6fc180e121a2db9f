"""The discounted critic: one vector of weights, for a policy that is the same at every step.

    min  p·w                                                             start_value
    s.t. ‖w − c‖²_Σ ≤ α²,   ‖w‖₁ ≤ B,   ‖w‖₀ ≤ s                         step[0], as in (14)
         c = a + M·w  on the support T, and 0 elsewhere                  step[0].anchor

Z has a row for each transition, and c is the regression of r + γ·Ψ·w on Z with its pattern frozen.
So the model is the anchored critic's, with a step that follows itself. Only its bounds differ.
"""

from dataclasses import replace

from pessopt.models.box import Box
from pessopt.models.critic.bounds import Bounds
from pessopt.problems.critic import AnchoredCritic


def with_moving_centre(anchored: AnchoredCritic, bounds: Bounds) -> Bounds:
    """Bounds that hold for the weights, with the range that these allow c = a + M·w."""
    (anchor,) = anchored.anchors
    moved = bounds.weights.image(anchor.slope, anchored.critic.sparsity)
    return replace(bounds, centre=Box(anchor.offset + moved.lower, anchor.offset + moved.upper))
