"""Train the policy by behaviour cloning. After an interruption, the same command goes on."""

from pathlib import Path
from typing import Annotated

import dataset
import torch
import typer
from network import ACTION_SCALE, HORIZON, Network, Prediction
from rich.progress import Progress
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.functional import cross_entropy

BATCH, SAVE_EVERY = 64, 500


def loss_of(said: Prediction, shown: dataset.Examples) -> Tensor:
    """The nearest mode learns the chunk, and the attention learns where the hand stops next."""
    errors = (said.chunks - shown.chunks.nan_to_num()[:, None]).abs() / said.chunks.new_tensor(ACTION_SCALE)
    weights = torch.linspace(1.5, 0.5, HORIZON, device=errors.device) * shown.chunks[..., 0].isfinite()
    errors = (errors.mean(3) * weights[:, None]).mean(2)
    least, nearest = errors.min(1)
    choosing = cross_entropy(said.odds, nearest, reduction="none") * weights.mean(1)
    misses = (said.places - shown.stops.nan_to_num()[:, None]).norm(dim=2) / 0.01
    stopping = -(said.attention.log_softmax(1) - misses).logsumexp(1) * shown.stops[:, 0].isfinite()
    return (least + 0.02 * errors.mean(1) + 0.05 * choosing + 0.1 * stopping).mean()


def train(
    labelled: list[Path],
    out: Annotated[Path, typer.Option(help="The .safetensors file to write.")],
    subgoals: Annotated[bool, typer.Option(help="Or else the prompt is the whole instruction.")] = True,
    steps: int = 12_000,
    rate: Annotated[float, typer.Option(help="The learning rate at its peak.")] = 2e-3,
    mirror: Annotated[bool, typer.Option(help="Learn from mirror images too.")] = True,
    start: Annotated[Path | None, typer.Option(help="Weights to fine-tune.")] = None,
) -> None:
    """Train on datasets that `groundmem annotate --out` wrote, with a GPU if there is one."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)
    examples, network = dataset.load(labelled, subgoals), Network().to(device)
    if start:
        network.load_state_dict(load_file(start))
    optimiser = torch.optim.AdamW(
        network.parameters(), rate, betas=(0.9, 0.98), weight_decay=0.05, fused=True
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, rate, steps, pct_start=0.05, cycle_momentum=False
    )
    parts = {"network": network, "optimiser": optimiser, "schedule": schedule}
    checkpoint = out.with_suffix(f".{steps}.checkpoint")
    if checkpoint.exists():
        for name, state in torch.load(checkpoint, device, weights_only=True).items():
            parts[name].load_state_dict(state)
    out.parent.mkdir(parents=True, exist_ok=True)
    with Progress() as progress:
        losses = []
        for step in progress.track(range(schedule.last_epoch, steps), description="Training"):
            rows = torch.randint(
                len(examples.chunks), (BATCH,), generator=torch.Generator().manual_seed(step)
            )
            batch = examples.at(rows, device).mirrored() if mirror and step % 2 else examples.at(rows, device)
            loss = loss_of(network(batch.inputs), batch)
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
            optimiser.step()
            schedule.step()
            losses.append(loss.item())
            if (step + 1) % SAVE_EVERY == 0:
                progress.print(f"step {step + 1}: loss {sum(losses[-SAVE_EVERY:]) / SAVE_EVERY:.3f}")
                torch.save({name: part.state_dict() for name, part in parts.items()}, f"{checkpoint}.new")
                Path(f"{checkpoint}.new").replace(checkpoint)
    save_file({name: value.half().contiguous() for name, value in network.state_dict().items()}, out)
    checkpoint.unlink(missing_ok=True)


if __name__ == "__main__":
    typer.run(train)
