"""Trains a small classifier on scikit-learn's handwritten digits. Start it with torchrun on every host:

torchrun --nnodes 2 --node-rank N --master-addr FIRST_HOST examples/train_digits.py
"""

import argparse

import torch
import torch.distributed as dist
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import braid.torch  # noqa: F401 (registers the backend)


def load_data() -> tuple[TensorDataset, TensorDataset]:
    """The images to train on, and a fifth of them held out."""
    pixels, digits = load_digits(return_X_y=True)
    images, labels = torch.tensor(pixels / 16, dtype=torch.float32), torch.tensor(digits)
    kept, held = train_test_split(range(len(digits)), test_size=0.2, stratify=digits, random_state=0)
    return TensorDataset(images[kept], labels[kept]), TensorDataset(images[held], labels[held])


def train(model: nn.Module, data: TensorDataset, epochs: int) -> None:
    replica = DistributedDataParallel(model)
    optimizer = torch.optim.Adam(replica.parameters(), lr=3e-3)
    sampler: DistributedSampler[int] = DistributedSampler(data)
    batches = DataLoader(data, batch_size=32, sampler=sampler)
    for epoch in range(1, epochs + 1):
        sampler.set_epoch(epoch)
        total_loss = torch.zeros(())
        for images, labels in batches:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(replica(images), labels)
            loss.backward()
            optimizer.step()
            total_loss += loss.detach()
        dist.all_reduce(total_loss)
        if dist.get_rank() == 0:
            print(f"epoch {epoch}: loss {total_loss.item() / len(batches) / dist.get_world_size():.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--backend", default="braid", help="braid (default) or gloo")
    parser.add_argument("--epochs", type=int, default=10, help="default: %(default)s")
    options = parser.parse_args()

    dist.init_process_group(options.backend)
    torch.manual_seed(0)
    training, held_out = load_data()
    model = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10))
    train(model, training, options.epochs)

    images, labels = held_out.tensors
    with torch.no_grad():
        accuracy = (model(images).argmax(dim=1) == labels).float().mean().item()
    print(f"rank {dist.get_rank()}: held-out accuracy {accuracy:.3f} on {len(labels)} images")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
