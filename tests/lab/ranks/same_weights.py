"""One rank, which trains a model over Braid, then again over Gloo, and compares the two.

Each run over Braid says when it is under way, and goes on until some steps after its file appears in the
folder that the argument names.
"""

import itertools
import sys
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoint
from torch import nn
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

import braid.torch  # noqa: F401

FOLDER = Path(sys.argv[1])
STEPS_BEFORE, STEPS_AFTER = 3, 10

dist.init_process_group("braid", timeout=timedelta(seconds=90))
GLOO = dist.new_group(backend="gloo", timeout=timedelta(seconds=90))


def new_model(seed=0):
    torch.manual_seed(seed)
    # Widths that no number of ranks divides.
    return nn.Sequential(nn.Linear(101, 503), nn.Tanh(), nn.Linear(503, 503), nn.Tanh(), nn.Linear(503, 1))


def replicated(group):
    # Ranks begin differently, so that DDP's first broadcast matters.
    return DistributedDataParallel(new_model(dist.get_rank()), process_group=group, bucket_cap_mb=0.25)


def sharded(mesh, seed=0):
    model = new_model(seed)
    for layer in model[::2]:
        fully_shard(layer, mesh=mesh)
    return fully_shard(model, mesh=mesh)


def steps_around(event):
    for step in itertools.count(1):
        yield
        if step == STEPS_BEFORE:
            # In one write, since a host's ranks share their log and get here together.
            sys.stderr.write(f"ready for {event}\n")
        happened = torch.tensor((FOLDER / event).exists())
        dist.all_reduce(happened, dist.ReduceOp.MIN)
        if happened:
            break
    yield from range(STEPS_AFTER)


def train(model, steps):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    random = torch.Generator().manual_seed(dist.get_rank())
    losses = []
    for _ in steps:
        inputs = torch.randn(16, 101, generator=random)
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(inputs), inputs[:, :10].sum(1, keepdim=True))
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def local_weights(model):
    return [getattr(weight, "to_local", weight.detach)() for weight in model.parameters()]


def compare(ours, theirs, event):
    first_weights = local_weights(ours)[0].clone()
    losses = train(ours, steps_around(event))
    torch.testing.assert_close(losses, train(theirs, losses), rtol=1e-4, atol=1e-5)
    torch.testing.assert_close(local_weights(ours), local_weights(theirs), rtol=1e-4, atol=1e-6)
    assert (local_weights(ours)[0] - first_weights).abs().max() > 1e-3


compare(replicated(None), replicated(GLOO), "ddp")

mesh = init_device_mesh("cpu", (dist.get_world_size(),))
trained = sharded(mesh)
compare(trained, sharded(DeviceMesh.from_group(GLOO, "cpu")), "fsdp")

checkpoint.save(trained.state_dict(), checkpoint_id=FOLDER / "checkpoint")
checkpoint.async_save(trained.state_dict(), checkpoint_id=FOLDER / "later").result()
for saved in ("checkpoint", "later"):
    restored = sharded(mesh, seed=1)
    checkpoint.load(restored.state_dict(), checkpoint_id=FOLDER / saved)
    for ours, theirs in zip(restored.parameters(), trained.parameters(), strict=True):
        assert torch.equal(ours.full_tensor(), theirs.full_tensor())

# As hybrid sharding does, this makes a subgroup for each row and column.
grid = init_device_mesh("cpu", (2, dist.get_world_size() // 2), mesh_dim_names=("replicas", "shards"))
hybrid, flat = sharded(grid), sharded(mesh)
torch.testing.assert_close(train(hybrid, range(3)), train(flat, range(3)), rtol=1e-4, atol=1e-5)

print("same weights")
dist.destroy_process_group()
