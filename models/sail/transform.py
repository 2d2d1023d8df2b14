"""Makes each metric symmetric, and alike in spread from one context to the next."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from models.sail.statistics import TINY, winsorised


@dataclass(frozen=True)
class Transform:
    """asinh(metric / knee), a logarithm beyond the knee, and then Yeo and Johnson's power transform."""

    knee: Tensor  # [M]
    centre: Tensor
    scale: Tensor
    power: Tensor  # 1 changes nothing

    @staticmethod
    def learn(metrics: Sequence[Tensor], powers: bool) -> "Transform":
        """The likeliest for these contexts' metrics. A tie goes to the logarithm, as a longer course spreads
        its times further. `powers` suit only contexts whose metrics lie near each other's."""
        tamed = [winsorised(values) for values in metrics]
        pooled = torch.cat(tamed)
        size, ones = pooled.abs().nanmean(0).nan_to_num().clamp_min(TINY), torch.ones_like(pooled[0])
        knees = torch.tensor([0.1, 0.5, 50.0], dtype=torch.float64)[:, None, None] * size
        knee = _likeliest(Transform(knees, 0 * ones, ones, ones), knees, tamed, 2 * torch.arange(3.0))
        logs = (pooled / knee).asinh()
        centre = logs.nanmean(0).nan_to_num()
        scale = (logs - centre).square().nanmean(0).sqrt().nan_to_num()
        scale = scale.where(scale > 1e-9, 1)
        if not powers:
            return Transform(knee, centre, scale, ones)
        choices = torch.linspace(-1.1, 3.1, 15, dtype=torch.float64)
        options = choices[:, None, None] * ones
        power = _likeliest(Transform(knee, centre, scale, options), options, tamed, (choices - 1) ** 2)
        return Transform(knee, centre, scale, power)

    def __len__(self) -> int:
        return len(self.knee)

    def __call__(self, metrics: Tensor) -> Tensor:
        values = ((metrics / self.knee).asinh() - self.centre) / self.scale
        power = torch.where(values >= 0, self.power, 2 - self.power)
        return (((values.abs() + 1) ** power - 1) / power).copysign(values)

    def inverse(self, values: Tensor) -> Tensor:
        power = torch.where(values >= 0, self.power, 2 - self.power)
        straight = ((values.abs() * power + 1).clamp_min(0.1) ** (1 / power) - 1).copysign(values)
        return (self.centre + self.scale * straight).clamp(-30, 30).sinh() * self.knee


def _likeliest(transforms: Transform, options: Tensor, metrics: Sequence[Tensor], penalty: Tensor) -> Tensor:
    """[M] Of the `options` [H, 1, M] that the `transforms` differ in, with each context's mean its own."""
    parts, pooled = [transforms(values) for values in metrics], torch.cat(list(metrics))
    squares = torch.cat([part - part.nanmean(1, keepdim=True) for part in parts], dim=1).square().nanmean(1)
    step = 1e-6 * pooled.abs().nanmean(0)
    slope = ((transforms(pooled + step) - transforms(pooled)) / step).log().nanmean(1)
    spare = torch.stack([((~values.isnan()).sum(0) - 1).clamp_min(0) for values in metrics]).sum(0)
    likelihood = (spare * (slope - squares.clamp_min(TINY).log() / 2)).nan_to_num(posinf=0, neginf=0)
    return options[:, 0].gather(0, (likelihood - penalty[:, None]).argmax(0)[None])[0]
