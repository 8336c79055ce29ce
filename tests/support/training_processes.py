"""What the child processes of the training tests run. Importing it loads all that they need."""

import os

import torch
import torch._dynamo  # optimizers import it on first use
from support.toy_faces import toy_map

import gmapkit.maps.frame
import gmapkit.training.paper.recipe
import gmapkit.training.residual.recipe
from gmapkit.training import monitor
from gmapkit.training.run import train


def train_toy(data, out, **options):
    torch.set_num_threads(1)
    monitor.PICTURE_SIZE = 16
    return train(data, out, gmap=toy_map(), width=2, device="cpu", **options)


def train_as_rank(rank, data, out, **options):
    os.environ["WORLD_SIZE"] = "2"
    store = torch.distributed.FileStore(str(out.with_name("store")), 2)
    torch.distributed.init_process_group("gloo", store=store, rank=rank, world_size=2)
    model = train_toy(data, out, **options)
    gmapkit.Model.save(model, out.with_name(f"rank{rank}.safetensors"))
    torch.distributed.destroy_process_group()
