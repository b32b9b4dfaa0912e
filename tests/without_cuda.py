"""ParlAI's `parlai` command, over gloo on the CPU: its distributed scripts hard-code CUDA around their collectives."""

import functools

import torch
import torch.distributed as dist
from parlai.__main__ import main
from parlai.core.script import register_script
from parlai.scripts.distributed_train import DistributedTrain


def stand_in():
    torch.set_num_threads(1)
    torch.Tensor.cuda = lambda tensor: tensor
    torch.cuda.ByteTensor = torch.ByteTensor
    torch.cuda.init, torch.cuda.set_device = lambda: None, lambda device: None
    torch.cuda.device_count = lambda: 2
    join, parallel = dist.init_process_group, torch.nn.parallel.DistributedDataParallel
    dist.init_process_group = lambda backend, **options: join("gloo", **options)
    parallel.__init__ = functools.partialmethod(
        lambda self, module, device_ids, init, **options: init(self, module, **options), init=parallel.__init__
    )


if __name__ in ("__main__", "__mp_main__"):  # a spawned worker imports this file under the second name
    stand_in()
if __name__ == "__main__":
    register_script("distributed_train")(DistributedTrain)  # users start it with `python -m`
    main()
